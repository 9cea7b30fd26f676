"""Transformers fetches some layers' kernels from the Hub, which the sandbox cannot reach."""

from __future__ import annotations

import functools
import os
from typing import Any

from ophunt.imports import when_imported

warnings: list[str] = []
_WARNING = (
    "Kernels from the Hugging Face Hub were not in its cache, so PyTorch's own layers ran in their "
    "place, and may need more memory. --network lets the program fetch them."
)


def _go_on_without(kernels: Any) -> None:
    if not hasattr(kernels, "kernelize"):  # a user's own module of that name
        return
    kernelize = kernels.kernelize

    @functools.wraps(kernelize)
    def if_at_hand(model: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return kernelize(model, *args, **kwargs)
        except (OSError, ValueError):
            if not os.environ.get("HF_HUB_OFFLINE"):
                raise
            warnings[:] = [_WARNING]
            return model

    kernels.kernelize = if_at_hand


def install() -> None:
    when_imported("kernels", _go_on_without)
