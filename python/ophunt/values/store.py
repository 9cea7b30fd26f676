"""What is known of the values in each storage on the GPU. One without an entry is blank."""

from __future__ import annotations

import enum
import threading
from typing import Any, Callable

import torch
from torch import Tensor

from ophunt.host.deferred import View, copy_privately, fills_storage, size_of
from ophunt.intercept import ByStorage, is_computing_gradients, storage_id

# Whole numbers and masks steer programs; of floats, only schedules, boxes and the like do.
_MOST_BYTES = 8 << 20
_MOST_FLOAT_BYTES = 1 << 20


class Trust(enum.IntEnum):
    """A result is trusted as far as its least trusted operand."""

    GUESSED = 0  # a blank float, or how one compares
    CHOSEN = 1  # an index that was picked to keep the program going
    COUNTED = 2  # made up, but the number of non-zero elements can be kept
    EXACT = 3


class Value:
    """Either one number for all elements, or a shadow of the whole storage on the host."""

    __slots__ = ("dtype", "number", "shadow", "size", "trust", "unwritten")

    def __init__(self, trust: Trust, dtype: torch.dtype, size: int, number: Any) -> None:
        self.trust, self.dtype, self.size, self.number = trust, dtype, size, number
        self.shadow: torch.UntypedStorage | None = None
        self.unwritten = 0  # bytes, of a blank storage that is being filled part by part


class _Thread(threading.local):
    # Inside an operator whose results are dealt with as a whole.
    is_muted = False


values: ByStorage[Value] = ByStorage()
thread = _Thread()
# Counts new entries, which shows cheaply whether an operator's inner steps made any.
entries_made = 0


def muted(function: Callable[[], Any]) -> Any:
    outer, thread.is_muted = thread.is_muted, True
    try:
        return function()
    finally:
        thread.is_muted = outer


def is_inexact_type(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def is_small(tensor: Tensor) -> bool:
    most = _MOST_FLOAT_BYTES if is_inexact_type(tensor) else _MOST_BYTES
    if size_of(tensor) > most:
        return False
    if storage_id(tensor) not in values and is_inexact_type(tensor) and is_computing_gradients():
        return False
    return bool(tensor.untyped_storage().nbytes() <= most)


def value_of(tensor: Tensor) -> Value | None:
    value = values.get(storage_id(tensor))
    if value is None:
        return None
    is_reinterpreted = value.shadow is None and value.dtype != tensor.dtype
    if value.size != tensor.untyped_storage().nbytes() or (is_reinterpreted and value.number):
        return None
    return None if value.unwritten and is_inexact_type(tensor) else value


def trust_of(tensor: Tensor) -> Trust:
    if not tensor.numel():
        return Trust.EXACT
    value = value_of(tensor)
    return Trust.GUESSED if value is None or value.unwritten else value.trust


def number_of(tensor: Tensor) -> Any:
    """What all its elements are, or None. Blank whole numbers are 1: a usable index and count."""
    value = value_of(tensor)
    if value is None:
        return 1
    return value.number if value.shadow is None else None


def read(tensor: Tensor) -> Tensor:
    """Its values on the host, not to be written."""
    value = value_of(tensor)
    if value is not None and value.shadow is not None:
        return _in_shadow(tensor, value.shadow)
    number = number_of(tensor)
    return torch.full((), number, dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def _in_shadow(tensor: Tensor, shadow: torch.UntypedStorage) -> Tensor:
    view = View.of(tensor).on(shadow)
    return view.conj() if tensor.is_conj() else view


def _new_value(tensor: Tensor, trust: Trust, number: Any) -> Value:
    global entries_made
    entries_made += 1
    storage = tensor.untyped_storage()
    value = Value(trust=trust, dtype=tensor.dtype, size=storage.nbytes(), number=number)
    return values.put(storage, value)


def open_for_writing(tensor: Tensor, trust: Trust) -> Tensor:
    """Its place in the shadow, with the present values. The tensor must be small."""
    is_whole = fills_storage(tensor)
    value = values.get(storage_id(tensor))
    if value is None or value.size != tensor.untyped_storage().nbytes():
        value = _new_value(tensor, trust, number=None if is_whole else 1)
        value.unwritten = value.size
    if value.shadow is None:
        whole = torch.empty(value.size, dtype=torch.uint8, device="cpu")
        value.shadow = whole.untyped_storage()
        if value.number is not None:
            whole.new_empty(0, dtype=value.dtype).set_(value.shadow).fill_(value.number)
    value.trust = trust if is_whole else min(trust, value.trust)
    value.unwritten = max(value.unwritten - size_of(tensor), 0)
    return _in_shadow(tensor, value.shadow)


def write(tensor: Tensor, content: Tensor, trust: Trust) -> None:
    if not tensor.numel():
        return
    if is_small(tensor):
        copy_privately(open_for_writing(tensor, trust), content)
    else:
        forget(tensor)


def write_result(tensor: Tensor, content: Tensor, trust: Trust) -> None:
    """For a new tensor, whose storage may have room to spare."""
    write(tensor, content, trust)
    if (value := values.get(storage_id(tensor))) is not None:
        value.trust, value.unwritten = trust, 0


def fill(tensor: Tensor, number: Any, trust: Trust) -> None:
    """Masks and whole numbers can be of any size."""
    if not tensor.numel():
        return
    can_have_value = not is_inexact_type(tensor) or is_small(tensor)
    if can_have_value and fills_storage(tensor):
        _new_value(tensor, trust, number)
    elif is_small(tensor):
        open_for_writing(tensor, trust).fill_(number)
    else:
        forget(tensor)


def forget(tensor: Tensor) -> None:
    """After a kernel that has not been repeated has written it."""
    key = storage_id(tensor)
    value = values.get(key)
    if value is None or not tensor.numel():
        return
    if is_inexact_type(tensor) or fills_storage(tensor):
        values.pop(key, None)
    else:
        value.trust = Trust.GUESSED
