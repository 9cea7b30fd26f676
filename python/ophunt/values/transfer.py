"""Copies to, on and from the virtual GPU."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ophunt.host import deferred
from ophunt.intercept import Call, storage_id
from ophunt.values import on_host, reads, store
from ophunt.values.store import values


def copy(call: Call) -> Any:
    target, source = call.args[:2]
    is_blank = type(source) is Tensor and source.is_cuda and storage_id(source) not in values
    if is_blank and target.is_cuda and storage_id(target) not in values:
        return call.run()
    if not _is_plain_crossing(target, source):
        store.muted(call.run)
    if not target.is_cuda:
        _to_host(target, source)
    elif not store.thread.is_muted:
        copy_values(target, source if isinstance(source, Tensor) else torch.tensor(source))
    return target


def _is_plain_crossing(target: Tensor, source: Any) -> bool:
    """Such a copy allocates nothing. Running it would only make pages resident."""
    if not isinstance(source, Tensor) or target.is_cuda == source.is_cuda:
        return False
    is_contiguous = target.is_contiguous() and source.is_contiguous()
    is_alike = is_contiguous or (target.stride() == source.stride() and deferred.is_dense(target))
    return is_alike and (target.dtype, target.shape) == (source.dtype, source.shape)


def copy_values(target: Tensor, source: Tensor) -> None:
    """To a tensor on the GPU."""
    if not source.is_cuda:
        store.write(target, source, on_host.trust_of(source))
    elif store.value_of(source) is None:
        store.forget(target)
    elif (number := store.number_of(source)) is not None:
        converted = torch.full((), number, dtype=source.dtype, device="cpu").to(target.dtype)
        store.fill(target, converted.item(), store.trust_of(source))
    else:
        content = store.read(source)
        overlaps = storage_id(source) == storage_id(target)
        store.write(target, content.clone() if overlaps else content, store.trust_of(source))


def _to_host(target: Tensor, source: Tensor) -> None:
    if store.value_of(source) is not None:
        target.copy_(store.read(source))
    elif source.numel() == 1:
        target.fill_(reads.number_in(source))
    elif not (source.dtype != torch.bool and deferred.fill_with_garbage(target)):
        target.fill_(reads.stand_in() if store.is_inexact_type(source) else 1)
    on_host.mark(target, store.trust_of(source))
