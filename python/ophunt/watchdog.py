"""A thread that shows progress, keeps the time limit, and bounds a lap that never ends."""

from __future__ import annotations

import signal
import threading
import time
from typing import Callable, NoReturn

from ophunt import journal
from ophunt.pace import Pace
from ophunt.recording import Ending, Phase
from ophunt.settings import Settings

_INTERVAL = 0.5  # seconds
_PROFILED_SETUP = 10  # seconds: preparing data can run millions of operators on the host
_GRACE = 5  # seconds for a main thread that is waiting for something
_SIGNAL = signal.SIGRTMIN + 7  # the profiler can be stopped only by its own thread


class Watchdog:
    def __init__(self, settings: Settings, stop: Callable[[Ending], NoReturn]) -> None:
        self._settings = settings
        self._stop = stop
        self._deadline = time.monotonic() + (settings.seconds or float("inf"))
        self._pace: Pace | None = None
        self._can_signal = threading.current_thread() is threading.main_thread()
        if self._can_signal:
            signal.signal(_SIGNAL, self._on_main_thread)

    def follow(self, pace: Pace) -> None:
        self._pace = pace
        threading.Thread(target=self._run, name="ophunt", daemon=True).start()

    def cancel(self) -> None:
        self._pace = None

    def _lap_is_too_long(self, pace: Pace) -> bool:
        lap = pace.journal
        setting_up = lap.profiling and pace.phase == Phase.SETUP
        if setting_up and time.monotonic() - lap.profiling_since > _PROFILED_SETUP:
            return True
        return pace.meter.totals().work - lap.before.work > journal.LONGEST_LAP

    def _on_main_thread(self, *_: object) -> None:
        pace = self._pace
        if not pace or pace.journal.busy or pace.in_backward:
            return
        if time.monotonic() > self._deadline:
            self._stop(Ending.TIME_LIMIT)
        if self._lap_is_too_long(pace):
            pace.journal.end_long_lap()

    def _show_progress(self, pace: Pace) -> None:
        steps, peak = pace.recording.outcome.steps, pace.meter.totals().peak_allocated
        doing = f"step {steps + 1}" if pace.beats else "setting up"
        self._settings.write("progress", f"{doing}, peak {peak >> 20} MiB\n".encode())

    def _run(self) -> None:
        while pace := self._pace:
            self._show_progress(pace)
            late = time.monotonic() - self._deadline
            if late > _GRACE:
                self._stop(Ending.TIME_LIMIT)
            if self._can_signal and (late > 0 or self._lap_is_too_long(pace)):
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
            time.sleep(_INTERVAL / 10 if late > 0 else _INTERVAL)
