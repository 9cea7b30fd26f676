"""Operators whose results' sizes depend on values.

PyTorch's own code allocates those results, after it has read their count from the GPU. We tell
the GPU what to answer.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import torch
from torch import Tensor

from ophunt.intercept import Call, sparse_indices, tensors_in
from ophunt.values import reads, store
from ophunt.values.store import Trust

UNIQUES = ("_unique", "_unique2", "unique_consecutive", "unique_dim", "unique_dim_consecutive")

_is_upper = True


def choose_end(upper: bool) -> None:
    global _is_upper
    _is_upper = upper


def most_selected(count: int) -> int:
    """Of so many elements, at this end of the bracket. Few programs can do with none."""
    return count if _is_upper else min(count, 1)


def guess(shape: torch.Size) -> Tensor:
    if _is_upper:
        return torch.ones((), dtype=torch.bool, device="cpu").expand(shape)
    mask = torch.zeros(shape, dtype=torch.bool, device="cpu")
    mask.view(-1)[:1] = True
    return mask


def selection(mask: Tensor) -> Tensor:
    """What a tensor on the GPU selects."""
    return store.read(mask) if store.trust_of(mask) >= Trust.COUNTED else guess(mask.shape)


@functools.lru_cache(maxsize=None)
def _answer() -> Any:
    function = ctypes.CDLL("libcuda.so.1").oh_vgpu_answer
    function.argtypes, function.restype = [ctypes.c_int64], None
    return function


def _run_with_count(call: Call, count: int) -> Any:
    """Some kernels copy the count themselves, and others call item()."""
    _answer()(count)
    reads.thread.count = count
    try:
        return store.muted(call.run)
    finally:
        reads.thread.count = None
        _answer()(-1)


def nonzero(call: Call) -> Any:
    mask = call.args[0]
    trust = store.trust_of(mask)
    if trust < Trust.COUNTED:
        count = most_selected(mask.numel())
    elif (number := store.number_of(mask)) is not None:
        count = mask.numel() if number else 0
    else:
        count = int(store.read(mask).count_nonzero())
    if trust != Trust.EXACT:
        reads.note_size()
    result = _run_with_count(call, count)
    if count and store.is_small(result):
        # It is guessed once: what follows from it is counted as it is.
        store.write(result, _indices(mask, count), max(trust, Trust.COUNTED))
    else:
        store.forget(result)
    return result


def _indices(mask: Tensor, count: int) -> Tensor:
    if count == 1 and store.trust_of(mask) < Trust.COUNTED:
        return torch.zeros(1, mask.dim(), dtype=torch.int64, device="cpu")
    return selection(mask).nonzero()


def on_sparse(call: Call) -> Any:
    """Of the operators on sparse tensors, coalesce() counts."""
    if call.operator.name != "_coalesce" or call.args[0].is_coalesced():
        return call.run()
    indices = sparse_indices(call.args[0])
    trust = store.trust_of(indices)
    if trust != Trust.EXACT:
        reads.note_size()
        return _run_with_count(call, most_selected(indices.shape[1]))
    given = store.read(indices)
    ones = torch.ones(given.shape[1], device="cpu")
    merged = torch.sparse_coo_tensor(given, ones, device="cpu").coalesce().indices()
    result = _run_with_count(call, merged.shape[1])
    store.write_result(sparse_indices(result), merged, trust)
    return result


def unique(call: Call) -> Any:
    source = call.args[0]
    trust = store.trust_of(source)
    if trust != Trust.EXACT:
        reads.note_size()
    dim = call.argument("dim")
    if store.value_of(source) is None or not store.is_small(source):
        most = source.numel() if dim is None else source.shape[dim]
        return _run_with_count(call, most_selected(most))
    contents = call.operator.apply([store.read(source), *call.args[1:]], call.kwargs)
    results = _run_with_count(call, contents[0].shape[dim or 0])
    for result, content in zip(tensors_in(results), contents):
        if result.shape == content.shape:
            store.write_result(result, content, trust)
    return results
