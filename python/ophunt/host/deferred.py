"""Puts off the work on large host tensors until something on the host reads them.

A random fill is put off, and so is a copy, a conversion or arithmetic whose large operands are
themselves put off or lie in a mapped checkpoint. Work on any other data is done at once.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor

from ophunt.host import pages
from ophunt.intercept import (
    ByStorage,
    Call,
    Operator,
    before_method,
    id_of,
    storage_id,
    tensors_in,
)

LARGE_BYTES = 256 << 10
# A tensor that is updated on the host step after step is in use there.
_MOST_STEPS = 16
# A random data set is drawn piece by piece, as it is read.
_PIECE_ELEMENTS = 1 << 20
_RANDOM_FILLS = frozenset(("normal_", "uniform_"))
_OVERWRITES = _RANDOM_FILLS | {"copy_", "fill_", "zero_"}
_SCALINGS = frozenset(("add", "sub", "mul", "div"))


class View(NamedTuple):
    """Where a tensor lies in its storage, which stays true if the tensor is later reshaped."""

    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> View:
        return cls(tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride())

    def on(self, storage: torch.UntypedStorage) -> Tensor:
        tensor = torch.empty(0, dtype=self.dtype, device="cpu")
        return tensor.set_(storage, self.offset, self.shape, self.strides)


class _Source(NamedTuple):
    storage: torch.UntypedStorage
    view: View


class _Step(NamedTuple):
    operator: Operator
    target: View
    args: list[Any]  # after the target, if the operator works in place
    kwargs: dict[str, Any]
    seed: int | None


class _Work:
    """What is still to be done to one storage."""

    def __init__(self, storage: torch.UntypedStorage, is_garbage: bool) -> None:
        self.storage = weakref.ref(storage)
        self.size = storage.nbytes()
        self.steps: list[_Step] = []
        # It came from the virtual GPU: zeros will do, and nobody needs them saved.
        self.is_garbage = is_garbage
        self.is_piecewise = True
        self.pieces_done: set[int] = set()


class _Thread(threading.local):
    # A kernel may fill its output with one operator, and go on with it behind our back.
    in_kernel = False
    is_copying_privately = False


_work: ByStorage[_Work] = ByStorage()
_readers: ByStorage[weakref.WeakSet[_Work]] = ByStorage()
_lent: ByStorage[bool] = ByStorage()  # to NumPy, which can write at any time
_thread = _Thread()
_lock = threading.RLock()


def size_of(tensor: Tensor) -> int:
    return int(tensor.numel() * tensor.element_size())


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill one run of memory, in any order."""
    if tensor.is_contiguous():
        return True
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def fills_storage(tensor: Tensor) -> bool:
    return size_of(tensor) == tensor.untyped_storage().nbytes() and is_dense(tensor)


def is_idle(tensor: Tensor) -> bool:
    """Whether reading this host tensor would cost time and memory that have not been spent yet."""
    key = storage_id(tensor)
    if key in _work:
        return not _work[key].pieces_done
    return bool(pages.mappings) and key not in _lent and pages.is_mapped(tensor.data_ptr())


def is_garbage(storage: torch.UntypedStorage) -> bool:
    work = _work.get(id_of(storage))
    return work is not None and work.is_garbage


def _is_ours_alone(tensor: Tensor) -> bool:
    # NumPy's memory, shared memory and mapped files are what cannot be resized.
    storage = tensor.untyped_storage()
    return bool(storage.resizable() and storage.nbytes() >= LARGE_BYTES)


def fill_with_garbage(tensor: Tensor) -> bool:
    """Takes the place of a large copy from the virtual GPU, where that is possible."""
    if not (_is_ours_alone(tensor) and fills_storage(tensor)):
        return False
    with _lock:
        _settle_readers(storage_id(tensor))
        _work.put(tensor.untyped_storage(), _Work(tensor.untyped_storage(), is_garbage=True))
    return True


def copy_privately(target: Tensor, source: Tensor) -> None:
    """Into a tensor that only operators will read, so that whole numbers can wait too."""
    _thread.is_copying_privately = True
    try:
        target.copy_(source)
    finally:
        _thread.is_copying_privately = False


def _thaw(value: Any) -> Any:
    if isinstance(value, _Source):
        return value.view.on(value.storage)
    return [_thaw(item) for item in value] if isinstance(value, list) else value


