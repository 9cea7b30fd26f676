"""Which libraries the server imports for the program: only what changes nothing but the time."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
from typing import Iterator

from ophunt import frames

# These load most of their modules on first use, and loading one does nothing else.
_LAZY = (
    "torch",
    "torchvision",
    "transformers",
    "peft",
    "accelerate",
    "diffusers",
    "triton",
    "sympy",
)
_READ_ON_IMPORT = ("HF_", "TRANSFORMERS_", "PYTORCH_", "TORCH_", "CUDA_", "USE_", "BNB_")
# CUDA keeps these once it has started.
_FIXED_BY_CUDA = ("OPHUNT_VGPU_DEVICES", "OPHUNT_VGPU_CAPABILITY", "OPHUNT_VGPU_SMS")
# With this, asking whether there is a GPU does not start CUDA, which would forbid a fork.
_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"


def _leading_imports(source: bytes | str) -> Iterator[ast.Import | ast.ImportFrom]:
    """Up to the first statement that could set a variable that a library reads."""
    for statement in ast.parse(source).body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            yield statement
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return


def _origin(name: str) -> str:
    """The file of the module's top package; empty if it is the user's, or missing."""
    spec = importlib.util.find_spec(name.partition(".")[0]) if name else None
    if not spec or not spec.origin or (spec.has_location and frames.IS_USERS[spec.origin]):
        return ""
    return spec.origin


def _variables(prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """What fails here fails again in the run, which reports it."""
    was_set = _ASK_NVML in os.environ
    os.environ.setdefault(_ASK_NVML, "1")
    with contextlib.suppress(Exception):
        yield
    if not was_set:
        del os.environ[_ASK_NVML]


class Preloader:
    def __init__(self) -> None:
        self._lessons = os.memfd_create("modules")  # the runs append to it
        self._learnt = 0  # bytes of that
        self._card = _variables(_FIXED_BY_CUDA)
        self._variables: dict[str, str] = {}
        self._loaded: set[str] = set()

    def import_leading(self, source: bytes | str) -> None:
        with _importing():
            for statement in _leading_imports(source):
                if isinstance(statement, ast.Import):
                    names = [alias.name for alias in statement.names]
                else:
                    names = ["" if statement.level else statement.module or ""]
                if not all(map(_origin, names)):
                    break
                exec(compile(ast.Module([statement], []), "<imports>", "exec"), {})
            # The first optimizer imports this, which takes as long as PyTorch itself.
            if "torch" in sys.modules and "optim" in os.fsdecode(source):
                importlib.import_module("torch._dynamo")

    def import_what_was_learnt(self) -> None:
        unread = os.pread(self._lessons, os.fstat(self._lessons).st_size, self._learnt)
        lines = unread.split(b"\n")[:-1]
        self._learnt += sum(len(line) + 1 for line in lines)
        for line in lines:
            name, _, origin = os.fsdecode(line).partition(" ")
            with _importing():
                if name not in sys.modules and _origin(name) == origin:
                    importlib.import_module(name)

    def adapt(self) -> bool:
        """In a run's process, before the program. False if it has to start afresh."""
        self._variables, self._loaded = _variables(_READ_ON_IMPORT), set(sys.modules)
        if "torch" not in sys.modules:
            return True
        from ophunt import private

        return private.revive_cuda_after_fork(same_card=self._card == _variables(_FIXED_BY_CUDA))

    def teach(self) -> None:
        """At the end of a run: tells the server what the program went on to import."""
        if self._variables != _variables(_READ_ON_IMPORT):
            return
        lines = []
        for name in list(sys.modules):
            package = name.partition(".")[0]
            if package in _LAZY and name not in self._loaded:
                lines.append(f"{name} {sys.modules[package].__file__}\n")
        with contextlib.suppress(OSError):  # the program may have closed it
            os.write(self._lessons, os.fsencode("".join(lines)))
