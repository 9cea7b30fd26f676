import csv
import html
import io
import json
import os
import pty
import re

import pytest
from browser import needs_browser, page_after_scripts
from program import ROOT, answer, ophunt, unsanitized, write
from text_nets import chain

NAME = "=1+1</script><img src=x onerror=alert(1)>|*a*\x1b[31m\n"


@pytest.fixture
def hostile(tmp_path):
    escaped = "".join(f"\\{byte:03o}" for byte in NAME.encode())
    text = f'op {{ input: "x" output: "{escaped}" type: "Relu" }}'
    return [write(tmp_path, "net", text), "--input", "x=1000x1000x100", "--memory", "1GiB"]


def test_the_json_has_the_documented_fields():
    run = answer("rfcn-leak", "--card", "p40")
    promised = {
        "peak": "live_bytes tensor_bytes allocated_bytes reserved_bytes device_bytes "
        "context_bytes gpu",
        "failure": "op type output iteration gpu requested_bytes",
        "growth": "bytes_per_iteration type oom_iteration",
        "ops": "index type output gpu delta_bytes live_bytes tensor_bytes device_bytes",
        "blobs": "name dtype shape bytes kind gpu",
        "iterations": "tensor_bytes device_bytes",
        "remedies": "options device_bytes verdict",
    }
    for key, fields in promised.items():
        assert set(fields.split()) <= set(run[key][0] if isinstance(run[key], list) else run[key])
    manual = (ROOT / "docs/json.md").read_text()
    for document in run, answer("fit", "small-convnet"), answer("explain", "-", input="x"):
        assert document["schema"] == 1
        assert [key for key in document if f"`{key}`" not in manual] == []


def test_without_a_limit_there_is_no_verdict():
    result = answer("small-convnet", status=0)
    assert (result["verdict"], result["failure"], result["source"]) == (None, None, "predicted")


def test_tight_means_under_a_tenth_to_spare():
    need = answer("small-convnet")["peak"]["device_bytes"]
    verdicts = [
        answer("small-convnet", "--memory", int(memory))["verdict"]
        for memory in (need - 1, need, need / 0.901, need / 0.899)
    ]
    assert verdicts == ["oom", "tight", "tight", "fits"]


def test_a_table_folds_and_csv_does_not():
    count = len(answer("cbnet-dual-x152")["ops"])
    assert len(ophunt("cbnet-dual-x152").stdout.splitlines()) < 100
    assert len(ophunt("cbnet-dual-x152", "--all").stdout.splitlines()) > count
    assert len(ophunt("cbnet-dual-x152", "--format", "csv").stdout.splitlines()) == count + 1


def test_names_stay_text(hostile):
    assert json.loads(ophunt(*hostile, "--format", "json").stdout)["ops"][0]["output"] == NAME
    assert "\x1b" not in ophunt(*hostile).stdout
    (row,) = csv.DictReader(io.StringIO(ophunt(*hostile, "--format", "csv").stdout))
    assert row["output"].startswith("'=1+1")
    markdown = ophunt(*hostile, "--format", "markdown").stdout
    assert not re.search(r"(?<!\\)(<img|\|\*|\*a)", markdown)


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_needs_a_terminal_and_no_no_color(monkeypatch, no_colour):
    monkeypatch.setenv("NO_COLOR", no_colour)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    ophunt("small-convnet", "--card", "t4", stdout=terminal)
    assert (b"\x1b[" in os.read(screen, 4096)) == (not no_colour)
    assert "\x1b" not in ophunt("small-convnet", "--card", "t4").stdout


@needs_browser
@unsanitized
def test_the_page_draws_the_limit_the_failure_and_the_iterations(tmp_path):
    page = page_after_scripts(tmp_path, "deeplab-resnet", "--memory", "8GiB")
    assert page.count("<svg") == 2 and page.count("<path") >= 5
    assert "8.0 GiB" in page and "fails" in page


@needs_browser
@unsanitized
def test_the_page_draws_a_frontier(tmp_path):
    assert "<svg" in page_after_scripts(tmp_path, "fit", "small-convnet", "--card", "t4")


@needs_browser
@unsanitized
def test_names_stay_text_in_the_page(tmp_path, hostile):
    page = page_after_scripts(tmp_path, *hostile)
    assert "<svg" in page and "<img" not in page and html.escape(NAME[:18]) in page


@needs_browser
@unsanitized
def test_the_page_of_a_long_net_stays_small(tmp_path):
    page = page_after_scripts(tmp_path, write(tmp_path, "net", chain(20_000)), "--input", "b0=9")
    assert "<svg" in page and 100 < page.count("<tr") < 500
