"""Imports the program's libraries once, and forks a process for each run of it.

A request is a line of JSON: {"id", "argv", "env", "root", "cwd", "output"}, or {"id", "cancel"}.
The answer is {"id", "status"}: the exit status, or minus the signal.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import socket
import sys
from typing import Any

from ophunt.preload import Preloader

Request = dict[str, Any]
_POLL = 0.01  # seconds


def _interpreter_words() -> list[str]:
    """Of this process's command, all but the program's arguments."""
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    return words[: len(words) - len(sys.argv) + 1]


def _take_on(request: Request) -> None:
    """Gives this child the files and the environment that were asked for."""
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


def _kill(process: int) -> None:
    """With its group, which it may not have made yet."""
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError):
            kill(process, signal.SIGKILL)


class _Server:
    def __init__(self, channel: socket.socket, preloader: Preloader) -> None:
        self._channel = channel
        self._preloader = preloader
        self._unread = b""
        self._runs: dict[int, int] = {}  # processes, by the request's id

    def _requests(self) -> list[Request]:
        if not select.select([self._channel], [], [], _POLL if self._runs else None)[0]:
            return []
        if not (received := self._channel.recv(1 << 16)):
            for process in self._runs.values():
                _kill(process)
            os._exit(0)
        *lines, self._unread = (self._unread + received).split(b"\n")
        return [json.loads(line) for line in lines if line]

    def _reap(self) -> None:
        for identity, process in list(self._runs.items()):
            if os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                _kill(process)  # what is left of its group, while its number is still taken
                status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
                answer = json.dumps({"id": identity, "status": status})
                self._channel.sendall(f"{answer}\n".encode())
                del self._runs[identity]

    def next_run(self) -> Request:
        """Returns in a new child."""
        while True:
            for request in self._requests():
                if request.get("cancel"):
                    if request["id"] in self._runs:
                        _kill(self._runs[request["id"]])
                    continue
                self._preloader.import_what_was_learnt()
                sys.stdout.flush()
                sys.stderr.flush()
                gc.freeze()
                if not (process := os.fork()):
                    self._channel.close()
                    return request
                self._runs[request["id"]] = process
            self._reap()


def serve(source: bytes | str | None) -> tuple[Preloader, bool]:
    """Returns in each child; also whether its writes vanish. `source` is the main program's."""
    channel = socket.socket(fileno=int(os.environ.pop("OPHUNT_SERVE")))
    channel.set_inheritable(False)
    interpreter, preloader = _interpreter_words(), Preloader()
    preloader.import_leading(source or "")
    request = _Server(channel, preloader).next_run()
    _take_on(request)
    words = request["argv"]
    # The first word differs where a shim, as pyenv's, starts the interpreter.
    if words[1 : len(interpreter)] != interpreter[1:] or not preloader.adapt():
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that
            signal.signal(number, signal.SIG_DFL)
        os.execvp(words[0], words)
    sys.argv[1:] = words[len(interpreter) :]
    return preloader, bool(request.get("root"))
