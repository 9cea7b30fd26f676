"""Human parsing at 473x473 under DataParallel, after liutinglt/CE2P, issue 8."""

from __future__ import annotations

import argparse
import sys

import torch
import torchvision

ARGUMENTS: list[str] = []  # before those of the command line
CLASSES, SIDE = 20, 473

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=8, help="on each GPU")
args = parser.parse_args([*ARGUMENTS, *sys.argv[1:]])

# CE2P's trunk, at stride 16, under a plainer head.
trunk = torchvision.models.resnet101(replace_stride_with_dilation=[False, False, True])
net = torch.nn.Sequential(
    *list(trunk.children())[:-2],
    torchvision.models.segmentation.fcn.FCNHead(2048, CLASSES),
    torch.nn.Upsample((SIDE, SIDE), mode="bilinear"),
)
model = torch.nn.DataParallel(net).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

batch = args.batch * torch.cuda.device_count()
for _ in range(100):
    images = torch.randn(batch, 3, SIDE, SIDE).cuda()
    labels = torch.randint(CLASSES, (batch, SIDE, SIDE), device="cuda")
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
