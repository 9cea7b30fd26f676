"""PyTorch programs under ophunt, against what they took on real cards."""

from __future__ import annotations

import csv
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from tables import HERE, MIB, ROOT, rows_of, table

PROGRAMS = ROOT / "tests/reference/programs"
COUNTERS = ["allocated_bytes", "reserved_bytes", "least_bytes"]


def run(folder: Path, options: list[str], command: list[str]) -> tuple[Any, list[str]]:
    """The answer, and the lines that the program printed."""
    words = [*options, "--format", "json", "--no-remedies", "--", sys.executable, *command]
    done = subprocess.run(
        [ROOT / "build/ophunt", *words], cwd=folder, capture_output=True, text=True
    )
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout), done.stderr.splitlines()


def measured() -> str:
    truths = rows_of(HERE / "measured.tsv")
    _, printed = run(HERE, ["--card", "h200", "--iters", "all"], ["measure_torch.py"])
    ours = csv.DictReader((line for line in printed if "\t" in line), delimiter="\t")
    rows, errors = [], []
    for our, truth in zip(ours, truths, strict=True):
        errors.append([int(our[counter]) / int(truth[counter]) - 1 for counter in COUNTERS])
        if any(errors[-1]):
            misses = (f"{miss:+.2%}" for miss in errors[-1])
            rows.append([truth["model"], truth["input"], truth["mode"], *misses])
    means = (f"**{mean(abs(miss) for miss in column):.2%}**" for column in zip(*errors))
    exact = f"The other {len(errors) - len(rows)} rows are exact to the byte in all three."
    rows.append([f"**mean of all {len(errors)}, without signs**", "", "", *means])
    return table("model|input|mode|>allocated|>reserved|>least", rows) + f"\n\n{exact}"


def card_of(row: dict[str, str]) -> str:
    return "H20" if "H20" in row["card"] else row["card"]


def published_row(row: dict[str, str], launcher: list[str], options: list[str]) -> list[str]:
    options = ["--card", card_of(row), *options]
    command = [*launcher, *row["program"].split()]
    answer, printed = run(PROGRAMS, options, command)
    name = row["id"] + " by torchrun" * bool(launcher)
    cells = [name, row["grade"], row["model"], row["gpus"], card_of(row), row["outcome"]]
    if row["outcome"] == "oom":
        return [*cells, answer["verdict"], "", "", "", ""]
    if answer["program"]["ended"] != "finished":
        _, printed = run(PROGRAMS, [*options, "--iters", "all"], command)
    own = json.loads(next(line for line in printed if row["counter"] in line))[row["counter"]]
    counter, truth = row["counter"].removeprefix("max_memory_"), int(row["bytes"])
    misses = (f"{ours / truth - 1:+.2%}" for ours in (own, answer["peak"][f"{counter}_bytes"]))
    cells += [answer["verdict"], counter, f"{truth / MIB:,.0f}", *misses]
    print(*cells, file=sys.stderr)
    return cells


def published(chosen: list[str], written: str) -> str:
    """Runs the `chosen` rows, or else all. The others are kept as the page `written` has them."""
    truths = rows_of(PROGRAMS / "gpu-figures.tsv")
    if unknown := set(chosen) - {row["id"] for row in truths}:
        raise SystemExit(f"gpu-figures.tsv has no row {', '.join(sorted(unknown))}")
    kept = [line[2:-2].split(" | ") for line in written.splitlines() if line.startswith("| ")]
    rows = []
    for row in truths:
        if chosen and row["id"] not in chosen:
            rows += [cells for cells in kept if cells[0].partition(" ")[0] == row["id"]]
            continue
        rows.append(published_row(row, [], ["--gpus", row["gpus"]]))
        if row["gpus"] != "1":
            torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", row["gpus"]]
            rows.append(published_row(row, torchrun, []))
    header = "row|grade|model|>GPUs|card|outcome|verdict|counter|>their MiB|>printed|>answer"
    absent = [row["id"] for row in truths if not any(cells[0] == row["id"] for cells in rows)]
    return table(header, rows) + f"\n\nNot run: {', '.join(absent)}." * bool(absent)
