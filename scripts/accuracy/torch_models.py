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


def language_model(name: str, attention: str) -> Any:
    import transformers

    if name == "bert":
        config = transformers.BertConfig(attn_implementation=attention)
        return Scores(transformers.BertForMaskedLM(config), "logits")
    config = transformers.GPT2Config(attn_implementation=attention, use_cache=False)
    return MaskedScores(transformers.GPT2LMHeadModel(config), "logits")


def build(name: str) -> Any:
    """A torchvision name, with "-10" for 10 classes; or bert or gpt2, with "-eager" or "-sdpa"."""
    name, _, variant = name.partition("-")
    if name in ("bert", "gpt2"):
        return language_model(name, variant)
    if name == "one_conv":
        layers = torch.nn.Conv2d(3, 8, 3), torch.nn.AvgPool2d(2), torch.nn.Flatten()
        return torch.nn.Sequential(*layers, torch.nn.Linear(8 * 111 * 111, 10))
    if name.startswith(("fcn_", "deeplabv3_", "lraspp_")):
        return Scores(torchvision.models.get_model(name, weights_backbone=None), "out")
    extra = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
    return torchvision.models.get_model(name, num_classes=int(variant or 1000), **extra)