def _perform(step: _Step, target: Tensor, piece: int = 0) -> None:
    args = _thaw(step.args)
    kwargs = dict(step.kwargs)
    if step.seed is not None:
        kwargs["generator"] = torch.Generator().manual_seed(step.seed + piece)
    if step.operator.written:
        step.operator.apply([target, *args], kwargs)
    else:
        target.copy_(step.operator.apply(args, kwargs))


def _pieces(view: View) -> range:
    last = view.offset + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides))
    return range(view.offset // _PIECE_ELEMENTS, last // _PIECE_ELEMENTS + 1)


def _settle(key: int, part: View | None = None) -> None:
    """Does the work on a storage; perhaps only that on one part."""
    work = _work.pop(key, None)
    storage = work and work.storage()
    if work is None or storage is None or storage.nbytes() < work.size:
        return
    if work.is_garbage:
        pages.zero(storage)
    elif work.is_piecewise:
        whole = work.steps[0].target
        flat = torch.empty(0, dtype=whole.dtype, device="cpu").set_(storage)
        wanted = part if part is not None and part.dtype == whole.dtype else whole
        for piece in set(_pieces(wanted)) - work.pieces_done:
            for step in work.steps:
                _perform(step, flat[piece * _PIECE_ELEMENTS :][:_PIECE_ELEMENTS], piece)
            work.pieces_done.add(piece)
        if len(work.pieces_done) < len(_pieces(whole)):
            _work[key] = work
    else:
        for step in work.steps:
            _perform(step, step.target.on(storage))


def _settle_readers(key: int) -> None:
    for work in list(_readers.pop(key, ())):
        storage = work.storage()
        if storage is not None and _work.get(id_of(storage)) is work:
            _in_kernel(_settle, id_of(storage))


def _in_kernel(function: Callable[..., Any], *args: Any) -> Any:
    outer, _thread.in_kernel = _thread.in_kernel, True
    try:
        return function(*args)
    finally:
        _thread.in_kernel = outer


def settle(storage: torch.UntypedStorage) -> None:
    """Before its memory is read without an operator."""
    with _lock, torch.no_grad():
        _in_kernel(_settle, id_of(storage))


def _lend(tensor: Tensor) -> Tensor:
    key = storage_id(tensor)
    if tensor.is_cpu and (key in _readers or key in _work or is_idle(tensor)):
        with _lock:
            _settle_readers(key)
            settle(tensor.untyped_storage())
            _lent.put(tensor.untyped_storage(), True)
    return tensor


def _look(tensor: Tensor) -> Tensor:
    if _work:
        with _lock:
            _in_kernel(_settle, storage_id(tensor), View.of(tensor))
    return tensor


def _freeze(value: Any, reader: _Work) -> Any:
    if isinstance(value, (list, tuple)):
        return [_freeze(item, reader) for item in value]
    if not isinstance(value, Tensor):
        return value
    reader.is_piecewise = False
    if not is_idle(value):
        value = value.clone()
    storage = value.untyped_storage()
    (_readers.get(id_of(storage)) or _readers.put(storage, weakref.WeakSet())).add(reader)
    return _Source(storage, View.of(value))


def _put_off(call: Call, target: Tensor, is_overwritten: bool) -> None:
    """Adds a step to the target's work. Small operands are copied, and large ones are watched."""
    args = call.args[1:] if call.operator.written else call.args
    storage = target.untyped_storage()
    _settle_readers(id_of(storage))
    is_whole = fills_storage(target)
    work = None if is_overwritten and is_whole else _work.get(id_of(storage))
    if work is None:
        large = [source for source in tensors_in(args) if size_of(source) >= LARGE_BYTES]
        from_garbage = bool(large) and all(is_garbage(t.untyped_storage()) for t in large)
        work = _work.put(storage, _Work(storage, is_garbage=from_garbage and is_whole))
    kwargs = dict(call.kwargs)
    seed = None
    if call.operator.name in _RANDOM_FILLS:
        generator = kwargs.pop("generator", None)
        seed = int(torch.randint(1 << 62, (), generator=generator, device="cpu"))
    if not is_whole or (work.steps and work.steps[0].target.dtype != target.dtype):
        work.is_piecewise = False
    step = _Step(
        operator=call.operator,
        target=View.of(target),
        args=_freeze(args, work),
        kwargs=kwargs,
        seed=seed,
    )
    work.steps.append(step)


def _can_wait(sources: list[Tensor]) -> bool:
    plain = not any(source.is_conj() or source.is_neg() for source in sources)
    return plain and all(size_of(source) < LARGE_BYTES or is_idle(source) for source in sources)


def _put_off_in_place(call: Call) -> Tensor | None:
    name, target = call.operator.name, next(iter(call.args), None)
    if not (isinstance(target, Tensor) and name.endswith("_") and _is_ours_alone(target)):
        return None
    key = storage_id(target)
    if name == "zero_" and fills_storage(target):
        _settle_readers(key)
        _work.pop(key, None)
        pages.zero(target.untyped_storage())
        return target
    sources = tensors_in(call.args[1:])
    if not _can_wait(sources) or any(storage_id(source) == key for source in sources):
        return None
    if any(source.shape != target.shape and source.dim() > 0 for source in sources):
        return None
    work = _work.get(key)
    if work is not None and not (name in _OVERWRITES and fills_storage(target)):
        goes_on = not (work.is_garbage or work.pieces_done) and len(work.steps) < _MOST_STEPS
        waits = goes_on and (name in _OVERWRITES or call.operator.is_pointwise)
    elif name == "copy_":
        # Whole numbers may steer the program, and reach code that reads them by address. Bytes
        # are how a storage is copied.
        is_raw = target.dtype == torch.uint8 and all(storage_id(t) in _work for t in sources)
        is_large = bool(sources) and size_of(sources[0]) >= LARGE_BYTES // 4
        is_safe = target.is_floating_point() or is_raw or _thread.is_copying_privately
        waits = is_large and is_safe and is_idle(sources[0])
    else:
        waits = name in _RANDOM_FILLS and target.is_floating_point()
    if not waits:
        return None
    _put_off(call, target, is_overwritten=name in _OVERWRITES)
    return target


def _result_like(call: Call) -> Tensor | None:
    """For weights that are scaled or joined: an unwritten tensor as the operator would make it."""
    if call.operator.name == "cat":
        parts = call.args[0]
        alike = all(t.dtype == parts[0].dtype and t.dim() == parts[0].dim() for t in parts)
        if not (alike and parts[0].dim() > 0 and all(t.is_contiguous() for t in parts)):
            return None
        dim = call.argument("dim", 0)
        shapes = [list(part.shape) for part in parts]
        length = sum(shape[dim] for shape in shapes)
        for shape in shapes:
            shape[dim] = length
        return parts[0].new_empty(shapes[0]) if shapes.count(shapes[0]) == len(parts) else None
    operand, number = call.args[:2]
    is_scaling = isinstance(operand, Tensor) and isinstance(number, (int, float))
    return torch.empty_like(operand) if is_scaling else None


def _put_off_result(call: Call) -> Tensor | None:
    if call.operator.name != "cat" and call.operator.name not in _SCALINGS:
        return None
    sources = call.tensors()
    if not all(source.is_floating_point() and is_idle(source) for source in sources):
        return None
    if sum(map(size_of, sources)) < LARGE_BYTES or not _can_wait(sources):
        return None
    result = _result_like(call)
    if result is not None:
        _put_off(call, result, is_overwritten=True)
    return result


def serve(call: Call) -> Any:
    """Runs an operator on the host, now or later."""
    operator = call.operator
    is_watching = bool(_work or pages.mappings)
    if not _thread.in_kernel and (is_watching or operator.name in _OVERWRITES):
        with _lock:
            result = _in_kernel(_put_off_in_place if operator.written else _put_off_result, call)
        if result is not None:
            return result
    if is_watching or _is_settling():
        with _lock:
            _in_kernel(_prepare, call)
    return _in_kernel(call.run)


def _is_settling() -> bool:
    """Another thread may be halfway through the work on an operand."""
    if _lock.acquire(blocking=False):
        _lock.release()
        return False
    return True


def _prepare(call: Call) -> None:
    for tensor in call.written():
        _settle_readers(storage_id(tensor))
        _settle(storage_id(tensor))
    for tensor in call.tensors():
        if storage_id(tensor) in _work and tensor.numel():
            _settle(storage_id(tensor), View.of(tensor))


def install() -> None:
    before_method("numpy", _lend)
    before_method("__dlpack__", _lend)
    before_method("tolist", _look)
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
