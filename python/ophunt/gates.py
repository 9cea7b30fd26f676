"""What rewritten code calls. Until the program uses a GPU, these change nothing."""

from __future__ import annotations

import itertools
import operator
import sys
from typing import Any, Iterator, Protocol

Where = tuple[str, int]  # a file and a line


class Steering(Protocol):
    """What steers a loop of the user's, once the GPU is in use."""

    def draw(self) -> Any: ...


class Shortener(Protocol):
    @property
    def resting(self) -> bool:
        """No loop that starts now is worth watching."""

    def steer(self, loop: Turns) -> Steering: ...
    def asked(self, where: Where, periodic: bool) -> None: ...
    def taken(self, where: Where) -> None: ...
    def due(self, where: Where) -> bool: ...
    def milestone(self, where: Where, value: int) -> None: ...


shortener: Shortener | None = None
is_compiling: Any = bool  # PyTorch's, once it is imported: torch.compile must not trace the rest


class Turns:
    """A loop's iterator. It keeps no item, since the program may count on freeing one."""

    def __init__(self, items: Any, where: Where, variable_matters: bool) -> None:
        self.items = items
        self.iterator: Iterator[Any] = iter(items)
        self.where = where
        self.variable_matters = variable_matters
        self.drawn = 0
        self._steering: Steering | None = None
        if not isinstance(getattr(items, "iterable", items), range):
            self.items = None
        self.length = _length(items)

    def __iter__(self) -> Turns:
        return self

    def __next__(self) -> Any:
        if shortener is None:
            self.drawn += 1
            return next(self.iterator)
        if self._steering is None:
            self._steering = shortener.steer(self)
        return self._steering.draw()


def _length(items: Any) -> int | None:
    """Without calling the user's own __len__, which can be slow or wrong."""
    if type(items) is enumerate:
        items = items.__reduce__()[1][0]
    if type(items).__module__.startswith("tqdm"):
        total = getattr(items, "total", None)
        return total if isinstance(total, int) else None
    if type(items).__module__ not in ("builtins", "torch", "numpy"):
        return None
    try:
        return operator.length_hint(items) or None
    except OverflowError:
        return sys.maxsize


def turns(items: Any, where: Where, variable_matters: bool) -> Any:
    if is_compiling() or "torch" not in sys.modules or (shortener and shortener.resting):
        return items
    return Turns(items, where, variable_matters)


def endless(where: Where) -> Any:
    return turns(itertools.repeat(None), where, False)


def asked(where: Where, periodic: bool) -> bool:
    if not is_compiling() and shortener:
        shortener.asked(where, periodic)
    return True


def taken(where: Where) -> None:
    if not is_compiling() and shortener:
        shortener.taken(where)


def due(where: Where) -> bool:
    return not is_compiling() and shortener is not None and shortener.due(where)


def milestone(value: Any, where: Where) -> Any:
    """The variable of the loop at `where` is compared with `value`."""
    if not is_compiling() and shortener and type(value) is int:
        shortener.milestone(where, value)
    return value
