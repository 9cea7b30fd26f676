"""What is added on the virtual GPU alone: values, host tensors, ranks, and the library's notes."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import Any

from ophunt import distributed, hub_kernels, uploads
from ophunt.recording import Ending, MadeUp, Recording
from ophunt.settings import Settings

_ASSUMPTION, _WARNING, _MISSING_CALL, _PROBLEM = range(4)  # oh_vgpu_note_kind


@functools.lru_cache(maxsize=None)
def _library() -> Any:
    library = ctypes.CDLL("libcuda.so.1")
    library.oh_vgpu_note.restype = ctypes.c_char_p
    library.oh_vgpu_used_bytes.restype = ctypes.c_int64
    return library


def reconfigure(settings: Settings) -> None:
    """In a run that the server has forked."""
    from ophunt.values import sizes

    _library().oh_vgpu_configure()
    sizes.choose_end(settings.upper_sizes)


def install(settings: Settings) -> None:
    from ophunt import host, values

    distributed.install()
    hub_kernels.install()
    uploads.install()
    values.install(settings.upper_sizes)
    host.install()


def used_bytes(gpu: int) -> int:
    return int(_library().oh_vgpu_used_bytes(gpu))


def _notes(kind: int) -> list[str]:
    notes = (_library().oh_vgpu_note(kind, index) for index in itertools.count())
    return [note.decode() for note in itertools.takewhile(bool, notes)]


def describe(recording: Recording) -> None:
    from ophunt import values

    recording.made_up = [
        MadeUp(recording.file(file or ""), line or 0, what == "size", times)
        for file, line, what, times in values.made_up()
    ]
    recording.assumptions += _notes(_ASSUMPTION) + uploads.assumptions
    recording.warnings += _notes(_WARNING) + hub_kernels.warnings
    ranks = distributed.ranks()
    recording.world_size = ranks if ranks > 1 else 0
    if problems := _notes(_PROBLEM):
        recording.outcome.ending = Ending.UNSUPPORTED
        recording.outcome.problem = problems[0]
    missing = ", ".join(_notes(_MISSING_CALL))
    if missing and recording.outcome.exception and recording.outcome.ending != Ending.OUT_OF_MEMORY:
        recording.outcome.ending = Ending.UNSUPPORTED
        recording.outcome.problem = (
            f"The program calls {missing}, which the virtual GPU does not provide. "
            "--gpu N records it on a real card."
        )
