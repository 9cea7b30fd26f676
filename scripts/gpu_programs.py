"""The programs that scripts/gpu-check runs on a card and on its virtual twin.

Each uses something for which no public figure exists. Give its name.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

import torch
import torchvision
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

STEPS = 4


def train(model: Any, loss_of: Callable[[], Any], half: bool = False) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("cuda", enabled=half):
            loss = loss_of()
        loss.backward()
        optimizer.step()


def train_resnet(layout: Any) -> None:
    model = torchvision.models.resnet50().to("cuda", memory_format=layout)
    images = torch.rand(64, 3, 224, 224, device="cuda").contiguous(memory_format=layout)
    train(model, lambda: model(images).float().mean(), half=True)


def encoder() -> tuple[Any, Any]:
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
    return nn.TransformerEncoder(layer, 4).cuda(), torch.rand(8, 1024, 512, device="cuda")


def half_precision() -> None:
    train_resnet(torch.contiguous_format)


def channels_last() -> None:
    train_resnet(torch.channels_last)


def cudnn_attention() -> None:
    model, tokens = encoder()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        train(model, lambda: model(tokens).float().mean(), half=True)


def lstm() -> None:
    model = nn.LSTM(256, 512, num_layers=3, bidirectional=True, dropout=0.1).cuda()
    steps = torch.rand(400, 64, 256, device="cuda")
    train(model, lambda: model(steps)[0].mean())


def spectrogram() -> None:
    model = nn.Conv1d(1, 1, 9).cuda()
    sound, window = torch.rand(64, 1, 160_000, device="cuda"), torch.hann_window(400).cuda()

    def loss() -> Any:
        return torch.stft(model(sound)[:, 0], 400, window=window, return_complex=True).abs().mean()

    train(model, loss)


def detector() -> None:
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights_backbone=None).cuda()
    images = [torch.rand(3, 600, 800, device="cuda") for _ in range(2)]
    target = {
        "boxes": torch.tensor([[50.0, 50, 300, 400], [400, 100, 700, 500]]).cuda(),
        "labels": torch.tensor([1, 2]).cuda(),
        "masks": torch.ones(2, 600, 800, dtype=torch.uint8).cuda(),
    }
    train(model, lambda: sum(model(images, [target, target]).values()))


def compiled() -> None:
    model, tokens = encoder()
    fast = torch.compile(model)
    train(model, lambda: fast(tokens).float().mean(), half=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
