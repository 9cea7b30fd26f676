"""Keeps the recorder's own objects from setting off Python's collector of reference cycles.

A tensor in a cycle lives until the next collection, which comes after a number of new objects.
"""

from __future__ import annotations

import gc
from contextlib import contextmanager
from typing import Any, Iterator


class _Threshold:
    def __init__(self) -> None:
        self._excused = 0  # objects since the last collection

    def excuse(self, objects: int) -> None:
        if self._forget not in gc.callbacks:
            gc.callbacks.append(self._forget)
        # 0 turns collections off.
        if threshold := gc.get_threshold()[0]:
            objects = max(objects, -self._excused, 1 - threshold)
            self._excused += objects
            gc.set_threshold(threshold + objects)

    def put_off(self) -> None:
        self.excuse(gc.get_count()[0] - self._excused)

    def _forget(self, phase: str, details: Any) -> None:
        if phase == "stop":
            self.excuse(-self._excused)


_threshold = _Threshold()


def put_off_collection() -> None:
    """Until the program has made as many objects as it may after a collection."""
    _threshold.put_off()


@contextmanager
def unseen() -> Iterator[None]:
    """No collection happens inside, and objects made there do not bring the next one nearer."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    before = gc.get_count()[0]
    try:
        yield
    finally:
        _threshold.excuse(gc.get_count()[0] - before)
        gc.enable()
