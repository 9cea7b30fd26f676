"""PyTorch programs on the virtual GPU. Each row is printed only if its answer is the right one."""

from __future__ import annotations

import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

from .measure import PEERS, REFERENCE, ROOT, Bench, header, row

PUBLISHED = REFERENCE / "programs"
SAMPLING_SECONDS = 0.1


def family(process: int) -> Iterator[int]:
    yield process
    with suppress(OSError):  # it has just ended
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from family(int(child))


def shared_megabytes(process: int) -> float:
    """Its proportional share of each resident page."""
    with suppress(OSError, IndexError):
        sizes = Path(f"/proc/{process}/smaps_rollup").read_text()
        return int(sizes.partition("Pss:")[2].split()[0]) * 1024 / 1e6
    return 0


class Task:
    def __init__(self, bench: Bench, *arguments: object) -> None:
        self._command = [str(word) for word in (bench.ophunt, *arguments)]
        self._command.insert(2 if arguments[0] == "fit" else 1, "--format=json")
        folder = os.path.dirname(str(bench.torch_python))  # bundled programs take python3
        self._environment = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
        self.answer: Any = None

    def seconds(self, **expected: object) -> float:
        start = time.perf_counter()
        done = subprocess.run(self._command, env=self._environment, capture_output=True, text=True)
        elapsed = time.perf_counter() - start
        self.answer = json.loads(done.stdout) if done.returncode in (0, 1) else None
        if not self.answer or any(self.answer[key] != value for key, value in expected.items()):
            raise SystemExit(f"{' '.join(self._command)} did not give {expected}:\n{done.stderr}")
        return elapsed

    def megabytes(self) -> float:
        """In a run of its own, since looking takes time. GNU time would see only one process."""
        quiet, most = subprocess.DEVNULL, 0.0
        with subprocess.Popen(
            self._command, env=self._environment, stdout=quiet, stderr=quiet
        ) as run:
            while run.poll() is None:
                most = max(most, sum(map(shared_megabytes, family(run.pid))))
                time.sleep(SAMPLING_SECONDS)
        return most


def resnet(bench: Bench) -> float:
    """Gives the seconds of one run."""
    command = "--card", 4090, "--", bench.torch_python, PEERS / "resnet152_training.py"
    one, search = Task(bench, *command, 32), Task(bench, "fit", *command, "{batch}")
    ours = theirs = searching = float("inf")
    for _ in range(min(3, bench.most_runs)):  # in turns, so that all meet the slow spells
        ours = min(ours, one.seconds(verdict="fits"))
        searching = min(searching, search.seconds())
        theirs = min(theirs, bench.seconds(bench.torch_python, PEERS / "mem_tracker.py", runs=1))
    row("ResNet-152 training at batch 32", f"{ours:.1f}", f"{one.megabytes():,.0f}", "1.0")
    row("the same in MemTracker", f"{theirs:.1f}", "", f"{theirs / ours:.1f}")
    found = f"batch {search.answer['max_batch']} in {search.answer['trials']} trials"
    row(f"`fit` for it: {found}", f"{searching:.1f}", "", f"{searching / ours:.1f}")
    return ours


def tables(bench: Bench) -> None:
    if not bench.torch_python:
        print("\nThe programs need --torch-python.")
        return
    header("program", "s", "MB", "times ResNet-152's")
    unit = resnet(bench)

    def task_row(name: str, task: Task, verdict: str, weighed: bool = True) -> None:
        seconds = task.seconds(verdict=verdict)
        megabytes = f"{task.megabytes():,.0f}" if weighed else ""
        row(name, f"{seconds:.1f}", megabytes, f"{seconds / unit:.1f}")

    options = "--card", 4090, "--lora", 16, "--dim", "seq=2048"
    llama = Task(bench, ROOT / "docs/examples/llama-8b.json", *options)
    task_row("an 8B Llama with LoRA that does not fit, with its remedies", llama, "oom")

    def published(script: str, arguments: str) -> Task:
        command = bench.torch_python, PUBLISHED / script, *arguments.split()
        return Task(bench, "--card", "H20", "--", *command)

    generation = published("generate.py", "--model qwen3-0.6b --prompt 6144")
    task_row("`kv-01`: 2,048 tokens after a prompt of 6,144", generation, "fits", weighed=False)
    course = published("course_lm.py", "--edition 2025 --size 3.4b --seq 512 --warmup 5")
    task_row("`csa-12`: 3.4 billion parameters, built on the host", course, "fits")
