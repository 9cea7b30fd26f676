"""A pooling function that keeps its output on ctx, after xingmimfl/pytorch_RFCN, issue 5."""

from __future__ import annotations

import argparse
import sys
from typing import Any

import torch
import torchvision

ARGUMENTS: list[str] = []  # before those of the command line
REGIONS, CLASSES, BINS = 300, 21, 7

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fixed", action="store_true", help="keep only what backward needs")
args = parser.parse_args([*ARGUMENTS, *sys.argv[1:]])


class Pool(torch.autograd.Function):  # type: ignore[misc]
    """Each region takes the cell of the score map that its index names."""

    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        output = scores.index_select(0, cells)
        ctx.shape = scores.shape
        ctx.save_for_backward(cells)
        if not args.fixed:
            ctx.output = output  # it points back to ctx, so neither is freed
        return output

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        (cells,) = ctx.saved_tensors
        return gradient.new_zeros(ctx.shape).index_add_(0, cells, gradient), None


trunk = list(torchvision.models.resnet101().children())[:-2]
model = torch.nn.Sequential(*trunk, torch.nn.Conv2d(2048, CLASSES * BINS * BINS, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

for _ in range(100_000):
    scores = model(torch.randn(1, 3, 800, 1200, device="cuda"))[0].flatten(1).T
    pooled = Pool.apply(scores, torch.randint(len(scores), (REGIONS,), device="cuda"))
    votes = pooled.view(REGIONS, CLASSES, -1).mean(-1)
    loss = torch.nn.functional.cross_entropy(votes, torch.randint(CLASSES, (REGIONS,)).cuda())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
