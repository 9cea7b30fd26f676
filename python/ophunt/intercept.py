"""Stands between PyTorch's dispatcher and its kernels.

All the private PyTorch calls that `values` and `host` need are here.

Our kernels sit at the BackendSelect key: below autograd and autocast, active on every thread, and
not a dispatch mode, which would change what PyTorch allocates.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Generic, Iterable, TypeVar

import torch
from torch import Tensor

_C = torch._C
_KEY = _C.DispatchKey
_ONWARD = _C._dispatch_keyset_full_after(_KEY.BackendSelect)
_NUMBERS = frozenset((bool, int, float, complex))
_eval_frame = _C._dynamo.eval_frame

Entry = TypeVar("Entry")
Server = Callable[["Call"], Any]

# The identity of a tensor's storage. Unlike untyped_storage() it adds no owner, which would stop
# autograd from accumulating a gradient in place.
storage_id: Callable[[Tensor], int] = _C._storage_id


class Operator:
    """One overload, with what its schema says."""

    def __init__(self, qualified: str) -> None:
        self.namespace, _, rest = qualified.partition("::")
        self.name, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, self.namespace), self.name)
        self.function = getattr(packet, overload or "default")
        schema = self.function._schema
        self.is_pointwise = torch.Tag.pointwise in self.function.tags
        self.argument_names = [argument.name for argument in schema.arguments]
        self.result_names = [result.name for result in schema.returns]
        self.written = [
            (position, argument.name)
            for position, argument in enumerate(schema.arguments)
            if argument.alias_info is not None and argument.alias_info.is_write
        ]
        self._tensor_positions = [
            position
            for position, argument in enumerate(schema.arguments)
            if str(argument.type) == "Tensor" and not argument.kwarg_only
        ]
        self._takes_numbers = _C._should_allow_numbers_as_tensors(self.name)
        self._redispatch = self.function._handle.redispatch_boxed

    def run(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for position in self._tensor_positions:
            if type(args[position]) in _NUMBERS:
                return self._run_with_numbers(keys, args, kwargs)
        return self._redispatch(keys, *args, **kwargs)

    def _run_with_numbers(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A number that PyTorch had wrapped in a tensor reaches Python bare."""
        if self._takes_numbers and (key := self._own_kernel(keys.raw_repr())) is not None:
            return self.function._op_dk(key, *args, **kwargs)
        return self._redispatch(keys, *self.wrap_numbers(args), **kwargs)

    @functools.lru_cache(maxsize=None)  # noqa: B019 (operators live as long as the process)
    def _own_kernel(self, raw_keys: int) -> Any:
        # _op_dk crashes the process for a key that only has an inherited kernel.
        key = _routes[raw_keys][0].highestPriorityTypeId()
        return key if self.function.has_kernel_for_dispatch_key(key) else None

    def wrap_numbers(self, args: Iterable[Any]) -> list[Any]:
        """Makes tensors of those numbers, of a type that promotes as the number would."""
        wrapped = list(args)
        partner = next((argument for argument in wrapped if isinstance(argument, Tensor)), 0)
        for position in self._tensor_positions:
            if type(number := wrapped[position]) in _NUMBERS:
                widest = {float: torch.float64, complex: torch.complex128}.get(type(number))
                exact = torch.tensor(number, dtype=widest, device="cpu")
                wrapped[position] = exact.to(torch.result_type(partner, number))
        return wrapped

    def apply(self, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        """Calls it from the top, with other arguments than those that it was dispatched with."""
        return self.function(*(args if self._takes_numbers else self.wrap_numbers(args)), **kwargs)


class Call:
    """An operator on its way to its real kernel."""

    __slots__ = ("args", "keys", "kwargs", "operator")

    def __init__(
        self, operator: Operator, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.operator, self.keys, self.args, self.kwargs = operator, keys, args, kwargs

    def run(self) -> Any:
        return self.operator.run(self.keys, self.args, self.kwargs)

    def argument(self, name: str, default: Any = None) -> Any:
        if name in self.operator.argument_names[: len(self.args)]:
            return self.args[self.operator.argument_names.index(name)]
        return self.kwargs.get(name, default)

    def tensors(self) -> list[Tensor]:
        return tensors_in((*self.args, *self.kwargs.values()))

    def written(self) -> list[Tensor]:
        return tensors_in(
            self.args[position] if position < len(self.args) else self.kwargs.get(name)
            for position, name in self.operator.written
        )


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """The ordinary, strided tensors among values and lists of values."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            if value.layout is torch.strided and not value.is_nested:
                found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


class _Routes(dict):  # type: ignore[type-arg]
    """By a key set's bits: the keys to go on with, and who serves the call."""

    servers: dict[Any, Server] = {}

    def add(self, keys: Any) -> tuple[Any, Server]:
        onward = keys & _ONWARD
        route = onward, self.servers.get(onward.highestPriorityTypeId(), Call.run)
        self[keys.raw_repr()] = self[onward.raw_repr()] = route
        return route


_routes = _Routes()
_libraries: dict[str, Any] = {}


def _kernel_for(qualified: str) -> Callable[..., Any]:
    operator = None

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal operator
        compiler = _eval_frame.set_eval_frame(None)
        try:
            if operator is None:
                operator = Operator(qualified)
            onward, serve = _routes.get(keys.raw_repr()) or _routes.add(keys)
            with _C.DisableTorchFunction():
                return serve(Call(operator, onward, args, kwargs))
        finally:
            _eval_frame.set_eval_frame(compiler)

    return kernel


def serve_with(on_gpu: Server, on_host: Server, on_sparse: Server) -> None:
    """Who gets the calls. Those on meta and other tensors go straight through."""
    _Routes.servers = {_KEY.CUDA: on_gpu, _KEY.CPU: on_host, _KEY.SparseCUDA: on_sparse}
    _never_compile(_kernel_for(""))


def operators_with_kernels() -> set[str]:
    """Such as aten::add.Tensor. The others are compositions of these."""
    registered = _C._dispatch_get_registrations_for_dispatch_key
    return {*registered("CUDA"), *registered("CPU")}


def intercept(qualified: str) -> None:
    """Does nothing where the key is taken: by a factory, or by an earlier call."""
    if _C._dispatch_has_kernel_for_dispatch_key(qualified, "BackendSelect"):
        return
    namespace, _, name = qualified.partition("::")
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    _libraries[namespace].impl(name, _kernel_for(qualified), "BackendSelect", with_keyset=True)


def _never_compile(function: Callable[..., Any]) -> None:
    """torch.compile takes any Python frame that starts below a compiled function."""
    if hasattr(_eval_frame, "set_code_exec_strategy"):
        skip = _eval_frame._FrameAction.SKIP
        strategy = _eval_frame._FrameExecStrategy(skip, skip)
        _eval_frame.set_code_exec_strategy(function.__code__, strategy)
    else:
        _eval_frame.skip_code(function.__code__)


def before_method(name: str, prepare: Callable[[Tensor], Tensor]) -> None:
    """For Tensor's methods that read memory without the dispatcher. They get what it returns."""
    method = getattr(Tensor, name)

    @functools.wraps(method)
    def prepared(self: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        compiler = _eval_frame.set_eval_frame(None)
        try:
            with _C.DisableTorchFunction():
                if _has_own_memory(self):
                    self = prepare(self)
        finally:
            _eval_frame.set_eval_frame(compiler)
        return method(self, *args, **kwargs)

    _never_compile(prepared)
    setattr(Tensor, name, prepared)


def _has_own_memory(tensor: Tensor) -> bool:
    keys = _C._dispatch_keys(tensor)
    wrapped = keys.has(_KEY.Python) or keys.has(_KEY.Functionalize)
    return not wrapped and _C._has_storage(tensor) and bool(tensors_in((tensor,)))


def is_computing_gradients() -> bool:
    """True in the backward pass, but not in the forward pass that a checkpoint repeats there."""
    return bool(_C._current_graph_task_id() != -1 and not torch.is_grad_enabled())


def sparse_indices(tensor: Tensor) -> Tensor:
    """Also before it is coalesced."""
    return tensor._indices()


def id_of(storage: torch.UntypedStorage) -> int:
    """As storage_id()."""
    return int(storage._cdata)


def untyped(storage: Any) -> torch.UntypedStorage:
    """Without the warning that TypedStorage.untyped() gives."""
    return getattr(storage, "_untyped_storage", storage)


class ByStorage(dict, Generic[Entry]):  # type: ignore[type-arg]
    """Entries by storage_id(), each of which goes when its storage does."""

    def __init__(self) -> None:
        super().__init__()
        self._watched: dict[int, weakref.ref[torch.UntypedStorage]] = {}

    def put(self, storage: torch.UntypedStorage, entry: Entry) -> Entry:
        key = storage._cdata
        if key not in self._watched:
            self._watched[key] = weakref.ref(storage, functools.partial(self._drop, key))
        self[key] = entry
        return entry

    def _drop(self, key: int, _: object) -> None:
        self._watched.pop(key, None)
        self.pop(key, None)


_never_compile(ByStorage._drop)


def leave_holes(is_hole: Callable[[torch.UntypedStorage], bool]) -> None:
    """torch.save then seeks past those storages' bytes, which read back as zeros."""

    class Writer:
        def __init__(self, archive: Any) -> None:
            self._archive = archive

        def __getattr__(self, name: str) -> Any:
            return getattr(self._archive, name)

        def write_record(self, name: str, data: Any, size: int) -> None:
            if isinstance(data, torch.UntypedStorage) and is_hole(data):
                self._archive.write_record_metadata(name, size)
            else:
                self._archive.write_record(name, data, size)

    save = torch.serialization._save
    torch.serialization._save = lambda value, archive, *rest: save(value, Writer(archive), *rest)
