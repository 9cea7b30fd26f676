"""Cuts a pass over a DataLoader short, once it has settled and its largest batches have run."""

from __future__ import annotations

import dis
import sys
from collections import deque
from types import FrameType
from typing import Any, Callable

from torch.utils.data import DataLoader

from ophunt import frames, private
from ophunt.recording import Facts
from ophunt.shorten import NEARLY_DONE, Shortener
from ophunt.survey import Findings, Survey
from ophunt.watch import Watch

_PASS = "_ophunt_pass"  # an attribute of the loader's iterator
_ITERATING = ("FOR_ITER", "SEND", "YIELD_FROM")
_TURNS_AFTER_SURVEY = 2  # readers fetch ahead


def batch_size_of(loader: Any) -> int:
    sampler = loader.batch_sampler
    sampler = getattr(sampler, "batch_sampler", sampler)  # accelerate wraps it
    size = loader.batch_size or getattr(sampler, "batch_size", None)
    return size if isinstance(size, int) else 0


def _length(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def _is_explicit_next(frame: FrameType | None) -> bool:
    """Whether the user's code calls next(), and so need not expect the pass to end."""
    for caller in frames.outwards(frame):
        if not frames.is_ours(caller.f_code.co_filename):
            instruction = dis.opname[caller.f_code.co_code[caller.f_lasti]]
            return frames.IS_USERS[caller.f_code.co_filename] and instruction not in _ITERATING
    return False


class Pass:
    def __init__(self, loaders: Loaders, shortener: Shortener, loader: Any) -> None:
        self._loaders = loaders
        self._shortener = shortener
        self._loader = loader
        self._length = _length(loader)
        self._experience = shortener.experience_with(
            loader.dataset, batch_size_of(loader), self._length
        )
        self._watch = Watch(shortener.pace, self._experience)
        self._survey = Survey()
        self._began = self._last_draw = len(shortener.pace.beats)
        self._given = 0
        self._rest: deque[Any] | None = None  # what is still to run, after the survey
        self._refill: Any = None  # another iterator, for a reader that ends the pass itself
        self._turns_at_refill = 0
        shortener.passes += 1
        if not self._experience.surveyed:
            shortener.unsurveyed.add(self)

    def feeds_since(self, beat: int) -> bool:
        """Whether it began before that beat, and has been read since."""
        return self._began < beat <= self._last_draw

    def _left(self) -> int | None:
        return None if self._length is None else max(0, self._length - self._given)

    def _is_ripe(self) -> bool:
        shortener = self._shortener
        previous, self._last_draw = self._last_draw, len(shortener.pace.beats)
        left = self._left()
        if shortener.pace.inside or not self._watch.is_ripe(left, self._survey.unequal):
            return False
        nearly_done = left is not None and left <= NEARLY_DONE
        varies = self._survey.unequal and not self._experience.surveyed
        return not nearly_done and not shortener.bring_forward(self._watch, previous, left, varies)

    def _shorten(self, draw: Callable[[], Any]) -> None:
        shortener, watch = self._shortener, self._watch
        findings = Findings([], 0, complete=True)
        if not self._experience.surveyed:
            shortener.pace.journal.rest()
            findings = self._survey.look_ahead(draw)
        self._rest = deque(findings.batches)
        left, where = self._left(), frames.users_line()
        loop = shortener.cut(watch, left and max(0, left - len(self._rest)), where)
        loop.over_loader, loop.batches = True, self._length or 0
        seen_before = self._experience.surveyed and self._length
        loop.batches_seen = seen_before or self._given + findings.seen
        if not findings.complete:
            shortener.warn_of_unseen(watch, self._survey, where, loop.batches_seen, self._length)

    def _close(self) -> None:
        self._experience.surveyed = True
        self._shortener.unsurveyed.discard(self)

    def _draw_refill(self, next_batch: Any) -> Any:
        steps = self._shortener.pace.recording.outcome.steps
        if self._refill is None:
            self._shortener.passes += 1
            self._refill, self._turns_at_refill = self._loaders.plain_iterator(self._loader), steps
        if steps >= self._turns_at_refill + _TURNS_AFTER_SURVEY:
            self._close()
        return next_batch(self._refill)

    def _draw(self, iterator: Any, next_batch: Any) -> Any:
        if self._rest is None and self._is_ripe():
            self._shorten(lambda: next_batch(iterator))
        if self._rest is None:
            batch = next_batch(iterator)
            self._survey.note(batch)
            return batch
        self._last_draw = len(self._shortener.pace.beats)
        if self._rest:
            return self._rest.popleft()
        ends_itself = self._loaders.framework_trains() or _is_explicit_next(sys._getframe())
        if self._left() == 0 or not (self._refill or ends_itself):
            raise StopIteration
        return self._draw_refill(next_batch)

    def draw(self, iterator: Any, next_batch: Any) -> Any:
        self._shortener.draws += 1
        self._shortener.fetching += 1
        try:
            batch = self._draw(iterator, next_batch)
        except StopIteration:
            self._close()
            raise
        finally:
            self._shortener.fetching -= 1
        if not self._given and not self._experience.surveyed and not self._shortener.resting:
            self._shortener.pace.journal.profile()  # the batch is moved before any model is called
        self._given += 1
        return batch


class Loaders:
    def __init__(self, facts: Facts) -> None:
        self.shortener: Shortener | None = None
        self.framework_trains: Callable[[], bool] = lambda: False
        self._facts = facts
        self._latest_batch_size = self.latest_length = 0
        self._trained = False
        self.plain_iterator = DataLoader.__iter__
        private.replace(DataLoader, "__iter__", self._iterate)
        private.wrap_batches(self._next)

    def _iterate(self, iterate: Any, loader: Any) -> Any:
        iterator = iterate(loader)
        if hasattr(iterator, "__dict__"):
            setattr(iterator, _PASS, loader)
        return iterator

    def _next(self, next_batch: Any, iterator: Any) -> Any:
        state = getattr(iterator, _PASS, None)
        if isinstance(state, DataLoader):
            self._latest_batch_size, self.latest_length = batch_size_of(state), _length(state) or 0
            self._facts.batch = self._facts.batch or self._latest_batch_size
            if self.shortener:
                state = Pass(self, self.shortener, state)
                setattr(iterator, _PASS, state)
        if self.shortener and isinstance(state, Pass):
            return state.draw(iterator, next_batch)
        return next_batch(iterator)

    def note_training(self) -> None:
        """The loader that was read last before the first backward pass is the training one."""
        if not self._trained:
            self._trained = True
            self._facts.batch = self._latest_batch_size
