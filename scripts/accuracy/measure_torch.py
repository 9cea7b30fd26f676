#!/usr/bin/env python3
"""Measures real PyTorch on GPU 0, for the rows of measured.tsv, and prints that file anew."""

from __future__ import annotations

import csv
import gc
import sys
from pathlib import Path
from typing import Any

import torch
from torch_models import build

ITERATIONS = 3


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


def measure(row: dict[str, str]) -> dict[str, int]:
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    shape = [int(size) for size in row["input"].split("x")]
    model = build(row["model"]).cuda()
    x = torch.ones(shape, dtype=torch.int64 if len(shape) == 2 else torch.float32, device="cuda")
    iterate(model, x, row["mode"])
    free, total = torch.cuda.mem_get_info()
    return {
        "allocated_bytes": torch.cuda.max_memory_allocated(),
        "reserved_bytes": torch.cuda.max_memory_reserved(),
        "context_bytes": total - free - torch.cuda.memory_reserved(),
    }


def main() -> None:
    lines = Path(__file__).with_name("measured.tsv").read_text().splitlines()
    rows = list(csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t"))
    print(
        f"# {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}"
    )
    writer = csv.DictWriter(sys.stdout, list(rows[0]), delimiter="\t", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({**row, **measure(row)})


if __name__ == "__main__":
    main()
