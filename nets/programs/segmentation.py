"""An FCN with and without cuDNN, after a question in the PyTorch forum, which gives no net."""

from __future__ import annotations

import argparse
import sys

import torch
import torchvision

ARGUMENTS: list[str] = []  # before those of the command line
CLASSES, SIDE = 21, 512

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=1)
parser.add_argument("--no-cudnn", action="store_true")
args = parser.parse_args([*ARGUMENTS, *sys.argv[1:]])

torch.backends.cudnn.enabled = not args.no_cudnn
model = torchvision.models.segmentation.fcn_resnet50(weights_backbone=None).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

for _ in range(100):
    images = torch.randn(args.batch, 3, SIDE, SIDE, device="cuda")
    labels = torch.randint(CLASSES, (args.batch, SIDE, SIDE), device="cuda")
    scores = model(images)["out"]
    loss = torch.nn.functional.cross_entropy(scores, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
