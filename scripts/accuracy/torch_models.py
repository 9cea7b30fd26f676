"""The PyTorch models of docs/accuracy.md, by the names that its tables use."""

from __future__ import annotations

from typing import Any

import torch
import torchvision


class Scores(torch.nn.Module):  # type: ignore[misc]
    """Gives only the scores of a model that returns a dictionary."""

    def __init__(self, model: Any, key: str) -> None:
        super().__init__()
        self.model, self.key = model, key

    def forward(self, x: Any) -> Any:
        return self.model(x)[self.key]


class MaskedScores(Scores):
    """Without a mask, GPT-2 looks for packed sequences, which the exporter cannot follow."""

    def forward(self, x: Any) -> Any:
        return self.model(x, attention_mask=torch.ones_like(x))[self.key]


def conv_unit(channels: int, filters: int, stride: int = 1) -> Any:
    conv = torch.nn.Conv2d(channels, filters, 3, stride, 1, bias=False)
    return torch.nn.Sequential(conv, torch.nn.BatchNorm2d(filters), torch.nn.ReLU(True))


class DilatedFcn(torch.nn.Module):  # type: ignore[misc]
    """mmsegmentation's FCN-D8: a stem of three convolutions, a head and an auxiliary head."""

    def __init__(self, trunk: str, classes: int = 19) -> None:
        super().__init__()
        resnet = torchvision.models.get_model(trunk)
        stem = conv_unit(3, 32, 2), conv_unit(32, 32), conv_unit(32, 64), resnet.maxpool
        self.low = torch.nn.Sequential(*stem, resnet.layer1, resnet.layer2, resnet.layer3)
        self.high = resnet.layer4
        for dilation, stage in (2, resnet.layer3), (4, resnet.layer4):
            for conv in (m for m in stage.modules() if isinstance(m, torch.nn.Conv2d)):
                conv.stride = (1, 1)
                if conv.kernel_size == (3, 3):
                    conv.dilation = conv.padding = (dilation, dilation)
        wide = resnet.fc.in_features
        self.head = torch.nn.Sequential(conv_unit(wide, wide // 4), conv_unit(wide // 4, wide // 4))
        self.score = torch.nn.Sequential(
            conv_unit(wide + wide // 4, wide // 4), torch.nn.Conv2d(wide // 4, classes, 1)
        )
        self.auxiliary = torch.nn.Sequential(
            conv_unit(wide // 2, wide // 8), torch.nn.Conv2d(wide // 8, classes, 1)
        )

    def forward(self, x: Any) -> Any:
        low = self.low(x)
        high = self.high(low)
        return self.score(torch.cat([high, self.head(high)], 1)), self.auxiliary(low)


def language_model(name: str, attention: str) -> Any:
    import transformers

    if name == "bert":
        config = transformers.BertConfig(attn_implementation=attention)
        return Scores(transformers.BertForMaskedLM(config), "logits")
    config = transformers.GPT2Config(attn_implementation=attention, use_cache=False)
    return MaskedScores(transformers.GPT2LMHeadModel(config), "logits")


def build(name: str) -> Any:
    """A torchvision name, with "-10" for 10 classes; "bert-sdpa"; "mmseg-resnet50"."""
    name, _, variant = name.partition("-")
    if name in ("bert", "gpt2"):
        return language_model(name, variant)
    if name == "mmseg":
        return DilatedFcn(variant)
    if name == "one_conv":
        layers = torch.nn.Conv2d(3, 8, 3), torch.nn.AvgPool2d(2), torch.nn.Flatten()
        return torch.nn.Sequential(*layers, torch.nn.Linear(8 * 111 * 111, 10))
    if name.startswith(("fcn_", "deeplabv3_", "lraspp_")):
        return Scores(torchvision.models.get_model(name, weights_backbone=None), "out")
    extra = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
    return torchvision.models.get_model(name, num_classes=int(variant or 1000), **extra)
