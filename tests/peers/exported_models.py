"""Models that only the newer exporter takes, or whose export loses something."""

import torch
from torch import nn
from torch.nn import functional


def rms_norm():
    return nn.Sequential(nn.Linear(64, 256), nn.RMSNorm(256), nn.Linear(256, 10))


class Attention(nn.Module):
    def __init__(self, groups=2):
        super().__init__()
        self.query, self.key_value = nn.Linear(64, 64), nn.Linear(64, 2 * groups * 8)
        self.grouped = {"enable_gqa": True} if groups < 8 else {}

    def forward(self, x):
        query = self.query(x).unflatten(-1, (-1, 8)).transpose(1, 2)
        key, value = self.key_value(x).unflatten(-1, (-1, 8)).transpose(1, 2).chunk(2, dim=1)
        mixed = functional.scaled_dot_product_attention(query, key, value, **self.grouped)
        return mixed.transpose(1, 2).flatten(2)


class Distillation(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Linear(64, 10, bias=False)
        self.teacher = nn.Linear(64, 10, bias=False).requires_grad_(False)

    def forward(self, x):
        return torch.mean((self.student(x) - self.teacher(x)) ** 2)


def normed_convolution():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.RMSNorm(8),
    )
