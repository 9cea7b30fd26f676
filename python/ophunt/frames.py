"""Tells the user's own code from libraries'."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Iterator

PACKAGE = os.path.dirname(os.path.abspath(__file__))
_OURS = (PACKAGE + os.sep, os.path.join(os.path.dirname(PACKAGE), "sitecustomize.py"))
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = ("site-packages", "dist-packages")
# Programs without a file of their own. Other names in angle brackets are generated code.
_TYPED_IN = ("<string>", "<stdin>")
# Libraries that are often installed from a checkout, and code that libraries generate or fetch.
_LIBRARIES = ("torch", "torchvision", "transformers", "accelerate", "peft", "diffusers")
_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
_START_FOLDER = os.getcwd()


class _Owners(dict):  # type: ignore[type-arg]
    def __missing__(self, file: str) -> bool:
        self[file] = users = _is_users(file)
        return users


def _library_folders() -> Iterator[str]:
    for name in _LIBRARIES:
        if file := getattr(sys.modules.get(name), "__file__", None):
            yield os.path.dirname(file) + os.sep
    for variable in _CACHES:
        if folder := os.environ.get(variable):
            yield os.path.join(folder, "")


def _is_users(file: str) -> bool:
    if file.startswith("<"):
        return file in _TYPED_IN and sys.argv[:1] in (["-c"], ["-"], [""])
    if is_ours(file) or file.startswith((_STANDARD_LIBRARY, *_library_folders())):
        return False
    return not any(part in _INSTALLED for part in file.split(os.sep))


# By a code object's file name. A table, since it is asked for each frame of each allocation.
IS_USERS: dict[str, bool] = _Owners()


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def users_line() -> tuple[str, int] | None:
    """The file and line of this thread's innermost frame of the user's own code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if IS_USERS[frame.f_code.co_filename]:
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None


def public_name(file: str) -> str:
    """A file's name without the folders above the project or the library, which can be private."""
    if file.startswith("<"):
        return file
    path = os.path.normpath(os.path.join(_START_FOLDER, file))
    parts = path.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index] in _INSTALLED:
            return os.sep.join(parts[index + 1 :])
    project = os.path.join(_START_FOLDER, "")
    # From the root or from above the home folder, a relative path would hold the user's name.
    above_home = os.path.expanduser("~").startswith(project)
    return path[len(project) :] if path.startswith(project) and not above_home else parts[-1]
