"""Hands values to Python, and notes the places that made-up ones steer."""

from __future__ import annotations

import collections
import itertools
import math
import os
import sys
import threading
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from ophunt import frames
from ophunt.host.deferred import fills_storage
from ophunt.intercept import Call
from ophunt.values import store, usage
from ophunt.values.store import Trust

_TORCH = os.path.dirname(torch.__file__)
_PRINTING = os.path.join(_TORCH, "_tensor_str.py")
# It draws again while any weight is out of range.
_INITIALISERS = os.path.join(_TORCH, "nn", "init.py")
# What lies between the code that reads a tensor and us.
_RELAYS = frozenset(
    os.path.join(_TORCH, name)
    for name in ("_ops.py", "_tensor.py", "overrides.py", os.path.join("utils", "_device.py"))
)
# A loop that waits for a made-up value to converge gets its way after so many rounds.
_PATIENCE = 1000
_MOST_RETURNS = 4


class _Thread(threading.local):
    count: int | None = None  # what the running operator's next item() gives


thread = _Thread()
steered: collections.Counter[tuple[str, int, str]] = collections.Counter()
_rounds: collections.Counter[tuple[str, int]] = collections.Counter()
_stand_ins = itertools.count()
_handed_over = 0


def count() -> int:
    return _handed_over


def stand_in() -> float:
    """For a blank float. It passes for a loss or a probability, and is lower each time, so that
    early stopping sees progress.
    """
    return 0.25 + 0.5 / (1 + next(_stand_ins) / 1000)


def number_in(tensor: Tensor) -> Any:
    """Of one element on the GPU. A stand-in stays, where the storage holds nothing else."""
    if store.value_of(tensor) is None and store.is_inexact_type(tensor):
        number = stand_in()
        if not (store.is_small(tensor) and fills_storage(tensor)):
            return number
        store.fill(tensor, number, Trust.GUESSED)
    return store.read(tensor).item()


def scalar_from_gpu(call: Call) -> Any:
    if thread.count is not None:
        return thread.count
    tensor = call.args[0]
    trust = store.trust_of(tensor)
    number = number_in(tensor)
    return number if trust == Trust.EXACT else hand_over(number, trust)


def _reader() -> FrameType | None:
    """The frame that asked; None if a tensor is only being printed."""
    for frame in frames.outwards(sys._getframe(1)):
        file = frame.f_code.co_filename
        if file == _PRINTING or (file in _RELAYS and frame.f_code.co_name == "__format__"):
            return None
        if not (frames.is_ours(file) or file in _RELAYS):
            return frame
    return None


def _note(what: str, frame: FrameType | None, line: int | None = None) -> None:
    """`line` is in the frame's own file. In a library, the user's line that led there counts."""
    for outer in frames.outwards(frame):
        if frames.IS_USERS[outer.f_code.co_filename]:
            own = line if outer is frame and line is not None else outer.f_lineno
            steered[outer.f_code.co_filename, own, what] += 1
            return
    steered["", 0, what] += 1


def note_size() -> None:
    if (reader := _reader()) is not None:
        _note("size", reader)


def note_use(is_float: bool) -> None:
    """Of several made-up values at once."""
    global _handed_over
    _handed_over += 1
    if (reader := _reader()) is not None:
        _follow(reader, is_float)


def _follow(reader: FrameType, is_float: bool) -> usage.Use | None:
    """Notes what the number is used for, also by the callers to which it is returned."""
    deciding = None
    for depth, frame in zip(range(_MOST_RETURNS), frames.outwards(reader)):
        flow = usage.flow_from(frame, is_float, is_returned=depth > 0)
        for use in flow.uses:
            _note(use.what, frame, use.line)
            deciding = use if use.ends_loop else deciding
        if not flow.is_returned:
            break
    return deciding


def _has_waited(frame: FrameType) -> bool:
    """True once in _PATIENCE times."""
    place = frame.f_code.co_filename, frame.f_lineno
    _rounds[place] += 1
    return _rounds[place] % _PATIENCE == 0


def hand_over(number: Any, trust: Trust) -> Any:
    """Notes where a made-up number goes, and bends it so that the program carries on."""
    global _handed_over
    _handed_over += 1
    reader = _reader()
    if reader is None:
        return number
    if isinstance(number, bool):
        return _decide(number, trust, reader)
    is_float = isinstance(number, float)
    if not usage.is_explicit(reader):  # as an index, a shape, or inside an operator
        if not is_float:
            _note("size", reader)
        return number
    if is_float and not math.isfinite(number):
        number = stand_in()
    if is_float and usage.flow_from(reader, is_float, is_returned=False).is_truncated:
        number = number if trust > Trust.GUESSED else max(number, 1.0)  # 0 is no usable size
    waits = _follow(reader, is_float) is not None
    return 0.0 if is_float and waits and _has_waited(reader) else number


def _decide(natural: bool, trust: Trust, reader: FrameType) -> bool:
    if reader.f_code.co_filename == _INITIALISERS:
        return False
    guard = usage.guard_at(reader)
    is_negated = False
    while guard.returns is not None and reader.f_back is not None:
        outer = usage.guard_at(reader.f_back)
        if outer.carry_on is None and outer.returns is None:
            break
        is_negated ^= not guard.returns
        guard, reader = outer, reader.f_back
    is_library = not frames.IS_USERS[reader.f_code.co_filename]
    if not (is_library and guard.is_sanity_check):
        _note("branch", reader)
    if guard.carry_on is None or (trust != Trust.GUESSED and not guard.raises):
        return natural
    gives_up = guard.ends_loop and _has_waited(reader)
    return guard.carry_on ^ is_negated ^ gives_up
