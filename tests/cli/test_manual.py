"""The manual against the program."""

import re
import shlex

import pytest
from program import ROOT, ophunt, unsanitized
from torch_programs import path_with_torch

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# "$ ophunt ...", and then the lines that it shows.
EXAMPLE = re.compile(r"^\$ (?:ophunt|scripts/run) (.*)\n((?:(?!\$ |```).*\n)*)", re.M)


@unsanitized
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_show_real_output(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with_torch())
    text = page.read_text()
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    for command, shown in EXAMPLE.findall(text):
        done = ophunt(*shlex.split(command), cwd=tmp_path, status=(0, 1, 2))
        lines = iter((done.stdout + done.stderr).splitlines())
        for line in shown.splitlines():
            assert line in ("", "...") or line in lines, (command, line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", ["docs/commands.md", "docs/ophunt.1"])
def test_every_option_is_described(page):
    text = (ROOT / page).read_text().replace("\\-", "-")
    options = re.findall(r"^  (--?[a-z-]+)", ophunt("--help").stdout, re.M)
    assert len(options) > 40 and [option for option in options if option not in text] == []
