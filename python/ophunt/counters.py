"""Lets the program's comparisons see a later step, so that `if step >= 5000` is reached."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Hashable

_LEAST_RISES = 2  # in consecutive steps, before a number is taken to count them
_NEVER = 10**7  # steps: a later bound is how a program switches a thing off
_MOST_REPEATS = 256  # a counter that stands still may be waiting for its own comparison


@dataclass
class _Counter:
    """The number on one side of a comparison. `*_at` are beats."""

    value: int
    changed_at: int
    changed_in: int  # a step
    skipped_before: int  # steps
    bound: float = 0
    asked_at: int = 0
    restarted_at: int = -1
    rises: int = 0
    rate: int = 0
    repeats: int = 0
    lead: int = 0  # added to the value
    served: bool = False

    def steps_to(self, value: int) -> int:
        return math.ceil((self.bound - value) / self.rate)

    def is_waiting(self, left: int | None, skipped: int) -> bool:
        """Whether its bound lies ahead, and the whole loop would get there."""
        if self.served or not self.value + self.lead <= self.bound < self.rate * _NEVER:
            return False
        missed = skipped - self.skipped_before if self.restarted_at < 0 else 0
        return left is None or self.steps_to(self.value) <= left + missed


class Counters:
    def __init__(self) -> None:
        self._counters: dict[Hashable, _Counter] = {}

    def seen(
        self, place: Hashable, value: int, bound: float, beat: int, step: int, skipped: int
    ) -> int:
        """What the comparison at `place` is to see in place of `value`."""
        counter = self._counters.get(place)
        if not counter:
            counter = self._counters[place] = _Counter(value, beat, step, skipped)
        if value < counter.value:
            counter.restarted_at, counter.lead = beat, 0
        elif value > counter.value and beat > counter.changed_at and step <= counter.changed_in + 1:
            counter.rises += 1
            counter.rate = value - counter.value
        if value != counter.value:
            counter.changed_at, counter.changed_in, counter.repeats = beat, step, 0
        counter.repeats += 1
        if counter.repeats > _MOST_REPEATS:
            counter.lead = 0
        counter.value, counter.bound, counter.asked_at = value, bound, beat
        return value + counter.lead

    def advance(self, since: int, left: int | None, skipped: int) -> bool:
        """Moves those that were compared since that beat on, to just before the nearest bound.

        `left` steps of the loop are to come, and `skipped` have been left out so far.
        """
        current = [
            counter
            for counter in self._counters.values()
            if counter.rises >= _LEAST_RISES and counter.restarted_at < since <= counter.asked_at
        ]
        waiting = [counter for counter in current if counter.is_waiting(left, skipped)]
        if not waiting:
            return False
        nearest = min(waiting, key=lambda each: each.steps_to(each.value + each.lead))
        steps = max(0, nearest.steps_to(nearest.value + nearest.lead) - 1)
        nearest.served = True
        for counter in current:
            counter.lead += steps * counter.rate
        return True
