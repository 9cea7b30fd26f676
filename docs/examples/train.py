"""Trains ResNet-50 on random images: python train.py [--bs N] [--side N]"""

import argparse

import torch
import torchvision

parser = argparse.ArgumentParser()
parser.add_argument("--bs", type=int, default=320)
parser.add_argument("--side", type=int, default=224)
options = parser.parse_args()

model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(10_000):
    images = torch.randn(options.bs, 3, options.side, options.side, device="cuda")
    labels = torch.randint(1000, (options.bs,), device="cuda")
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.save(model.state_dict(), "model.pt")
