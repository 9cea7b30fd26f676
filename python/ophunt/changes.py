"""The changes of --with and --batch. Each does what the lines that ophunt offers for it do."""

from __future__ import annotations

import functools
import inspect
import os
import weakref
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader

from ophunt import frames, frameworks, imports, models, private
from ophunt.recording import Recording, add_once
from ophunt.settings import Settings

_BFLOAT16_FROM = 8  # compute capability
_MOST_ACCUMULATED = 4  # passes that are run for an update: from the second on they are alike
_ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_WHY_NOT = {
    "autocast": "the program called no module on the GPU",
    "checkpoint": "no model with such repeated blocks built a graph",
    "fused-optimizer": "the program made no Adam, AdamW or SGD",
    "no-grad": "no module in eval() mode, or without an optimizer, built a graph",
    "accumulate": "no optimizer made an update",
}


def _has_bfloat16() -> bool:
    return bool(torch.cuda.get_device_capability()[0] >= _BFLOAT16_FROM)


class Changes:
    def __init__(self, settings: Settings, recording: Recording, known: models.Models) -> None:
        self._recording = recording
        self._models = known
        self._batch = settings.batch
        self._batch_was_set = False
        self._words = {word.partition("=")[0]: word for word in settings.changes}
        self._left_to_us = set(self._words)  # a framework takes over those that it has options for
        self._autocast: Any = None
        self._checkpointed = False
        self._waiting: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        if "expandable-segments" in self._words:
            self._expand_segments()
        if "fused-optimizer" in self._words:
            for name in ("Adam", "AdamW", "SGD"):
                private.replace(getattr(torch.optim, name), "__init__", self._fuse)
        if "accumulate" in self._words:
            private.replace(torch.optim.Optimizer, "zero_grad", self._zero_grad)
            private.replace(torch.nn.Module, "zero_grad", self._zero_grad)
        if self._batch:
            private.replace(DataLoader, "__init__", self._make_loader)
        if self._words or self._batch:
            imports.when_imported("transformers.training_args", self._wrap_training_arguments)
            for module in frameworks.LIGHTNING_TRAINERS:
                imports.when_imported(module, self._wrap_lightning)

    def _value(self, name: str) -> str:
        return self._words.get(name, "").partition("=")[2]

    def _done(self, name: str) -> None:
        add_once(self._recording.facts.changes, self._words[name])

    def _hand_over(self, name: str) -> bool:
        if name in self._words:
            self._left_to_us.discard(name)
            self._done(name)
        return name in self._words

    @property
    def _accumulation(self) -> int:
        return int(self._value("accumulate") or 1)

    def _expand_segments(self) -> None:
        def configure() -> None:
            given = next(filter(None, map(os.environ.get, _ALLOCATOR_VARIABLES)), "")
            kept = [each for each in given.split(",") if each and "expandable_segments" not in each]
            private.configure_allocator(",".join([*kept, "expandable_segments:True"]))
            self._done("expandable-segments")

        private.when_cuda_starts(configure)

    def _fuse(self, construct: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        if models.can_fuse(type(optimizer)):
            kwargs.update(fused=True, foreach=None)
            self._done("fused-optimizer")
        construct(optimizer, *args, **kwargs)

    def _make_loader(self, construct: Any, *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(construct).bind(*args, **kwargs)
        sampler = call.arguments.get("batch_sampler")
        if type(sampler) is BatchSampler:
            sampler.batch_size, self._batch_was_set = self._batch, True
        elif sampler is None and call.arguments.get("batch_size", 1) is not None:
            call.arguments["batch_size"], self._batch_was_set = self._batch, True
        construct(*call.args, **call.kwargs)

    # Frameworks

    def _wrap_training_arguments(self, module: Any) -> None:
        private.replace(module.TrainingArguments, "__post_init__", self._set_training_arguments)

    def _set_training_arguments(self, check: Any, arguments: Any) -> None:
        if self._batch:
            arguments.per_device_train_batch_size = arguments.per_device_eval_batch_size = (
                self._batch
            )
        if self._hand_over("accumulate"):
            arguments.gradient_accumulation_steps *= self._accumulation
        if self._hand_over("autocast") and not (arguments.bf16 or arguments.fp16):
            setattr(arguments, "bf16" if _has_bfloat16() else "fp16", True)
        if not self._value("checkpoint") and self._hand_over("checkpoint"):
            arguments.gradient_checkpointing = True
            arguments.gradient_checkpointing_kwargs = {"use_reentrant": False}
        check(arguments)

    def _wrap_lightning(self, module: Any) -> None:
        private.replace(module.Trainer, "__init__", self._make_lightning_trainer)

    def _make_lightning_trainer(self, construct: Any, *args: Any, **kwargs: Any) -> None:
        if self._hand_over("accumulate"):
            kwargs["accumulate_grad_batches"] = (
                kwargs.get("accumulate_grad_batches", 1) * self._accumulation
            )
        if self._hand_over("autocast"):
            kwargs["precision"] = "bf16-mixed" if _has_bfloat16() else "16-mixed"
        construct(*args, **kwargs)

    # Forward passes

    def _chosen(self, blocks: list[tuple[str, Any]], model: Any) -> list[Any]:
        value = self._value("checkpoint")
        if value and not value.isdigit():
            return [each for each in model.modules() if type(each).__name__ == value]
        return [block for _, block in blocks][: int(value) if value else None]

    def _checkpoint(self, model: Any) -> None:
        from torch.utils.checkpoint import checkpoint

        blocks = models.repeated_blocks(model)
        if not (chosen := self._chosen(blocks, model)):
            return
        own = models.with_own_checkpointing(model)
        if own is not None and type(chosen[0]) in (type(block) for _, block in blocks):
            own.gradient_checkpointing_enable(
                gradient_checkpointing_kwargs={"use_reentrant": False}
            )
            for _, block in blocks[len(chosen) :]:
                block.gradient_checkpointing = False
        else:
            for block in chosen:
                block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
        self._checkpointed = True
        self._done("checkpoint")

    def _needs_no_graph(self, module: Any, inputs: Any) -> bool:
        if lines := self._value("no-grad"):
            where = frames.users_line()
            return bool(where and f"{os.path.basename(where[0])}:{where[1]}" in lines.split(","))
        trained = module.training and bool(self._models.optimizers)
        return not trained and not any(each.grad_fn for each in models.tensors_in(inputs))

    def around_forward(self, module: Any, inputs: Any) -> Any:
        """A context for this call of an outermost module, or None."""
        if "autocast" in self._left_to_us and not self._autocast:
            # Until the backward pass, so that the loss is inside it too.
            self._autocast = torch.autocast(
                "cuda", torch.bfloat16 if _has_bfloat16() else torch.float16
            )
            self._autocast.__enter__()
            self._done("autocast")
        if not torch.is_grad_enabled():
            return None
        if "no-grad" in self._words and self._needs_no_graph(module, inputs):
            self._done("no-grad")
            return torch.no_grad()
        if "checkpoint" in self._left_to_us and not self._checkpointed:
            self._checkpoint(self._models.top_of(module))
        return None

    def end_autocast(self) -> None:
        if self._autocast:
            self._autocast.__exit__(None, None, None)
            self._autocast = None

    # Accumulation

    def holds_back(self, optimizer: Any, batches: int) -> bool:
        """Whether this call of its step() is left out. `batches`: its DataLoader's, or 0."""
        if "accumulate" not in self._left_to_us:
            return False
        self._done("accumulate")
        passes = min(self._accumulation, _MOST_ACCUMULATED)
        # A program that may be short makes its state at once, so that two steps show the peak.
        is_first = optimizer not in self._waiting and batches < 3 * passes
        self._waiting[optimizer] = (self._waiting.get(optimizer, 0) + 1) % passes
        return bool(self._waiting[optimizer]) and not is_first

    def _zero_grad(self, zero: Any, owner: Any, *args: Any, **kwargs: Any) -> None:
        is_module = isinstance(owner, torch.nn.Module)
        if not (any(self._waiting.values()) if is_module else self._waiting.get(owner)):
            zero(owner, *args, **kwargs)

    def warn_of_unused(self) -> None:
        for name, word in self._words.items():
            if word not in self._recording.facts.changes:
                why = _WHY_NOT.get(name, "there is no such change")
                self._recording.warn(f"--with {word} changed nothing: {why}.")
        if self._batch and not self._batch_was_set:
            self._recording.warn(
                "--batch changed nothing: the program made no DataLoader with a batch size. "
                "Put {batch} in the command where it takes one."
            )
