"""How memory changes from one turn of a loop to the next."""

from __future__ import annotations

from collections import Counter, deque
from typing import NamedTuple, Sequence

from ophunt.recording import Trend

WINDOW = 64  # turns


class Totals(NamedTuple):
    """The allocators' counters, summed over the GPUs."""

    live_bytes: int = 0  # as requested
    live_blocks: int = 0
    volume: int = 0  # bytes requested so far
    work: int = 0  # allocations so far
    peak_allocated: int = 0
    peak_reserved: int = 0


class Turn(NamedTuple):
    live_bytes: int  # at its end
    live_blocks: int
    volume: int  # bytes requested in it
    work: int  # allocations in it


class Course(NamedTuple):
    """A trend, and what each turn adds."""

    trend: Trend
    live_bytes: int = 0
    live_blocks: int = 0
    volume: int = 0


def _slope(values: Sequence[int]) -> int:
    """The rise for each turn; 0 unless it lasts.

    The first quarter is warm-up. The lowest values of the other three are compared, which ignores
    what only some turns do, such as logging or a second optimizer's step.
    """
    width = max(1, len(values) // 4)
    end = len(values)
    first, second, third = (min(values[end - n * width : end - (n - 1) * width]) for n in (3, 2, 1))
    return max(1, (third - second) // width) if first < second < third else 0


def _clear_slope(values: Sequence[int]) -> int:
    """Sizes that are drawn at random often rise by chance, but not in each turn, nor far."""
    width = max(1, len(values) // 4)
    recent = values[-3 * width :]
    in_each_turn = all(a <= b for a, b in zip(recent, recent[1:]))
    far = width > 1 and min(recent[-width:]) > max(recent[:width])
    return _slope(values) if in_each_turn or far else 0


def _varies(turns: Sequence[Turn]) -> bool:
    # Two sizes are usual: the last batch of a pass is smaller.
    usual_work = Counter(turn.work for turn in turns).most_common(1)[0][0]
    sizes_for_same_work = len({turn.volume for turn in turns if turn.work == usual_work})
    return sizes_for_same_work > 2 or len({turn.volume for turn in turns}) > max(3, len(turns) // 2)


def course_of(turns: Sequence[Turn]) -> Course:
    if len(turns) < 3:
        return Course(Trend.UNKNOWN)
    live_bytes, live_blocks, volumes, _ = zip(*turns)
    if blocks := _slope(live_blocks):
        return Course(Trend.GROWING, live_bytes=_slope(live_bytes), live_blocks=blocks)
    added, volume = _clear_slope(live_bytes), _clear_slope(volumes)
    if added or volume:
        return Course(Trend.SWELLING, live_bytes=added, volume=volume)
    return Course(Trend.VARYING if _varies(turns[1:]) else Trend.STEADY)


class Series:
    """The latest turns of one loop."""

    def __init__(self) -> None:
        self.turns: deque[Turn] = deque(maxlen=WINDOW)
        self.count = 0

    def add(self, before: Totals, after: Totals) -> Turn:
        turn = Turn(
            live_bytes=after.live_bytes,
            live_blocks=after.live_blocks,
            volume=after.volume - before.volume,
            work=after.work - before.work,
        )
        self.turns.append(turn)
        self.count += 1
        return turn

    def course(self) -> Course:
        return course_of(list(self.turns))
