"""What becomes of the values when an operator runs on the virtual GPU."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ophunt.intercept import Call, Operator, Server, storage_id, tensors_in
from ophunt.values import collectives, invent, reads, sizes, store, transfer
from ophunt.values.names import names
from ophunt.values.store import Trust, values

# Repeated on the host, like all pointwise operators. In-place forms are included.
_CHEAP = names(
    "_amp_update_scale _cummax_helper _cummin_helper _foreach_add _foreach_sub _index_put_impl "
    "all amax amin aminmax any arange argmax argmin bincount bucketize cat count_nonzero cumprod "
    "cumsum eq eye flip floor_divide gather ge gt histc index index_add index_copy index_fill "
    "index_select isin kthvalue le linspace logspace lt masked_fill masked_scatter masked_select "
    "max mean median min mode nansum ne prod put repeat_interleave roll rsub scatter scatter_add "
    "scatter_reduce searchsorted sort sum take topk trace tril triu upsample_nearest1d "
    "upsample_nearest2d where"
)
_RANDOM = frozenset(("bernoulli", "multinomial", "normal", "random", "randperm", "uniform"))
# More random floats than this are weights or inputs.
_MOST_RANDOM_FLOATS = 1 << 14
_MASKED = frozenset(("_index_put_impl_", "index", "masked_select"))


def _forget_results(call: Call, result: Any, entries_before: int) -> None:
    if call.operator.written:
        for tensor in call.written():
            store.forget(tensor)
    if store.entries_made != entries_before:
        operands = {storage_id(tensor) for tensor in call.tensors()}
        for tensor in tensors_in((result,)):
            if storage_id(tensor) not in operands:
                store.forget(tensor)


def _leave_blank(call: Call) -> Any:
    entries_before = store.entries_made
    result = call.run()
    if call.operator.written or store.entries_made != entries_before:
        _forget_results(call, result, entries_before)
    return result


def _operands(call: Call) -> list[Tensor]:
    """Without what is only written."""
    overwrites = call.operator.name.rstrip("_") in _RANDOM and call.operator.name.endswith("_")
    if call.operator.name.endswith("_helper"):  # of cummax and cummin: the rest are its results
        return [call.args[0]]
    given = [value for name, value in call.kwargs.items() if not _is_output(call.operator, name)]
    return tensors_in((*call.args[1 if overwrites else 0 :], *given))


def _is_output(operator: Operator, name: str) -> bool:
    return any(name == written for _, written in operator.written)


def _is_blank_float(tensor: Tensor) -> bool:
    is_float = tensor.is_cuda and store.is_inexact_type(tensor)
    return is_float and store.value_of(tensor) is None and tensor.numel() > 0


def _shadowed(value: Any, selects: bool = False) -> Any:
    if isinstance(value, (list, tuple)):
        return [_shadowed(item, selects) for item in value]
    if not (isinstance(value, Tensor) and value.is_cuda):
        return value
    return sizes.selection(value) if selects and value.dtype == torch.bool else store.read(value)


def _generator_like(call: Call, device: torch.device) -> torch.Generator:
    """It follows the GPU's generator, so that a checkpoint that draws again gets the same."""
    source = call.kwargs.get("generator") or torch.cuda.default_generators[device.index]
    return torch.Generator().manual_seed(hash((source.initial_seed(), source.get_offset())) >> 1)


def _repeat(call: Call, results: list[Tensor], trust: Trust) -> None:
    operator = call.operator
    args = [
        _shadowed(value, selects=position == 1 and operator.name in _MASKED)
        for position, value in enumerate(call.args)
    ]
    kwargs = {name: _shadowed(value) for name, value in call.kwargs.items()}
    if operator.name.rstrip("_") in _RANDOM:
        kwargs["generator"] = _generator_like(call, results[0].device)
    elif operator.name == "histc":  # only the GPU counts whole numbers
        args[0] = args[0].double()
    if not operator.written:
        for result, content in zip(results, tensors_in((operator.apply(args, kwargs),))):
            store.write_result(result, content, trust)
        return
    for position, name in operator.written:
        if position < len(args):
            args[position] = _opened(call.args[position], args[position], trust)
        else:
            kwargs[name] = _opened(call.kwargs[name], None, trust)
    operator.apply(args, kwargs)


def _opened(target: Any, present: Any, trust: Trust) -> Any:
    if isinstance(target, (list, tuple)):
        return [_opened(item, old, trust) for item, old in zip(target, present)]
    if not target.is_cuda:
        return target
    was_blank = store.value_of(target) is None
    shadow = store.open_for_writing(target, trust)
    return shadow.copy_(present) if was_blank and present is not None else shadow


def _has_activation(call: Call) -> bool:
    """A quick test of the leading operands, at which most calls end."""
    leading = call.args[:2]
    if leading and type(leading[0]) is list:
        leading = tuple(leading[0][:2])
    for operand in leading:
        is_blank = type(operand) is Tensor and storage_id(operand) not in values
        if is_blank and operand.is_floating_point() and operand.is_cuda and operand.numel():
            return True
    return False


def _compute_floats(call: Call) -> Any:
    """For operators that give blank floats from blank floats."""
    return _leave_blank(call) if _has_activation(call) else _compute(call)


