"""Reading figures, and writing them as Markdown."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MIB, GIB = 2**20, 2**30


def rows_of(path: Path) -> list[dict[str, str]]:
    lines = path.read_text().splitlines()
    return list(csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t"))


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    """A column whose name starts with ">" is set to the right."""
    names = header.split("|")
    lines = [[name.lstrip(">") for name in names], ["--:" if n[0] == ">" else "---" for n in names]]
    lines += [[str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
