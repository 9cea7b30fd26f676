"""Leads ctypes to the virtual GPU, when it opens by path a library that the virtual GPU replaces.

PyTorch loads NVIDIA's libraries so, one after another, and gives up at the first that fails. The
real cuBLAS would fail beside our cuBLASLt, and NVRTC would then not find its parts.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from ophunt import imports

# As in cmake/Vgpu.cmake.
_REPLACED = re.compile(r"lib(cuda|nvidia-ml|cublas|cublasLt|cusolver)\.so[.\d]*")


def _is_replaced(name: object) -> bool:
    if not isinstance(name, (str, bytes, os.PathLike)):
        return False
    path = os.fsdecode(name)
    # A missing file must still fail: programs try several places, and several versions.
    return bool(_REPLACED.fullmatch(os.path.basename(path))) and os.path.isfile(path)


def _redirect(ctypes: Any) -> None:
    construct = ctypes.CDLL.__init__

    @functools.wraps(construct)
    def open_library(self: Any, name: object, *args: Any, **kwargs: Any) -> None:
        construct(self, "libcuda.so.1" if _is_replaced(name) else name, *args, **kwargs)

    ctypes.CDLL.__init__ = open_library


def install() -> None:
    """Before PyTorch is imported."""
    imports.when_imported("ctypes", _redirect)
