"""The HTML page of a recording."""

import html
import json
import re

from browser import needs_browser, page_after_scripts
from program import MIB, ophunt, unsanitized
from snapshots import Device, at, fragmented, frame, save

NAME = "<!--<script><img src=x onerror=alert(1)>"
CLICK = """
document.getElementById("by-kind").click();
const svg = document.querySelector("#timeline svg"), box = svg.getBoundingClientRect();
const point = data.timeline.points.findIndex(point => point.tensor_bytes === 300 * 2 ** 20);
const x = LEFT + (WIDTH - LEFT - RIGHT) * (point + 0.5) / data.timeline.points.length;
svg.dispatchEvent(new MouseEvent("click", {clientX: box.left + x * box.width / WIDTH}));
"""


def section(page, name):
    return re.search(f'<(\\w+) id="{name}">(.*?)</\\1>', page, flags=re.S).group(2)


@needs_browser
@unsanitized
def test_the_page_opens_at_the_failure_with_its_holders_and_segments(tmp_path):
    page = page_after_scripts(tmp_path, save(tmp_path, fragmented()))
    assert "At the failure, tensors hold 100.0 MiB of 1000.0 MiB" in section(page, "moment")
    assert re.search("model.py:9.*100.0 MiB", section(page, "holders"))
    assert "model.py:8" not in section(page, "holders")
    segments = section(page, "segments")
    assert "Segments: 10," in segments and "the largest piece is 90.0 MiB" in segments
    assert "fails: linear" in section(page, "timeline")


@needs_browser
@unsanitized
def test_a_click_shows_who_holds_the_memory_there(tmp_path):
    page = page_after_scripts(tmp_path, save(tmp_path, fragmented()), then=CLICK)
    assert re.search("model.py:7.*300.0 MiB", section(page, "holders"))
    assert "activation" in section(page, "timeline")


@needs_browser
@unsanitized
def test_names_stay_text_and_rows_that_take_nothing_are_hidden(tmp_path):
    device = Device()
    kept = device.take(20 * MIB, [frame(f"/src/{NAME}.py", 1, "f")])
    for _ in range(5):
        device.free(kept)
        kept = device.take(20 * MIB, at(2))
    page = page_after_scripts(tmp_path, save(tmp_path, device))
    assert "<img" not in page and html.escape(NAME) in section(page, "holders")
    assert section(page, "operators").count("<tr") == 2


def test_a_long_history_is_thinned_but_keeps_its_peak(tmp_path):
    device = Device()
    device.reserve(0, 100 * MIB)
    for turn in range(20_000):
        device.allocate(0, 100 * MIB if turn == 12_345 else 2 * MIB, at(turn % 5000 + 1))
        device.free(0)
    page = ophunt(save(tmp_path, device), "--format", "html").stdout
    timeline = json.loads(re.search('id="data">(.*?)</script>', page, flags=re.S).group(1))[
        "timeline"
    ]
    assert len(timeline["points"]) < 1100 and len(timeline["holders"]) < 4100
    assert timeline["points"][timeline["peak"]]["tensor_bytes"] == 100 * MIB
