"""Timing a process, and printing Markdown tables row by row."""

from __future__ import annotations

import os
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "scripts/peers"
REFERENCE = ROOT / "tests/reference"
# Other people's nets, which cannot be distributed. Their rows are left out where it is absent.
EXTERNAL = ROOT / os.environ.get("OPHUNT_REFERENCE_DIR", "../shared")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def header(first: str, *figures: str) -> None:
    print(f"\n| {' | '.join([first, *figures])} |\n|---|{'--:|' * len(figures)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ratio_row(name: str, small: Cost, large: Cost) -> None:
    row(name, *(f"{more / less:.1f} times" for less, more in zip(small, large)))


def run(*command: object) -> str:
    """Gives its output. Status 1 is ophunt's "out of memory", which is a result."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


@dataclass
class Bench:
    ophunt: Path
    scratch: Path  # an empty folder
    most_runs: int
    cpu_time: bool
    torch_python: str | None
    caffe2_python: str | None

    def clock(self) -> float:
        if not self.cpu_time:
            return time.perf_counter()
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def seconds(self, *command: object, runs: int | None = None) -> float:
        times = []
        for _ in range(min(runs or self.most_runs, self.most_runs)):
            start = self.clock()
            run(*command)
            times.append(self.clock() - start)
        return min(times)  # a shared machine only ever adds to it

    def megabytes(self, *command: object) -> float:
        """Through GNU time: a direct child would inherit this interpreter's peak."""
        log = self.scratch / "time.log"
        run("/usr/bin/time", "-f", "%M", "-o", log, *command)
        return int(log.read_text().split()[-1]) * 1024 / 1e6

    def command_row(self, name: str, *command: object, runs: int | None = None) -> Cost:
        """For a table whose figures are "ms" and "MB"."""
        cost = Cost(self.seconds(*command, runs=runs), self.megabytes(*command))
        row(name, f"{cost.seconds * 1000:,.1f}", f"{cost.megabytes:,.0f}")
        return cost

    def ophunt_row(self, name: str, *arguments: object, runs: int | None = None) -> Cost:
        return self.command_row(name, self.ophunt, *arguments, runs=runs)
