"""How the program ended."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import Iterator, NoReturn

from ophunt import frames
from ophunt.recording import Action, Ending, Recording

exit_at_once = os._exit


def leave(status: int) -> NoReturn:
    """Ends this process and its workers, with no handler of the program's."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        if signal := sys.modules.get("signal"):
            with contextlib.suppress(ValueError):  # off the main thread
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a DataLoader reports deaths
        for child in multiprocessing.active_children():
            child.kill()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    exit_at_once(status)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException | None) -> bool:
    refusal = getattr(sys.modules.get("torch"), "OutOfMemoryError", ())
    return any(isinstance(each, refusal) for each in _chain(error))


def _failed_last(recording: Recording) -> bool:
    """Whether nothing was allocated after the last failure."""
    telling = (Action.FAIL, Action.ALLOCATE)
    return (
        next((a for a in reversed(recording.events.actions) if a in telling), None) == Action.FAIL
    )


def _is_own_fault(error: BaseException | None) -> bool:
    """Whether cutting loops short cannot be why: it is in a pass of the model, or an import."""
    stack = traceback.walk_tb(error.__traceback__ if error else None)
    in_pass = any(frame.f_globals.get("__name__") == "ophunt.pace" for frame, _ in stack)
    return in_pass or isinstance(error, ImportError)


def note_error(recording: Recording, error: BaseException) -> None:
    recording.outcome.exception = type(error).__name__
    recording.outcome.traceback = [
        recording.position(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frames.is_ours(frame.f_code.co_filename)
    ]


def note_own_failure(recording: Recording) -> None:
    recording.outcome.ending = Ending.UNSUPPORTED
    recording.outcome.problem = (
        f"ophunt's recorder failed under PyTorch {sys.modules['torch'].__version__}, with the "
        "error above. Please report it; another release of PyTorch may work meanwhile."
    )


def judge(
    recording: Recording,
    error: BaseException | None,
    status: int,
    cut: Ending | None,
    starved: bool,
) -> None:
    """Completes the outcome.

    `cut` is the ending that loops which were cut short give. `starved`: the program caught its
    failures, but has not made one whole step.
    """
    outcome = recording.outcome
    broke = bool(error or status)
    outcome.exit_status = status
    outcome.reached_end = not broke and not outcome.ending
    if error:
        note_error(recording, error)
    # A library can hide the error: cuDNN's last plan fails with another, a worker only exits.
    fatal = is_out_of_memory(error) or (broke and _failed_last(recording)) or starved
    if fatal and recording.failures:
        recording.failures[-1].survived = False
        outcome.ending = Ending.OUT_OF_MEMORY
    elif outcome.ending:
        pass
    elif broke and cut and not _is_own_fault(error):
        outcome.ending = cut
        _warn_of_break(recording)
    elif broke:
        outcome.ending = Ending.CRASHED
    else:
        outcome.ending = (cut or Ending.FINISHED) if recording.gpus else Ending.NO_GPU_USE


def _warn_of_break(recording: Recording) -> None:
    outcome, strings = recording.outcome, list(recording.strings)
    users = [position for position in outcome.traceback if position.users][-1:]
    outcome.not_reached.extend(users)
    place = "".join(f" at {strings[position.file]}:{position.line}" for position in users)
    what = outcome.exception or f"status {outcome.exit_status}"
    recording.warn(
        f"The program ended with {what}{place}, after loops had been cut short, and what follows "
        "was not reached. --iters all shows whether the cuts are why."
    )
