"""Host memory that holds data without being resident: zero pages and mapped files."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import NamedTuple

import torch

from ophunt.intercept import ByStorage

_libc = ctypes.CDLL(None)
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Mapping(NamedTuple):
    start: int
    end: int
    file: os.stat_result


mappings: ByStorage[Mapping] = ByStorage()


def note_mapping(storage: torch.UntypedStorage, path: str) -> None:
    start = storage.data_ptr()
    mappings.put(storage, Mapping(start=start, end=start + storage.nbytes(), file=os.stat(path)))


def is_mapped(address: int) -> bool:
    return any(mapping.start <= address < mapping.end for mapping in list(mappings.values()))


def make_way(path: str | os.PathLike[str]) -> None:
    """Before a file is written anew. Cutting it short would take away the tensors read from it."""
    if os.path.exists(path):
        file = os.stat(path)
        if any(os.path.samestat(file, mapping.file) for mapping in list(mappings.values())):
            real = os.path.realpath(path)
            os.unlink(real)
            os.close(os.open(real, os.O_CREAT | os.O_WRONLY, file.st_mode))


def zero(storage: torch.UntypedStorage) -> None:
    """For memory from malloc. Whole pages go back to the kernel, and then read as zeros."""
    start, size = storage.data_ptr(), storage.nbytes()
    head = min(-start % mmap.PAGESIZE, size)
    whole = (size - head) // mmap.PAGESIZE * mmap.PAGESIZE
    if _libc.madvise(start + head, whole, mmap.MADV_DONTNEED) != 0:
        whole = 0
    ctypes.memset(start, 0, head)
    ctypes.memset(start + head + whole, 0, size - head - whole)
