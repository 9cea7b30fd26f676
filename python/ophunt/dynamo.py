"""Keeps torch.compile from taking the recorder's frames for the program's."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Any, Callable, Iterator

from ophunt import frames, imports, private


def _codes_of(value: Any) -> Iterator[CodeType]:
    parts: list[Any] = []
    if isinstance(value, CodeType) and frames.is_ours(value.co_filename):
        yield value
        parts = list(value.co_consts)
    elif isinstance(value, FunctionType):
        parts = [value.__code__, getattr(value, "__wrapped__", None)]
    elif isinstance(value, property):
        parts = [value.fget]
    elif isinstance(value, type) and value.__module__.startswith("ophunt."):
        parts = [member for member in vars(value).values() if not isinstance(member, type)]
    for part in parts:
        yield from _codes_of(part)


def _hide(_: object) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("ophunt."):
            for value in vars(module).values():
                private.hide_from_dynamo(_codes_of(value))


def is_watching() -> bool:
    compiler = private.set_compiler(None)
    private.set_compiler(compiler)
    return compiler is not None


def shielded(method: Callable[..., Any], run: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `method(run, ...)` so that only `run`, which is the program's, can be compiled."""
    compiler = private.set_compiler(None)
    if compiler is None:
        return method(run, *args, **kwargs)

    def run_watched(*args: Any, **kwargs: Any) -> Any:
        private.set_compiler(compiler)
        try:
            return run(*args, **kwargs)
        finally:
            private.set_compiler(None)

    try:
        return method(run_watched, *args, **kwargs)
    finally:
        private.set_compiler(compiler)


def keep_out() -> None:
    imports.when_imported("torch._dynamo.eval_frame", _hide)
