"""Gives the small tensors on the virtual GPU their real values, and makes up the others.

No kernel runs there. So each cheap operator whose operands all have values is repeated on the
host, on shadows of the tensors; activations, weights and gradients stay blank.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from ophunt import intercept
from ophunt.values import collectives, on_gpu, on_host, reads, sizes
from ophunt.values.names import names

# These neither read nor write elements.
_LAYOUT_ONLY = names(
    "_reshape_alias as_strided is_pinned is_set_to record_stream resize_ set_ unfold view "
    "view_as_complex view_as_real"
)
# These can get a number that is wrapped in a tensor on the GPU, which cannot be passed to Python.
_UNREACHABLE = frozenset(("aten::pow.Tensor_Tensor_out", "aten::isin.Tensor_Tensor_out"))
# These have no kernel for dense tensors, but touch memory or judge values themselves.
_OTHER_KERNELS = names(
    "aten::_coalesce aten::_linalg_check_errors aten::_nnpack_spatial_convolution aten::copy_ "
    "aten::mkldnn_convolution"
)


def install(upper: bool) -> None:
    """`upper` picks the end of the bracket: a made-up mask selects all, or one element."""
    sizes.choose_end(upper)
    intercept.serve_with(on_gpu=on_gpu.serve, on_host=on_host.serve, on_sparse=sizes.on_sparse)
    known = intercept.operators_with_kernels()
    for qualified in (*known, *_OTHER_KERNELS):
        namespace, _, name = qualified.partition(".")[0].partition("::")
        if namespace == "aten":
            if name not in _LAYOUT_ONLY and qualified not in _UNREACHABLE:
                intercept.intercept(qualified)
        elif namespace == "c10d" and name in collectives.GATHERS:
            intercept.intercept(qualified)
    _watch_extensions()
    for method in ("numpy", "tolist"):
        intercept.before_method(method, functools.partial(on_host.hand_over, method=method))


def _watch_extensions() -> None:
    load_library = torch.ops.load_library

    @functools.wraps(load_library)
    def load_and_intercept(path: Any) -> None:
        before = intercept.operators_with_kernels()
        load_library(path)
        for qualified in intercept.operators_with_kernels() - before:
            intercept.intercept(qualified)

    torch.ops.load_library = load_and_intercept


def made_up() -> list[tuple[str, int, str, int]]:
    """The user's file and line, "branch" or "size", and how often. No such line is ("", 0)."""
    return [(file, line, what, count) for (file, line, what), count in reads.steered.items()]


def reads_made_up() -> int:
    """How many made-up values the program has been given, for any purpose."""
    return reads.count()
