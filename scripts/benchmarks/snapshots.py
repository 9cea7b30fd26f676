"""A memory snapshot of 500 MB, beside Python's own reader."""

from __future__ import annotations

import math
import sys
from pathlib import Path

from .measure import PEERS, Bench, header, ratio_row, row, run

LARGE_BYTES = 500e6
LOAD = "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"


def write(path: Path, steps: int) -> int:
    run(sys.executable, PEERS / "big_snapshot.py", path, steps)
    return path.stat().st_size


def tables(bench: Bench) -> None:
    snapshot, page = bench.scratch / "snapshot.pickle", bench.scratch / "page.html"
    bytes_per_step = (write(snapshot, 20) - write(snapshot, 10)) / 10
    tenth = math.ceil(LARGE_BYTES / bytes_per_step / 10)
    header("a snapshot", "ms", "MB")
    costs = []
    for steps in tenth, 10 * tenth:
        name = f"of {write(snapshot, steps) / 1e6:.0f} MB, {steps:,} steps"
        costs.append(bench.ophunt_row(name, snapshot, runs=5))
    ratio_row("ten times the events cost", *costs)
    bench.command_row("the larger in `pickle.load`", sys.executable, "-c", LOAD, snapshot, runs=3)
    bench.ophunt_row("the larger as a page", snapshot, "--format", "html", "-o", page, runs=3)
    row("that page's size", "", f"{page.stat().st_size / 1e6:.1f}")
