"""Judges, turn by turn, when one run of a loop has shown all that it will."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from ophunt.pace import Pace
from ophunt.recording import Trend
from ophunt.trend import Course, Series, Turn


class Patience(NamedTuple):
    """How long to go on: until one of these is used up. Work is counted in allocations."""

    turns: int
    work: int
    seconds: float = float("inf")


# With no news. Cheap loops get more turns, since something can always come late.
_STEADY = Patience(turns=32, work=8_000, seconds=5)
_VARYING = Patience(turns=256, work=300_000, seconds=30)
_LEAST_QUIET_TURNS = 2
_LEAST_VARYING_TURNS = 8
_HUGE_TURN = 200_000  # allocations
# With growth. It can be a warm-up, or a cache that fills; and a loop that is short is finished.
_GROWING = Patience(turns=256, work=100_000, seconds=20)
_GROWING_TO_THE_END = Patience(turns=1024, work=300_000)
_SWELLING = Patience(turns=65_536, work=8_000_000)
_COLLECTING = Patience(turns=65_536, work=2_000_000, seconds=120)
_LEAST_GROWING_TURNS = 8
_WORTH_COLLECTING = 0.03  # of the peak: three copies of less stay within the band of "tight"
_NEGLIGIBLE = 0.005  # of the peak, by the loop's end
_LEAST_BLOCK = 512  # bytes
_IDLE_OPTIMIZER_TURNS = 64


@dataclass
class Experience:
    """What earlier runs of the same loop have shown."""

    beats: set[int] = field(default_factory=set)
    volume: int = 0
    settled: bool = False
    surveyed: bool = False


class Watch:
    def __init__(self, pace: Pace, experience: Experience, has_beats: bool = True) -> None:
        self._pace = pace
        self.experience = experience
        self.series = Series()
        self.course = Course(Trend.UNKNOWN)
        self.grows = False  # by more than a negligible amount
        self._has_beats = has_beats  # else any allocation makes a turn
        self._steps_at_news = pace.recording.outcome.steps
        self._before = pace.meter.totals()
        self._beats = len(pace.beats)
        self._updates = pace.recording.outcome.optimizer_steps
        self._trains = self._grew = False
        self._familiar = experience.settled
        self._start = self._news = self._mark()
        self._turns_to_wait = 0

    def _mark(self) -> Patience:
        return Patience(self.series.count, self._before.work, time.monotonic())

    def _used_up(self, since: Patience, patience: Patience, least: int) -> bool:
        spent = [now - then for now, then in zip(self._mark(), since)]
        return spent[0] >= least and any(used >= given for used, given in zip(spent, patience))

    def start_afresh(self) -> None:
        """After turns were skipped: what follows is compared only with itself."""
        self.series = Series()
        self._familiar = True
        self._start = self._news = self._mark()

    def wait(self, turns: int) -> None:
        """Something has been changed, which those turns must show."""
        self._turns_to_wait = turns

    def _take_turn(self) -> bool:
        """Adds the turn that has just ended, if it is whole and used the GPU."""
        pace = self._pace
        beats = pace.beats[self._beats :]
        if not beats and self._has_beats:
            return False
        updates = pace.recording.outcome.optimizer_steps
        if pace.mid_step and updates == self._updates:
            return False
        before, now = self._before, pace.meter.totals()
        if not beats and now.work == before.work:
            return False
        if not beats and not pace.beats:
            pace.end_step()
        self._has_beats |= bool(beats)
        self._trains |= updates > self._updates
        self._before, self._beats, self._updates = now, len(pace.beats), updates
        self.series.add(before, now)
        self.course = self.series.course()

        turn, known = self.series.turns[-1], self.experience
        unfamiliar = not known.beats.issuperset(beats)
        higher = (
            now.peak_allocated > before.peak_allocated or now.peak_reserved > before.peak_reserved
        )
        rising = self.course.trend in (Trend.GROWING, Trend.SWELLING)
        if unfamiliar or (not rising and (higher or turn.volume > known.volume)):
            self._news = self._mark()
            self._steps_at_news = pace.recording.outcome.steps
            self._familiar &= not unfamiliar
        known.beats.update(beats)
        known.volume = max(known.volume, turn.volume)
        return True

    def _is_negligible(self, turn: Turn, left: int | None) -> bool:
        course = self.course
        added = max(course.live_bytes, course.live_blocks * _LEAST_BLOCK)
        return (
            left is not None
            and added * left <= _NEGLIGIBLE * self._before.peak_allocated
            and course.volume * left <= _NEGLIGIBLE * turn.volume
        )

    def collects(self, left: int | None) -> bool:
        """As an evaluation does with its outputs, which are often joined afterwards."""
        if self.course.trend != Trend.GROWING or self._trains or left is None:
            return False
        total = self.course.live_bytes * (self.series.count + left)
        is_leak = self._pace.recording.facts.kept_with_graph
        return not is_leak and total > _WORTH_COLLECTING * self._before.peak_allocated

    def _has_grown_enough(self, turn: Turn, left: int | None) -> bool:
        is_in_reach = left and left <= _COLLECTING.turns and left * turn.work <= _COLLECTING.work
        if is_in_reach and self.collects(left):
            return self._used_up(self._start, _COLLECTING, _LEAST_GROWING_TURNS)
        is_cache = self.course.trend == Trend.SWELLING and not self._trains
        most = _SWELLING if is_cache else _GROWING_TO_THE_END
        if left is not None and left <= most.turns and left * turn.work <= most.work:
            return False
        return self._used_up(self._start, _SWELLING if is_cache else _GROWING, _LEAST_GROWING_TURNS)

    def is_ripe(self, left: int | None, surveyed: bool = False) -> bool:
        """To be called between turns, with the number that are still to come.

        `surveyed`: batches differ in size, and the rest of them will be looked through.
        """
        if not self._take_turn():
            return False
        turn, trend = self.series.turns[-1], self.course.trend
        rising = trend in (Trend.GROWING, Trend.SWELLING)
        self.grows = rising and (self._grew or not self._is_negligible(turn, left))
        # Near its end little is left of any growth, but by then finishing costs little too.
        self._grew = self.grows and self.series.count >= _LEAST_GROWING_TURNS
        self._turns_to_wait -= 1
        if self._turns_to_wait > 0:
            return False
        if self.grows:
            return self._has_grown_enough(turn, left) and self._news.turns < self.series.count
        waits = self._trains and self._pace.idle_optimizers and not self._familiar
        if waits and self.series.count < _IDLE_OPTIMIZER_TURNS:
            return False
        least = 1 if turn.work > _HUGE_TURN else _LEAST_QUIET_TURNS
        quiet_steps = self._pace.recording.outcome.steps - self._steps_at_news
        if self._familiar or (trend == Trend.STEADY and quiet_steps >= _STEADY.turns):
            return self.series.count - self._news.turns >= least
        if trend == Trend.VARYING and not surveyed:
            return self._used_up(self._news, _VARYING, _LEAST_VARYING_TURNS)
        if trend == Trend.VARYING:  # the survey will find the largest
            return self._used_up(self._start, _STEADY, _LEAST_VARYING_TURNS)
        return self._used_up(self._news, _STEADY, least)
