"""Enters each Python process of the program. One that never imports PyTorch is left as it is."""

from __future__ import annotations

import atexit
import builtins
import os
import re
import sys
import threading
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn

from ophunt import frames, gates, imports, rewrite
from ophunt.settings import Settings

OLDEST_TORCH = (2, 6)
_session: Any = None  # from the import of PyTorch


def start() -> None:
    # The profiler would report that it finds no CUPTI, which it does not need here.
    os.environ.setdefault("KINETO_LOG_LEVEL", "5")
    setattr(builtins, rewrite.GATES, gates)
    if "OPHUNT_SERVE" not in os.environ:
        _prepare()
    if sys.gettrace() is None:
        sys.settrace(_wait_for_main)


def _prepare() -> None:
    settings = Settings()
    if settings.virtual:
        from ophunt import distributed

        distributed.prepare()
    if settings.shorten:
        rewrite.apply_to_imports()
    imports.when_imported(
        "torch",
        lambda torch: _record(torch, settings),
        on_failure=lambda: settings.write("no-torch", os.fsencode(sys.executable)),
    )


def _refuse(torch: Any, settings: Settings) -> None:
    """Ends the program if this PyTorch will not do."""
    from ophunt import ending
    from ophunt.recording import Ending, Outcome, Recording, Versions

    version = str(getattr(torch, "__version__", ""))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        why = Ending.OLD_TORCH
    elif not torch.version.cuda:
        why = Ending.CPU_ONLY_TORCH
    else:
        return
    recording = Recording(versions=Versions(torch=version), outcome=Outcome(ending=why))
    settings.write(f"{os.getpid()}.pb", recording.encode())
    ending.leave(2)


def _record(torch: Any, settings: Settings) -> None:
    global _session
    _refuse(torch, settings)
    from ophunt import session, virtual

    if settings.virtual:
        virtual.install(settings)
    _session = session.Session(settings)
    _hook_exits()


def _hook_exits() -> None:
    """For the ends of a process that do not pass through its main program's."""
    from ophunt import ending

    report_thread_error = threading.excepthook

    def on_thread_error(details: Any) -> None:
        report_thread_error(details)
        if ending.is_out_of_memory(details.exc_value):
            _session.finish(details.exc_value, 1)
            ending.leave(1)

    def exit_at_once(status: int) -> NoReturn:
        _session.finish(None, status)
        ending.exit_at_once(status)

    threading.excepthook = on_thread_error
    os._exit = exit_at_once
    atexit.register(lambda: _session.finish(getattr(sys, "last_value", None), 0))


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
    """Up to the last: an error of the recorder's own keeps its place."""
    while trace and trace.tb_next and frames.is_ours(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    if trace:
        trace.tb_next = _without_our_frames(trace.tb_next) if trace.tb_next else None
    return trace


def _run_main(code: CodeType, namespace: dict[str, Any]) -> NoReturn:
    """Runs the main program in its own place, to steer its loops and to see how it ends."""
    source = _source_of(code) if frames.IS_USERS[code.co_filename] else None
    if "OPHUNT_SERVE" in os.environ:
        from ophunt import server

        server.serve(source)  # returns in each child
        _prepare()
    if source is not None and Settings().shorten:
        code = rewrite.compile_with_gates(source, code.co_filename)
    try:
        exec(code, namespace)
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else int(request.code is not None)
        if _session and status:
            _session.finish(request.__context__, status)
        raise
    except BaseException as error:
        if _session:
            _session.finish(error, 1)
        error = error.with_traceback(_without_our_frames(error.__traceback__))
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(130 if isinstance(error, KeyboardInterrupt) else 1) from None
    raise SystemExit(0)
