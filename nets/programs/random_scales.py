"""DeepLab with a random scale in each step, after isht7/pytorch-deeplab-resnet, issue 2."""

from __future__ import annotations

import argparse
import random
import sys

import torch
import torchvision

ARGUMENTS: list[str] = []  # before those of the command line
CLASSES = 21

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=6)
parser.add_argument("--side", type=int, default=321, help="of an image at scale 1")
args = parser.parse_args([*ARGUMENTS, *sys.argv[1:]])

model = torchvision.models.segmentation.deeplabv3_resnet101(weights_backbone=None).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=2.5e-4, momentum=0.9)

random.seed(0)
for _ in range(100):
    side = int(args.side * random.uniform(0.5, 1.3))
    images = torch.randn(args.batch, 3, side, side, device="cuda")
    labels = torch.randint(CLASSES, (args.batch, side, side), device="cuda")
    loss = torch.nn.functional.cross_entropy(model(images)["out"], labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
