"""Gathers, as if every rank held what this one does. DDP compares its ranks' models that way."""

from __future__ import annotations

from typing import Any

from ophunt.intercept import Call, tensors_in
from ophunt.values import store
from ophunt.values.names import names

# Each takes its outputs first, and then its inputs.
GATHERS = names(
    "_allgather_base_ allgather_ allgather_coalesced_ allgather_into_tensor_coalesced_ "
    "alltoall_base_ gather_"
)


def gather(call: Call) -> Any:
    result = store.muted(call.run)
    outputs, inputs = tensors_in(call.args[:1]), tensors_in(call.args[1:2])
    for position, output in enumerate(outputs):
        own = inputs[position % len(inputs)]
        is_known = own.numel() and store.value_of(own) is not None and store.is_small(output)
        if is_known and output.numel() % own.numel() == 0:
            copies = store.read(own).flatten().repeat(output.numel() // own.numel())
            store.write(output, copies.view(output.shape), store.trust_of(own))
        else:
            store.forget(output)
    return result
