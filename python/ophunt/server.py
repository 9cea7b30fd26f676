"""Imports the program's libraries once, and forks a process for each run that the launcher asks for.

A request is a line of JSON: {"id", "argv", "env", "root", "cwd", "output"}, or {"id", "cancel"}.
The answer is {"id", "status"}: the exit status, or minus the signal.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import gc
import importlib
import importlib.util
import json
import os
import select
import signal
import socket
import sys
from typing import Any, Iterator

from ophunt import frames

Request = dict[str, Any]
# Their modules are loaded on first use, and importing one does nothing else.
_LAZY = ("torch._dynamo", "torch.distributed.", "transformers.", "diffusers.", "torchvision", "peft")
_at_exit_of_run: list[Any] = []


def _leading_imports(source: bytes | str) -> Iterator[ast.stmt]:
    """Up to the first statement that could set a variable that a library reads."""
    for statement in ast.parse(source).body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            yield statement
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return


def _is_library(name: str) -> bool:
    spec = importlib.util.find_spec(name.partition(".")[0])
    return bool(spec and spec.origin and not (spec.has_location and frames.IS_USERS[spec.origin]))


def _import_libraries(source: bytes | str) -> None:
    for statement in _leading_imports(source):
        if isinstance(statement, ast.ImportFrom):
            names = [statement.module] if statement.module and not statement.level else []
        else:
            names = [alias.name for alias in getattr(statement, "names", [])]
        if not names or not all(map(_is_library, names)):
            return
        exec(compile(ast.Module([statement], []), "<imports>", "exec"), {})


def _own_command() -> list[str]:
    with open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]


def _enter(request: Request, interpreter_words: list[str]) -> None:
    """Makes this child the process that was asked for."""
    os.setsid()
    if path := request.get("output"):
        output = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
    folder = request.get("cwd") or os.getcwd()
    if request.get("root"):
        os.chroot(request["root"])
    os.chdir(folder)
    for name, value in request.get("env", {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    words = request["argv"]
    if words[: len(interpreter_words)] != interpreter_words:
        os.execvp(words[0], words)
    sys.argv[1:] = words[len(interpreter_words) :]


class _Server:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._unread = b""
        self._runs: dict[int, tuple[Any, int]] = {}  # by a pipe from it: its id and its process
        self._modules: dict[int, bytes] = {}  # names, as far as that pipe has brought them

    def _requests(self) -> list[Request]:
        received = self._channel.recv(1 << 16)
        if not received:
            for _, process in self._runs.values():
                _kill(process)
            os._exit(0)
        *lines, self._unread = (self._unread + received).split(b"\n")
        return [json.loads(line) for line in lines if line]

    def _fork(self, request: Request) -> bool:
        """True in the child."""
        reader, writer = os.pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        gc.freeze()
        if process := os.fork():
            os.close(writer)
            self._runs[reader], self._modules[reader] = (request["id"], process), b""
            return False
        self._channel.close()
        for pipe in (reader, *self._runs):
            os.close(pipe)
        _name_modules_at_exit(writer)
        return True

    def _reap(self) -> None:
        for pipe, (identity, process) in list(self._runs.items()):
            ended, status = os.waitpid(process, os.WNOHANG)
            if ended:
                _kill(process)  # what is left of its group
                answer = {"id": identity, "status": os.waitstatus_to_exitcode(status)}
                self._channel.sendall(json.dumps(answer).encode() + b"\n")
                del self._runs[pipe]
                os.close(pipe)

    def next_run(self) -> Request:
        """Returns in a new child."""
        while True:
            ready = select.select([self._channel], [], [], 0.01 if self._runs else None)[0]
            for request in self._requests() if ready else []:
                if request.get("cancel"):
                    for identity, process in self._runs.values():
                        if identity == request["id"]:
                            _kill(process)
                elif self._fork(request):
                    return request
            self._reap()


def _kill(process: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)
