#!/usr/bin/env python3
"""Measures real PyTorch on GPU 0, for the rows of measured.tsv, and prints that file anew.

Arguments, if any, name the models to measure.
"""

from __future__ import annotations

import csv
import gc
import sys
from pathlib import Path
from typing import Any

import torch
from torch_models import build

ITERATIONS = 3
COLUMNS = ["model", "input", "mode"]
COLUMNS += ["allocated_bytes", "reserved_bytes", "least_bytes", "context_bytes"]


def iterate(model: Any, x: Any, mode: str) -> None:
    if mode == "infer":
        with torch.no_grad():
            for _ in range(ITERATIONS):
                model.eval()(x)
        return
    parameters = model.train().parameters()
    if mode == "adam":
        optimizer = torch.optim.Adam(parameters)
    else:
        optimizer = torch.optim.SGD(parameters, lr=1e-3, momentum=0.9)
    for _ in range(ITERATIONS):
        optimizer.zero_grad()
        scores = model(x)
        if scores.dim() == 3:
            scores = scores.flatten(0, 1)
        labels = torch.zeros_like(scores[:, 0], dtype=torch.int64)
        loss = torch.nn.functional.cross_entropy(scores, labels)
        loss.backward()
        optimizer.step()
        del scores, labels, loss


def start_afresh(model: Any, limit: int | None = None) -> None:
    """Leaves nothing on the GPU, so that each trial lays its memory out as a new process would."""
    model.zero_grad()
    model.cpu()
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction(
        limit / torch.cuda.mem_get_info()[1] if limit else 1.0
    )


def runs_in(model: Any, row: dict[str, str], limit: int | None) -> bool:
    start_afresh(model, limit)
    shape = [int(size) for size in row["input"].split("x")]
    dtype = torch.int64 if len(shape) == 2 else torch.float32
    try:
        iterate(model.cuda(), torch.ones(shape, dtype=dtype, device="cuda"), row["mode"])
    except RuntimeError as error:
        if "out of memory" not in str(error) and "unable to find an engine" not in str(error):
            raise
        return False
    return True


def measure(row: dict[str, str]) -> dict[str, int]:
    model = build(row["model"])
    runs_in(model, row, None)
    free, total = torch.cuda.mem_get_info()
    figures = {
        "allocated_bytes": torch.cuda.max_memory_allocated(),
        "reserved_bytes": torch.cuda.max_memory_reserved(),
        "context_bytes": total - free - torch.cuda.memory_reserved(),
    }
    # The smallest cap on the allocator under which it still runs.
    low, high = figures["allocated_bytes"] // 2, figures["reserved_bytes"]
    while high - low > high // 100:
        middle = (low + high) // 2
        low, high = (low, middle) if runs_in(model, row, middle) else (middle, high)
    start_afresh(model)
    return {**figures, "least_bytes": high}


def main() -> None:
    lines = Path(__file__).with_name("measured.tsv").read_text().splitlines()
    rows = list(csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t"))
    print(
        f"# {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}"
    )
    writer = csv.DictWriter(sys.stdout, COLUMNS, delimiter="\t", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        if sys.argv[1:] and row["model"] not in sys.argv[1:]:
            continue
        writer.writerow({**row, **measure(row)})
        sys.stdout.flush()


if __name__ == "__main__":
    main()
