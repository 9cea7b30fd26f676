"""Every use that the recorder makes of PyTorch's private interfaces."""

from __future__ import annotations

import functools
import sys
from types import CodeType
from typing import Any, Callable, Iterable

import torch
from torch._C import _profiler
from torch.utils.data import dataloader

Entry = dict[str, Any]  # of the allocator's history, or a segment of its snapshot
_C = torch._C
_set_history = getattr(_C, "_cuda_record_memory_history", None)
_start_profiler = torch.autograd._enable_profiler
_prepare_profiler = torch.autograd._prepare_profiler

OPERATOR_EVENT = _profiler._EventType.TorchOp
ALLOCATION_EVENT = _profiler._EventType.Allocation
FAILURE_EVENT_NAME = "[OutOfMemory]"
Operand = _profiler._TensorMetadata
Range = _profiler._RecordFunctionFast
CustomContext = torch.autograd.function.BackwardCFunction
set_compiler = _C._dynamo.eval_frame.set_eval_frame  # returns the one before
BatchNorm = torch.nn.modules.batchnorm._BatchNorm


def replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Puts `wrapper(original, ...)` in a function's place."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, replaced)


def _call_first(owner: Any, names: Iterable[str], action: Callable[[], None]) -> None:
    def wrapper(original: Any, *args: Any, **kwargs: Any) -> Any:
        action()
        return original(*args, **kwargs)

    for name in names:
        if hasattr(owner, name):
            replace(owner, name, wrapper)


def _ignore(*args: Any, **kwargs: Any) -> None:
    pass


# The allocator


def when_cuda_starts(action: Callable[[], None]) -> None:
    torch.cuda._lazy_call(action)


def allocator_statistics(gpu: int) -> Entry:
    return _C._cuda_memoryStats(gpu)  # type: ignore[no-any-return]


def before_peaks_are_reset(action: Callable[[], None]) -> None:
    _call_first(_C, ["_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"], action)


def before_cache_is_emptied(action: Callable[[], None]) -> None:
    _call_first(_C, ["_cuda_emptyCache", "_accelerator_emptyCache"], action)


def on_failed_request(action: Callable[[int], None]) -> None:
    _C._cuda_attach_out_of_memory_observer(lambda gpu, *sizes: action(gpu))


def take_over_history() -> None:
    """The allocator has one history and one set of totals: the program may not reset them."""
    _C._cuda_record_memory_history = _C._cuda_record_memory_history_legacy = _ignore
    _C._cuda_resetAccumulatedMemoryStats = _C._accelerator_resetAccumulatedStats = _ignore


def keep_history(stacks: bool, afresh: bool) -> None:
    _C._cuda_record_memory_history = _set_history
    try:
        if afresh:
            torch.cuda.memory._record_memory_history(None)
        context = "alloc" if stacks else None
        torch.cuda.memory._record_memory_history("all", context=context, stacks="python")
    finally:
        _C._cuda_record_memory_history = _ignore


def snapshot() -> Entry:
    # To name a frame, PyTorch asks whether it has an _inductor, and so imports it: 3 s.
    absent = "_inductor" not in vars(torch)
    if absent:
        torch._inductor = None
    try:
        return torch.cuda.memory._snapshot()  # type: ignore[no-any-return]
    finally:
        if absent:
            del torch._inductor


def configure_allocator(settings: str) -> None:
    configure = getattr(_C, "_accelerator_setAllocatorSettings", None)
    (configure or torch.cuda.memory._set_allocator_settings)(settings)


def free_library_workspaces() -> None:
    _C._cuda_clearCublasWorkspaces()


def cudnn_version() -> str:
    return ".".join(map(str, _C._cudnn.getRuntimeVersion())) if hasattr(_C, "_cudnn") else ""


def revive_cuda_after_fork(same_card: bool) -> bool:
    """Whether CUDA can be used. Right only on the virtual GPU, which has no context to lose."""
    if not torch.cuda._is_in_bad_fork():
        torch.cuda._cached_device_count = None
        return True
    if not (torch.cuda._initialized and same_card):
        return False
    torch.cuda._is_in_bad_fork = _C._cuda_isInBadFork = lambda: False
    return True


# The profiler


def start_profiler() -> bool:
    """False if the program has one running."""
    if torch.autograd._profiler_enabled():
        return False
    shapes = memory = True
    stacks = flops = modules = False
    config = _profiler.ProfilerConfig(
        _profiler.ProfilerState.KINETO,
        *(shapes, memory, stacks, flops, modules),
        _profiler._ExperimentalConfig(),
    )
    activities = {_profiler.ProfilerActivity.CPU}
    # Not the program's own ranges: one that is still open at a restart writes to freed memory.
    scopes = {_profiler.RecordScope.FUNCTION, _profiler.RecordScope.BACKWARD_FUNCTION}
    _prepare_profiler(config, activities)
    _start_profiler(config, activities, scopes)
    return True


def stop_profiler() -> list[Any]:
    """The outermost events."""
    return torch.autograd._disable_profiler().experimental_event_tree()  # type: ignore[no-any-return]


def silence_profiler() -> None:
    torch.autograd._enable_record_function(False)


def before_tensors_are_swapped(action: Callable[[], None]) -> None:
    """That refuses a tensor to which the profiler holds a weak reference, as to each operand."""
    _call_first(_C, ["_swap_tensor_impl"], action)


def before_programs_profiler(action: Callable[[], None]) -> None:
    names = ["_prepare_profiler", "_enable_profiler"]
    _call_first(torch.autograd.profiler, names, action)
    _call_first(torch.autograd.profiler_legacy, ["_enable_profiler_legacy"], action)


# Modules, autograd, optimizers and loaders


def wrap_module_calls(make: Callable[[Any], Any]) -> None:
    """Global hooks see no keyword arguments, cost five times as much, and trouble Dynamo."""
    torch.nn.Module._call_impl = make(torch.nn.Module._call_impl)


def own_weights(module: Any) -> list[Any]:
    return [weight for weight in module._parameters.values() if weight is not None]


def own_buffers(module: Any) -> list[Any]:
    return [buffer for buffer in module._buffers.values() if buffer is not None]


def wrap_backward(wrapper: Callable[..., Any]) -> None:
    replace(torch.autograd, "_engine_run_backward", wrapper)


def in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def wrap_optimizer_steps(wrapper: Callable[..., Any]) -> None:
    """Outside the step's hooks, for each class of optimizer, as PyTorch wraps it."""
    with_hooks = torch.optim.Optimizer.profile_hook_step

    def wrap(step: Any) -> Any:
        hooked = with_hooks(step)
        return functools.wraps(step)(lambda *args, **kwargs: wrapper(hooked, *args, **kwargs))

    torch.optim.Optimizer.profile_hook_step = staticmethod(wrap)


def wrap_batches(wrapper: Callable[..., Any]) -> None:
    replace(dataloader._BaseDataLoaderIter, "__next__", wrapper)


def local_part(tensor: Any) -> Any:
    """Of a DTensor, this rank's shard."""
    return getattr(tensor, "_local_tensor", tensor)


def without_subclass_hooks() -> Any:
    return _C.DisableTorchFunction()


def hide_from_dynamo(codes: Iterable[CodeType]) -> None:
    """torch.compile may still inline these, but never starts a graph at one."""
    skip_code = sys.modules["torch._dynamo.eval_frame"].skip_code
    for code in codes:
        skip_code(code)
