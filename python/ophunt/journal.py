"""Decides how closely each lap of the program is watched, and collects what was seen.

A lap runs from one outermost forward pass to its repetition. The first laps of a loop are profiled,
the next have stacks alone, and of a long loop most are leapt over. None of this changes a request.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Hashable, Iterator

from ophunt import frames, garbage, operators, private, transcript
from ophunt.attribution import Context
from ophunt.meter import Meter
from ophunt.models import Label, Models
from ophunt.recording import Recording
from ophunt.transcript import Note
from ophunt.trend import Totals

# In allocations. Profiling one costs about 0.1 ms, and recording it 0.01 ms and 50 bytes.
_PROFILED_AGAIN = 40_000  # up to here a loop is profiled again when its laps change
_PROFILED_IN_ALL = 150_000
_RECORDED_FOR_A_LOOP = 60_000
LONGEST_LAP = 100_000
_PROFILED_LAPS = 2  # the first makes the optimizer's state, or fills a cache
_LEAST_LEAP = 16  # laps
_PEAK_STEP = 1.03
# While one of these files' frames is on the stack, a range of the profiler can be open.
_RANGE_HOLDERS = ("torch/autograd/function.py", "torch/_dynamo/eval_frame.py")


@dataclass
class _Account:
    """Of the laps with one key."""

    laps: int = 0
    profiled: int = 0
    recorded_work: int = 0
    last_kept: int = 0
    largest_input: int = 0
    changed: bool = False


class Journal:
    def __init__(self, recording: Recording, meter: Meter, models: Models, detail: bool) -> None:
        self.transcript = transcript.Transcript(recording, models)
        self._meter = meter
        self.detail = detail
        self.profiling = False
        self.open_ranges = 0
        self.skimming = False  # this lap will probably not be kept
        self.lock = threading.RLock()
        self.busy = False
        self.profiling_since = 0.0
        self.before = Totals()  # this lap
        self._may_profile = detail
        self._accounts: dict[Hashable, _Account] = defaultdict(_Account)
        self._key: Hashable = None
        self._profiled_work = 0
        self._kept_peak = 0
        self.transcript.clock = meter.clock()
        self._skipped = bool(self.transcript.clock)
        private.take_over_history()
        private.keep_history(stacks=True, afresh=True)
        private.before_cache_is_emptied(lambda: self._note(Note(meter.clock(), emptied_cache=True)))
        private.on_failed_request(self._note_failure)
        private.before_programs_profiler(self._give_up_profiler)
        private.before_tensors_are_swapped(self.rest)
        self.profile()

    def _note(self, note: Note) -> None:
        self.transcript.notes.append(note)

    def _note_failure(self, gpu: int) -> None:
        self.transcript.failure_counters.append(self._meter.counters_of(gpu))

    def set_context(self, context: Context) -> None:
        self._note(Note(self._meter.clock(), context=context))

    @property
    def wants_labels(self) -> bool:
        return self.detail and not self.skimming

    def label(self, labels: list[Label]) -> None:
        self._note(Note(self._meter.clock(), labels=labels))

    def _give_up_profiler(self) -> None:
        self._may_profile = False
        self.rest()

    def rest(self) -> None:
        """Stops the profiler, before work that it need not see."""
        if self.profiling:
            self.end_lap()

    def profile(self) -> None:
        """Profiles the rest of this lap, if that is affordable and safe."""
        affordable = self._may_profile and self._profiled_work < _PROFILED_IN_ALL
        if self.profiling or self.open_ranges or not affordable or not _on_main_thread():
            return
        stack = frames.outwards(sys._getframe())
        if not any(frame.f_code.co_filename.endswith(_RANGE_HOLDERS) for frame in stack):
            self.profiling = private.start_profiler()
            self.profiling_since = time.monotonic()

    def _is_new(self, account: _Account) -> bool:
        again = account.changed and self._profiled_work < _PROFILED_AGAIN
        return account.profiled < _PROFILED_LAPS or again

    def _skim_if_long(self, account: _Account) -> None:
        skimming = account.recorded_work > _RECORDED_FOR_A_LOOP
        if skimming != self.skimming:
            self.skimming = skimming
            private.keep_history(stacks=not skimming, afresh=False)

    def begin(self, key: Hashable, input_bytes: int = 0) -> None:
        """Names the lap that is under way."""
        self._key = key
        account = self._accounts[key]
        if account.laps and input_bytes > account.largest_input:
            account.changed = True
        account.largest_input = max(account.largest_input, input_bytes)
        self._skim_if_long(account)
        if self._is_new(account):
            self.profile()

    def _worth_keeping(self, account: _Account, now: Totals) -> bool:
        if not self.skimming or self.profiling or self.transcript.failure_counters:
            return True
        if account.laps - account.last_kept >= max(_LEAST_LEAP, account.laps // 4):
            return True
        # While a cache grows each lap sets a peak. The last of them frees it.
        rising = now.live_bytes > self.before.live_bytes
        return now.peak_allocated > self._kept_peak * (_PEAK_STEP if rising else 1)

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """A collection of garbage could free a tensor between reading and clearing the history."""
        with self.lock, garbage.unseen():
            self.busy = True
            try:
                yield
            finally:
                self.busy = False

    def _write(self) -> None:
        snapshot = private.snapshot()
        private.keep_history(stacks=not self.skimming, afresh=True)
        clock = self._meter.clock()
        profile = None
        if self.profiling and _on_main_thread():
            self.profiling = False
            profile = operators.Profile(private.stop_profiler())
        history = transcript.history_of(snapshot)
        if self._skipped:
            self.transcript.land(history, snapshot["segments"])
        self.transcript.write(self._key, history, profile)
        # Another thread can make requests just as the history is cleared.
        self._skipped = self.transcript.clock != clock
        self.transcript.clock = clock

    def end_lap(self, last: bool = False) -> bool:
        """Returns whether the lap was kept. The last of a loop always is."""
        with self._undisturbed():
            account, now = self._accounts[self._key], self._meter.totals()
            work = now.work - self.before.work
            kept = last or self._worth_keeping(account, now)
            account.laps += 1
            if self.profiling:
                account.profiled += 1
                self._profiled_work += work
            if kept:
                self._write()
                account.changed = not self.transcript.attribution.complete
                account.recorded_work += work
                account.last_kept, self._kept_peak = account.laps, now.peak_allocated
            else:
                private.keep_history(stacks=False, afresh=True)
                self.transcript.skip(self._meter.clock())
                self._skipped = True
            self.before = now
            return kept

    def end_long_lap(self) -> None:
        """In the middle of anything, where the profiler cannot be started again."""
        self.end_lap()
        self._skim_if_long(self._accounts[self._key])

    def go_on(self) -> None:
        """After a lap, taking the next to be like it: requests come before its forward pass."""
        self.begin(self._key)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
