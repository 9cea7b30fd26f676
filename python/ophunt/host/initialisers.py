"""Newer PyTorch draws a truncated normal by rejection, which reads each weight on the host."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ophunt.host import deferred


def install() -> None:
    by_rejection = torch.nn.init.trunc_normal_

    @functools.wraps(by_rejection)
    def by_inversion(
        tensor: Tensor,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        generator: Any = None,
    ) -> Tensor:
        if not (tensor.is_cpu and deferred.size_of(tensor) >= deferred.LARGE_BYTES and std > 0):
            return by_rejection(tensor, mean, std, a, b, generator)
        scale = std * math.sqrt(2)
        low, high = (math.erf((bound - mean) / scale) for bound in (a, b))
        with torch.no_grad():
            tensor.uniform_(low, high, generator=generator).erfinv_()
            return tensor.mul_(scale).add_(mean).clamp_(a, b)

    torch.nn.init.trunc_normal_ = by_inversion
