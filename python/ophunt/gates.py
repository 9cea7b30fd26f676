"""What rewritten code calls. Until the program uses a GPU, these change nothing."""

from __future__ import annotations

import itertools
import math
import sys
from typing import Any, Callable, Iterator, Protocol

Where = tuple[str, int]  # a file and a line
Place = tuple[str, int, int]  # and a column
_FIRST_CHECK = 1024  # turns; then at each doubling
_LONGEST_SCHEDULE = 256  # a longer collection is data
_MOST_PARTS = 20_000  # of a model


class Shortener(Protocol):
    @property
    def resting(self) -> bool:
        """No loop that starts now is worth watching."""

    def allocations(self) -> int: ...
    def steer(self, loop: Turns, has_beats: bool) -> Callable[[], Any]: ...
    def asked(self, where: Where, periodic: bool) -> None: ...
    def taken(self, where: Where) -> None: ...
    def due(self, where: Where) -> bool: ...
    def milestone(self, where: Where, value: int) -> None: ...
    def counter(self, place: Place, value: int, bound: float) -> int: ...
    def sized(self, where: Where, step: int) -> None: ...
    def drawing(self, place: Place, function: Any) -> Any: ...


shortener: Shortener | None = None
beats: list[int] = []  # see pace.py
is_compiling: Any = bool  # PyTorch's, once it is imported: torch.compile must not trace the rest


class Turns:
    """A loop's iterator. It keeps no item, since the program may count on freeing one.

    Most loops have nothing to do with the GPU, so steering starts only once one has used it.
    """

    def __init__(self, items: Any, where: Where, variable_matters: bool) -> None:
        self.iterator: Iterator[Any] = iter(items)
        self.where = where
        self.variable_matters = variable_matters
        self.drawn = 0
        self.total = None
        if type(items).__module__.startswith("tqdm"):
            self.total, items = getattr(items, "total", None), getattr(items, "iterable", None)
        self.range = items if type(items) is range else None
        self._beats = len(beats)
        self._checked_at = _FIRST_CHECK
        self._allocations: int | None = None
        self._draw: Callable[[], Any] | None = None

    def __iter__(self) -> Turns:
        return self

    def __next__(self) -> Any:
        if not self._draw and (len(beats) != self._beats or self.drawn == self._checked_at):
            self._consider()
        if self._draw and shortener:
            return self._draw()
        self.drawn += 1
        return next(self.iterator)

    def _consider(self) -> None:
        earlier = self._allocations
        self._allocations = shortener.allocations() if shortener else None
        allocates = earlier is not None and self._allocations != earlier
        # A loop that calls no module can be one over layers or weights, unless it is very long.
        length = self.length()
        is_long = length is None or length > _MOST_PARTS
        has_beats, self._beats = len(beats) != self._beats, len(beats)
        self._checked_at *= 2
        if shortener and (has_beats or (allocates and is_long)):
            self._draw = shortener.steer(self, has_beats)

    def length(self) -> int | None:
        """Without calling the user's own __len__, which can be slow or wrong."""
        if type(self.total) is int:
            return self.total
        inner: Any = self.iterator
        if type(inner) is enumerate:
            inner = inner.__reduce__()[1][0]
        if type(inner).__module__ != "builtins" or not hasattr(inner, "__length_hint__"):
            return None
        return self.drawn + min(int(inner.__length_hint__()), sys.maxsize)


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
    """The variable of the loop at `where` is compared with `value`, or looked for in it."""
    if not is_compiling() and shortener:
        is_schedule = type(value) in (list, tuple, set, dict) and len(value) <= _LONGEST_SCHEDULE
        for number in value if is_schedule else [value]:
            if type(number) is int or (type(number) is float and math.isfinite(number)):
                shortener.milestone(where, math.floor(number))
    return value


def counter(value: Any, bound: Any, place: Place) -> Any:
    """`value` may count steps, and is compared with `bound`."""
    if is_compiling() or not shortener or type(value) is not int or type(bound) not in (int, float):
        return value
    return shortener.counter(place, value, bound)


def sized(value: Any, step: Any, where: Where) -> Any:
    """`value` has the name of a size, and was computed from `step`."""
    if not is_compiling() and shortener and type(step) is int:
        sides = value if type(value) in (list, tuple) else [value]
        if all(type(side) is int for side in sides):
            shortener.sized(where, step)
    return value


def drawing(function: Any, place: Place) -> Any:
    """`function` has the name of one that draws a random number."""
    return function if is_compiling() or not shortener else shortener.drawing(place, function)
