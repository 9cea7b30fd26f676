"""Follows made-up values after they have been copied to the host."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ophunt.host import deferred
from ophunt.intercept import ByStorage, Call, storage_id, tensors_in
from ophunt.values import reads, sizes
from ophunt.values.store import Trust

_made_up: ByStorage[Trust] = ByStorage()


def trust_of(tensor: Tensor) -> Trust:
    return _made_up.get(storage_id(tensor), Trust.EXACT)


def mark(tensor: Tensor, trust: Trust) -> None:
    """After it has been written."""
    if not deferred.fills_storage(tensor):
        trust = min(trust, trust_of(tensor))
    if trust == Trust.EXACT:
        _made_up.pop(storage_id(tensor), None)
    else:
        _made_up.put(tensor.untyped_storage(), trust)


def serve(call: Call) -> Any:
    if not _made_up:
        return deferred.serve(call)
    trust = min(map(trust_of, call.tensors()), default=Trust.EXACT)
    if trust == Trust.EXACT:
        return deferred.serve(call)
    name = call.operator.name
    if name == "_local_scalar_dense":
        return reads.hand_over(deferred.serve(call), trust)
    if name in ("copy_", "fill_", "zero_"):
        trust = min(map(trust_of, tensors_in(call.args[1:])), default=Trust.EXACT)
    elif name in ("masked_select", "nonzero", *sizes.UNIQUES):
        trust = _select(call, trust)
    result = deferred.serve(call)
    for tensor in call.written() or tensors_in((result,)):
        mark(tensor, trust)
    return result


def _select(call: Call, trust: Trust) -> Trust:
    position = 1 if call.operator.name == "masked_select" else 0
    mask = call.args[position]
    if trust_of(mask) != Trust.EXACT:
        reads.note_size()
    if trust_of(mask) >= Trust.COUNTED or call.operator.name in sizes.UNIQUES:
        return trust
    call.args = (*call.args[:position], sizes.guess(mask.shape), *call.args[position + 1 :])
    return trust if position else Trust.COUNTED


def hand_over(tensor: Tensor, method: str) -> Tensor:
    """Before numpy() or tolist()."""
    if tensor.is_cuda and method == "tolist":
        with torch.no_grad():
            tensor = tensor.cpu()
    if trust_of(tensor) != Trust.EXACT:
        reads.note_use(is_float=tensor.is_floating_point())
    return tensor
