"""The masks and indices that are made up from blank floats.

They are those of a healthy run that does all its work: every value is finite and passes every
threshold, no token ends a sequence, and every expert gets its share.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor

from ophunt.intercept import Call, storage_id
from ophunt.values import on_host, reads, sizes, store
from ophunt.values.store import Trust

_ORDERS = ("ge", "gt", "le", "lt")
_NEVER = ("eq", "isinf", "isnan", "isneginf", "isposinf", "logical_not", "signbit")
_ALWAYS = ("all", "any", "logical_and", "logical_or", "ne")
_PICKS = ("argmax", "argmin", "kthvalue", "max", "median", "min", "multinomial", "sort", "topk")
FROM_FLOATS = frozenset((*_ORDERS, *_NEVER, *_ALWAYS, *_PICKS))
# The operand's value that settles the result.
_DECIDING = {"bitwise_and": 0, "bitwise_or": 1, "logical_and": 0, "logical_or": 1}
# Special tokens are at the ends of a vocabulary, and beams start at simple fractions of a row.
_FIRST_PICK = 0.382


def results_of(call: Call, results: list[Tensor]) -> None:
    """For an operator that could not be repeated on the host."""
    name = call.operator.name
    if not results or not results[-1].is_cuda or store.is_inexact_type(results[-1]):
        return
    result, first = results[-1], call.args[0]
    if not (isinstance(first, Tensor) and result.numel()):
        return
    if name in _PICKS and (len(results) > 1 or name not in ("max", "median", "min")):
        _pick(call, result)
    elif name == "sum" and first.dtype == torch.bool:
        store.fill(result, sizes.most_selected(first.numel() // result.numel()), Trust.GUESSED)
    elif name in FROM_FLOATS and result.dtype == torch.bool:
        store.fill(result, _outcome(call, result), Trust.GUESSED)


def _outcome(call: Call, result: Tensor) -> bool:
    name, left, right = call.operator.name, call.args[0], call.argument("other")
    if isinstance(right, Tensor) and storage_id(left) == storage_id(right) and name in ("eq", "ne"):
        return name == "eq"  # the test for NaN
    if name in _ORDERS and result.numel() == 1:
        sides = [_known_number(left), _known_number(right)]
        if sides.count(None) == 1:
            numbers = [reads.stand_in() if side is None else side for side in sides]
            return bool(getattr(operator, name)(*numbers))
    return name not in _NEVER


def _known_number(side: Any) -> Any:
    if not isinstance(side, Tensor):
        return side
    if side.is_cuda and store.trust_of(side) != Trust.EXACT:
        return None
    return store.read(side).item() if side.is_cuda else None


def _pick(call: Call, indices: Tensor) -> None:
    """Distinct in each row, and spread evenly over the rows."""
    if not store.is_small(indices):
        return
    name, source = call.operator.name, call.args[0]
    dim = call.argument("dim", None if name in ("argmax", "argmin") else -1)
    choices = source.numel() if dim is None or not source.dim() else source.shape[dim]
    first = 0 if name == "sort" else int(choices * _FIRST_PICK)
    picks = torch.arange(first, first + indices.numel(), device="cpu") % choices
    if name in ("sort", "topk") and indices.dim():
        picks = picks.view(indices.movedim(dim, -1).shape).movedim(-1, dim)
    store.write(indices, picks.reshape(indices.shape), Trust.CHOSEN)


def _trust(tensor: Tensor) -> Trust:
    return store.trust_of(tensor) if tensor.is_cuda else on_host.trust_of(tensor)


def trust_of_results(call: Call, operands: list[Tensor]) -> Trust:
    name = call.operator.name.rstrip("_")
    trust = min(map(_trust, operands), default=Trust.EXACT)
    if trust == Trust.EXACT:
        return trust
    if name == "scatter" and _trust(call.args[0]) == Trust.EXACT:
        # One-hot: wherever the indices point, as many elements are set.
        is_one_hot = trust == Trust.CHOSEN and not isinstance(call.args[3], Tensor)
        return Trust.COUNTED if is_one_hot else trust
    if name in _DECIDING and any(_decides(operand, _DECIDING[name]) for operand in operands):
        return Trust.EXACT
    return trust


def _decides(operand: Tensor, number: int) -> bool:
    """As in `at_end_token | at_most_length`, once the length is reached."""
    if not (operand.is_cuda and operand.dtype == torch.bool and _trust(operand) == Trust.EXACT):
        return False
    uniform = store.number_of(operand)
    return bool(uniform == number if uniform is not None else (store.read(operand) == number).all())


def amend(call: Call, operands: list[Tensor], result: Tensor, trust: Trust) -> None:
    """After an operator has been repeated on made-up values."""
    name = call.operator.name
    if name == "isin" and _trust(operands[0]) <= Trust.CHOSEN:  # are they end tokens?
        store.fill(result, call.kwargs.get("invert", False), trust)
    elif name == "sum" and operands[0].dtype == torch.bool and trust == Trust.GUESSED:
        most = sizes.most_selected(operands[0].numel())
        store.open_for_writing(result, trust).clamp_(max=most)
