"""Gives the program's random numbers their extremes, since one of them can be an input's size."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Callable, Hashable

from ophunt.gates import Where

TURNS_AT_AN_END = 2  # what one turn keeps can meet the next
_SAMPLES = 4096
_MOST_NUMBERS = 4  # in a draw: a shape, and not data


def is_generator(function: Any) -> bool:
    """Of Python, NumPy or PyTorch. The program's own functions are not safe to call again."""
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) if owner is None else type(owner).__module__
    return f"{module}.".startswith(("random.", "numpy.random.", "torch."))


def _magnitude(value: Any) -> float | None:
    if isinstance(value, Real):
        return float(value)
    if hasattr(value, "shape"):
        if not getattr(value, "is_cpu", True) or math.prod(value.shape) > _MOST_NUMBERS:
            return None
        value = value.reshape(-1).tolist()
    if not isinstance(value, (list, tuple)) or not 0 < len(value) <= _MOST_NUMBERS:
        return None
    parts = [part for part in map(_magnitude, value) if part is not None]
    return math.prod(parts) if len(parts) == len(value) else None


@dataclass
class Site:
    """One call in the source."""

    branch: Where | None = None  # the periodic one that it stands in
    drawn_at: int = -1  # a beat
    signs: list[int] = field(default_factory=lambda: [1, -1])  # of the ends still to be tried
    sign: int = 0
    turns: int = 0  # that are left at this end

    def go_to_next_end(self) -> None:
        self.sign, self.turns = self.signs.pop(0), TURNS_AT_AN_END


class Draws:
    def __init__(self) -> None:
        self.sites: dict[Hashable, Site] = {}

    def draw(
        self, place: Hashable, sample: Callable[[], Any], beat: int, branch: Where | None
    ) -> Any:
        """The result is always one that `sample` has given."""
        value = sample()
        if _magnitude(value) is None:
            return value
        site = self.sites.get(place) or self.sites.setdefault(place, Site())
        # Once in a turn: the program may draw until it gets another.
        is_forced = site.turns and beat != site.drawn_at
        site.drawn_at, site.branch = beat, branch
        if not is_forced:
            return value
        site.turns -= 1
        samples = (sample() for _ in range(_SAMPLES))
        return max(samples, key=lambda each: site.sign * (_magnitude(each) or 0))
