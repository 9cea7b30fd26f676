"""Enters each Python process of the program. One that never imports PyTorch is left as it is."""

from __future__ import annotations

import atexit
import gc
import os
import re
import sys
import threading
from types import CodeType, FrameType, TracebackType
from typing import Any, Callable, NoReturn

from ophunt import frames, imports, replaced_libraries, rewrite
from ophunt.settings import Settings

OLDEST_TORCH = (2, 6)
# It starts CUDA only to read the card's properties, and is killed when the program ends.
_COMPILE_WORKER = "/torch/_inductor/compile_worker/__main__.py"


class _Process:
    """This process's part in the run."""

    def __init__(self) -> None:
        self.settings: Settings | None = None  # the server has none
        self.session: Any = None  # from the import of PyTorch
        self.at_finish: Callable[[], None] | None = None
        self.needs_tidying = True  # else the interpreter's slow shutdown is left out
        self.status = 0
        self._torch: Any = None

    def begin(self) -> None:
        self.settings = settings = Settings()
        if settings.virtual:
            from ophunt import distributed

            distributed.prepare()
        if settings.shorten:
            rewrite.apply_to_imports()
        if self.session:
            from ophunt import virtual

            virtual.reconfigure(settings)
        if self._torch:
            self._record(settings)

    def miss_torch(self) -> None:
        if self.settings:
            self.settings.write("no-torch", os.fsencode(sys.executable))

    def meet_torch(self, torch: Any) -> None:
        self._torch = torch
        if not _flaw_of(torch):
            try:
                from ophunt import session, virtual

                if (settings := Settings()).virtual:
                    virtual.install(settings)
                self.session = session.Session()
            except Exception:
                sys.excepthook(*sys.exc_info())
        if self.settings:
            self._record(self.settings)

    def _record(self, settings: Settings) -> None:
        from ophunt import ending
        from ophunt.recording import Ending, Recording, Versions

        if not self.session:
            refusal = Recording(versions=Versions(torch=str(self._torch.__version__)))
            if flaw := _flaw_of(self._torch):
                refusal.outcome.ending = Ending[flaw]
            else:
                ending.note_own_failure(refusal)
            settings.write(f"{os.getpid()}.pb", refusal.encode())
            ending.leave(2)
        self.session.at_finish = self.at_finish
        self.session.begin(settings)
        report_thread_error = threading.excepthook

        def on_thread_error(details: Any) -> None:
            report_thread_error(details)
            if ending.is_out_of_memory(details.exc_value):
                self.fail(details.exc_value, 1)
                ending.leave(1)

        def exit_at_once(status: int) -> NoReturn:
            self.session.finish(None, status)
            ending.exit_at_once(status)

        def at_exit() -> None:
            self.session.finish(getattr(sys, "last_value", None), 0)
            if not self.needs_tidying:
                ending.leave(self.status)
            gc.unfreeze()  # what the server froze

        threading.excepthook = on_thread_error
        os._exit = exit_at_once
        atexit.register(at_exit)

    def fail(self, error: BaseException | None, status: int) -> None:
        self.status = status
        if self.session:
            self.session.finish(error, status)


_process = _Process()


def _flaw_of(torch: Any) -> str:
    """The name of an ending, or nothing."""
    if not hasattr(torch, "__version__"):
        raise ImportError(f"{torch.__file__} hides PyTorch: give it another name")
    if tuple(map(int, re.findall(r"\d+", str(torch.__version__))[:2])) < OLDEST_TORCH:
        return "OLD_TORCH"
    return "" if torch.version.cuda else "CPU_ONLY_TORCH"


def start() -> None:
    # The profiler would warn that it has no CUPTI, and of host memory that is older than it.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    if Settings().virtual:
        replaced_libraries.install()
    if sys.argv[0].endswith(_COMPILE_WORKER):
        return
    if "OPHUNT_SERVE" not in os.environ:
        _process.begin()
    imports.when_imported("torch", _process.meet_torch, on_failure=_process.miss_torch)
    if sys.gettrace() is None:
        sys.settrace(_wait_for_main)


def _wait_for_main(frame: FrameType, event: str, argument: object) -> None:
    """A trace function: the only way in before the main program's first line."""
    if frame.f_code.co_name == "<module>" and frame.f_globals is vars(sys.modules["__main__"]):
        sys.settrace(None)
        if sys.flags.inspect or sys.argv[:1] in (["-"], [""]) and sys.stdin.isatty():
            return
        sys.call_tracing(_run_main, (frame.f_code, frame.f_globals))


def _source_of(code: CodeType) -> bytes | str | None:
    if code.co_filename.endswith(".py") and os.path.isfile(code.co_filename):
        with open(code.co_filename, "rb") as file:
            return file.read()
    words = getattr(sys, "orig_argv", [])
    return words[-len(sys.argv)] if sys.argv[:1] == ["-c"] and "-c" in words else None


def _without_our_frames(trace: TracebackType | None) -> TracebackType | None:
    while trace and frames.is_ours(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    entry = trace
    while entry and entry.tb_next:
        if frames.is_ours(entry.tb_next.tb_frame.f_code.co_filename):
            entry.tb_next = entry.tb_next.tb_next
        else:
            entry = entry.tb_next
    return trace


def _run_main(code: CodeType, namespace: dict[str, Any]) -> NoReturn:
    """Runs the main program in its own place, to steer its loops and to see how it ends."""
    source = _source_of(code) if frames.IS_USERS[code.co_filename] else None
    if "OPHUNT_SERVE" in os.environ:
        from ophunt import server

        preloader, writes_vanish = server.serve(source)
        _process.at_finish, _process.needs_tidying = preloader.teach, not writes_vanish
        _process.begin()
    if source is not None and Settings().shorten:
        code = rewrite.compile_with_gates(source, code.co_filename)
    try:
        exec(code, namespace)
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else int(request.code is not None)
        if status:
            _process.fail(request.__context__, status)
        raise
    except BaseException as error:
        _process.fail(error, 130 if isinstance(error, KeyboardInterrupt) else 1)
        if isinstance(error, RuntimeError):  # PyTorch's. Another kind could be the recorder's own
            error = error.with_traceback(_without_our_frames(error.__traceback__))
        elif error.__traceback__:
            error = error.with_traceback(error.__traceback__.tb_next)
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(_process.status) from None
    raise SystemExit(0)
