"""Without a network, a program that pushes its model to the Hugging Face Hub would end there."""

from __future__ import annotations

import os
from typing import Any

from ophunt import private
from ophunt.imports import when_imported

assumptions: list[str] = []


def _leave_out(*_: Any, **__: Any) -> None:
    assumptions[:] = ["Uploads to the Hugging Face Hub were left out."]


def _keep_checkpoints_here(check: Any, arguments: Any) -> None:
    if arguments.push_to_hub:
        arguments.push_to_hub = False
        _leave_out()
    check(arguments)


def _change(module: str, owner: str, method: str, replacement: Any) -> None:
    def apply(imported: Any) -> None:
        private.replace(getattr(imported, owner), method, replacement)

    when_imported(module, apply)


def install() -> None:
    if not os.environ.get("HF_HUB_OFFLINE"):
        return
    _change(
        "transformers.training_args", "TrainingArguments", "__post_init__", _keep_checkpoints_here
    )
    _change("transformers.trainer", "Trainer", "push_to_hub", _leave_out)
    _change("transformers.utils.hub", "PushToHubMixin", "push_to_hub", _leave_out)
    _change("diffusers.utils.hub_utils", "PushToHubMixin", "push_to_hub", _leave_out)
