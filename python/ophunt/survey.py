"""Looks through the batches that a loop has not reached, for larger ones than it has run."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

_NESTING = 4
_MOST_PARTS = 4096  # of a list
# Batches that have been equal so far can still be sorted by length, so those get a look too.
_SECONDS_IF_EQUAL = 1.0
_SECONDS_IF_UNEQUAL = 15.0


class Size(NamedTuple):
    elements: int = 0
    longest_row: int = 0  # elements of one sample: attention grows with its square


def size_of(item: Any, depth: int = _NESTING) -> Size:
    if isinstance(item, (str, bytes)):
        return Size(len(item), len(item))
    if isinstance(item, (list, tuple, Mapping)):
        if not depth or len(item) > _MOST_PARTS:
            return Size(len(item), len(item))
        parts = [
            size_of(each, depth - 1)
            for each in (item.values() if isinstance(item, Mapping) else item)
        ]
        longest = max((part.longest_row for part in parts), default=0)
        return Size(sum(part.elements or 1 for part in parts), longest)
    if getattr(item, "is_nested", False):
        return Size(item.numel(), 0)
    shape = getattr(item, "shape", None)
    if not isinstance(shape, tuple) or not all(isinstance(extent, int) for extent in shape):
        return Size()
    row = 1
    for extent in shape[1:]:
        row *= extent
    return Size(row * shape[0], row) if shape else Size(1, 1)


class Findings(NamedTuple):
    batches: list[Any]  # to be run
    seen: int  # with those
    complete: bool


class Survey:
    def __init__(self, measure: Callable[[Any], Size] = size_of) -> None:
        self._measure = measure
        self._largest = Size()
        self._sizes: set[Size] = set()

    @property
    def unequal(self) -> bool:
        return len(self._sizes) > 2  # the last batch is often smaller

    @property
    def has_sizes(self) -> bool:
        return any(self._largest)

    def note(self, batch: Any) -> list[int]:
        """Returns the measures by which it is the largest yet."""
        size = self._measure(batch)
        records = [index for index, value in enumerate(size) if value > self._largest[index]]
        if records:
            self._largest = Size(*(max(pair) for pair in zip(size, self._largest)))
        if not self.unequal:
            self._sizes.add(size)
        return records

    def look_ahead(self, draw: Callable[[], Any]) -> Findings:
        """The largest stand between two others, for accumulated gradients and for kept outputs."""
        start, seen, complete = time.monotonic(), 0, False
        chosen: dict[str, tuple[int, Any]] = {}
        while not complete:
            if time.monotonic() - start > (
                _SECONDS_IF_UNEQUAL if self.unequal else _SECONDS_IF_EQUAL
            ):
                break
            try:
                batch = draw()
            except StopIteration:
                complete = True
            else:
                chosen.setdefault("first", (seen, batch))
                chosen["last"] = seen, batch
                chosen.update({f"largest {index}": (seen, batch) for index in self.note(batch)})
                seen += 1
        if len(chosen) <= 2:
            chosen.pop("first", None)
        by_place = dict(chosen.values())
        return Findings([by_place[place] for place in sorted(by_place)], seen, complete)