def _compute(call: Call) -> Any:
    operands = _operands(call)
    if any(map(_is_blank_float, operands)):
        result = _leave_blank(call)
        invent.results_of(call, call.written() or tensors_in((result,)))
        return result
    entries_before = store.entries_made
    # Inner steps must not change in the shadows what is then changed again.
    result = store.muted(call.run) if call.operator.written else call.run()
    results = call.written() or tensors_in((result,))
    if not _give_values(call, operands, results):
        _forget_results(call, result, entries_before)
        invent.results_of(call, results)
    return result


def _give_values(call: Call, operands: list[Tensor], results: list[Tensor]) -> bool:
    name = call.operator.name
    trust = invent.trust_of_results(call, operands)
    if not results or any(tensor.is_neg() for tensor in operands):
        return False
    if name in ("normal", "normal_", "uniform_") and results[0].numel() > _MOST_RANDOM_FLOATS:
        return False
    try:
        if _fill_alike(call, operands, results, trust):
            return True
        if not all(store.is_small(t) for t in (*results, *operands) if t.is_cuda):
            return False
        _repeat(call, results, trust)
    except (RuntimeError, IndexError):  # no host kernel for the type, or a made-up index
        return False
    if trust != Trust.EXACT:
        invent.amend(call, operands, results[0], trust)
    return True


def _fill_alike(call: Call, operands: list[Tensor], results: list[Tensor], trust: Trust) -> bool:
    """Where each operand is one number throughout, so is the result, whatever its size."""
    operator = call.operator
    if not (operator.is_pointwise or operator.name in ("all", "any")) or len(results) != 1:
        return False
    if call.kwargs.keys() & {name for _, name in operator.written} or "generator" in call.kwargs:
        return False
    if not all(t.numel() and (not t.is_cuda or store.number_of(t) is not None) for t in operands):
        return False

    def corner(value: Any) -> Any:
        if not (isinstance(value, Tensor) and value.is_cuda):
            return value
        shape = (1,) * value.dim()
        return torch.full(shape, store.number_of(value), dtype=value.dtype, device="cpu")

    number = operator.apply([corner(value) for value in call.args], call.kwargs).item()
    store.fill(results[0], number, trust)
    return True


def _fill(call: Call) -> Any:
    target = call.args[0]
    number = call.argument("value", 0)
    result = store.muted(call.run)
    if isinstance(number, Tensor):
        transfer.copy_values(target, number)
    elif not target.is_floating_point() or storage_id(target) in values or store.is_small(target):
        store.fill(target, number, Trust.EXACT)
    return result


def _equal(call: Call) -> Any:
    """Its kernel compares without the dispatcher."""
    left, right = call.args
    reads.thread.count = True
    try:
        has_same_shape = store.muted(call.run)
    finally:
        reads.thread.count = None
    if not has_same_shape or left.is_set_to(right):
        return has_same_shape
    trust = min(store.trust_of(left), store.trust_of(right))
    is_known = not (_is_blank_float(left) or _is_blank_float(right))
    is_equal = is_known and torch.equal(store.read(left), store.read(right))
    return is_equal if trust == Trust.EXACT else reads.hand_over(is_equal, trust)


def _succeed(call: Call) -> Any:
    """Linear algebra reports in `info` why it failed."""
    result = _leave_blank(call)
    store.fill(result[call.operator.result_names.index("info")], 0, Trust.EXACT)
    return result


def _find_no_infinity(call: Call) -> Any:
    """GradScaler would skip the update, and with it the optimizer's state."""
    return store.muted(call.run)


def _extension(call: Call) -> Any:
    """Its kernels write behind our back into tensors that zeros() seems to have filled."""
    result = store.muted(call.run)
    for tensor in call.written():
        store.forget(tensor)
    if call.operator.name == "nms":
        store.write(result, torch.arange(len(result), device="cpu"), Trust.COUNTED)
    return result


_SPECIAL: dict[str, Server] = {
    "_amp_foreach_non_finite_check_and_unscale_": _find_no_infinity,
    "_linalg_check_errors": lambda call: None,
    "equal": _equal,
    "fill_": _fill,
    "zero_": _fill,
}
# These size or steer the operator that calls them, so they are served also when that is muted.
_ALWAYS: dict[str, Server] = {
    "_local_scalar_dense": reads.scalar_from_gpu,
    "copy_": transfer.copy,
    "nonzero": sizes.nonzero,
    **dict.fromkeys(sizes.UNIQUES, sizes.unique),
}


def _server_for(operator: Operator) -> Server:
    if operator.namespace == "c10d":
        return collectives.gather
    if operator.namespace != "aten":
        return _extension
    if server := _ALWAYS.get(operator.name) or _SPECIAL.get(operator.name):
        return server
    if "info" in operator.result_names:
        return _succeed
    is_cheap = operator.is_pointwise and "backward" not in operator.name
    if operator.name in invent.FROM_FLOATS or operator.name.rstrip("_") in _RANDOM:
        return _compute
    return _compute_floats if is_cheap or operator.name.rstrip("_") in _CHEAP else _leave_blank


_servers: dict[Operator, Server] = {}


def serve(call: Call) -> Any:
    operator = call.operator
    if store.thread.is_muted and operator.name not in _ALWAYS:
        return call.run()
    server = _servers.get(operator) or _servers.setdefault(operator, _server_for(operator))
    return server(call)
