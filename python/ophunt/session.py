"""The recorder in one process: from the import of PyTorch to the file that it leaves."""

from __future__ import annotations

import os
import platform
import sys
import threading
import traceback
from typing import Any, Callable, NoReturn

import torch

from ophunt import dynamo, ending, facts, frames, gates, private, virtual
from ophunt.changes import Changes
from ophunt.frameworks import Frameworks
from ophunt.journal import Journal
from ophunt.loaders import Loaders
from ophunt.meter import Meter
from ophunt.models import OWNED, Models
from ophunt.pace import Pace
from ophunt.recording import Ending, Gpu, Kind, Recording
from ophunt.settings import Settings
from ophunt.shorten import Shortener
from ophunt.watchdog import Watchdog

_LIBRARIES = (
    "torchvision",
    "transformers",
    "accelerate",
    "peft",
    "bitsandbytes",
    "diffusers",
    "lightning",
    "trl",
)


class Session:
    """Hooks into PyTorch as soon as that is imported. The server's runs begin later."""

    def __init__(self) -> None:
        self.at_finish: Callable[[], None] | None = None
        self._recording = recording = Recording()
        self._models = Models(recording)
        self._loaders = Loaders(recording.facts)
        self._frameworks = Frameworks(recording.facts, self._loaders)
        self._pace: Pace | None = None  # from the start of CUDA
        self._shortener: Shortener | None = None
        self._process = 0
        self._finishing = threading.Lock()
        gates.is_compiling = torch.compiler.is_compiling
        private.wrap_module_calls(self._wrap_module_call)
        private.wrap_backward(self._backward)
        private.wrap_optimizer_steps(self._update)
        private.replace(torch.optim.Optimizer, "__init__", self._make_optimizer)
        for method in ("cuda", "to"):
            private.replace(torch.nn.Module, method, self._move_module)
        dynamo.keep_out()

    def begin(self, settings: Settings) -> None:
        self._settings, self._process = settings, os.getpid()
        self._recording.virtual_gpu = settings.virtual
        self._changes = Changes(settings, self._recording, self._models)
        self._watchdog = Watchdog(settings, self.stop)
        os.register_at_fork(after_in_child=self._after_fork)
        private.when_cuda_starts(self._start)

    def _wrap_module_call(self, call: Any) -> Any:
        is_compiling = torch.compiler.is_compiling

        def _call_impl(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or not (pace := self._pace) or (pace.inside and not pace.watchful):
                return call(module, *args, **kwargs)
            return dynamo.shielded(pace.call_module, call, module, args, kwargs)

        return _call_impl

    def _backward(self, run: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._pace:
            return run(*args, **kwargs)
        if not self._pace.inside:
            self._changes.end_autocast()
            self._loaders.note_training()
        return dynamo.shielded(self._pace.backward, run, *args, **kwargs)

    def _update(self, run: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._pace:
            return run(optimizer, *args, **kwargs)
        if not self._pace.updating and self._changes.holds_back(
            optimizer, self._loaders.latest_length
        ):
            return None
        return dynamo.shielded(self._pace.update, run, optimizer, *args, **kwargs)

    def _make_optimizer(self, construct: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        construct(optimizer, *args, **kwargs)
        self._models.optimizers.add(optimizer)

    def _move_module(self, move: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The profiler has been stopped if the data took long to prepare."""
        if not torch.compiler.is_compiling() and self._pace and not self._pace.beats:
            self._pace.journal.profile()
        return move(*args, **kwargs)

    def _after_fork(self) -> None:
        """A child can use the GPU only if its parent had not. Else it is a DataLoader's worker."""
        if not self._pace:
            self._process = os.getpid()
            return
        if self._pace.journal.profiling:
            private.silence_profiler()
        self._pace = self._loaders.shortener = gates.shortener = None

    def _start(self) -> None:
        if problem := _unsupported_allocator():
            self._recording.outcome.problem = problem
            self.stop(Ending.UNSUPPORTED)
        settings, recording, meter = self._settings, self._recording, Meter()
        journal = Journal(recording, meter, self._models, settings.detail)
        self._pace = pace = Pace(recording, meter, self._models, journal)
        pace.after_step.append(self._after_step)
        if settings.changes:
            pace.around_forward = self._changes.around_forward
        if settings.shorten:
            self._shortener = Shortener(pace, self.stop)
            self._loaders.shortener = gates.shortener = self._shortener
            pace.after_step.append(self._frameworks.after_step)
        if settings.limit_bytes:
            self._limit_card()
        settings.write(f"{self._process}.started", b"")
        self._watchdog.follow(pace)

    def _limit_card(self) -> None:
        """Makes a real card stand in for a smaller one. The context grows as libraries load."""
        for gpu in range(torch.cuda.device_count()):
            free, total = torch.cuda.mem_get_info(gpu)
            outside = total - free - torch.cuda.memory_reserved(gpu)
            limit = min(total, max(1, self._settings.limit_bytes - outside))
            torch.cuda.set_per_process_memory_fraction(limit / total, gpu)

    def _after_step(self, updated: bool) -> None:
        outcome, limit = self._recording.outcome, self._settings.step_limit
        if self._settings.limit_bytes and outcome.steps == 1:
            self._limit_card()
        counted = outcome.optimizer_steps if self._models.optimizers else outcome.steps
        if limit and counted >= limit:
            self.stop(Ending.STEP_LIMIT)

    def stop(self, why: Ending) -> NoReturn:
        """Ends the process at once, so that no handler of the program saves anything."""
        stack = frames.outwards(sys._current_frames()[threading.main_thread().ident or 0])
        users = [frame for frame in stack if frames.IS_USERS[frame.f_code.co_filename]]
        self._recording.outcome.not_reached.extend(
            self._recording.position(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
            for frame in users[:1]
        )
        self._recording.outcome.ending = why
        self.finish(None, 0)
        ending.leave(0)

    def finish(self, error: BaseException | None, status: int) -> None:
        """Writes the recording, once."""
        if os.getpid() != self._process or not self._finishing.acquire(blocking=False):
            return
        recording, outcome = self._recording, self._recording.outcome
        try:
            if pace := self._pace:
                self._pace = self._loaders.shortener = gates.shortener = None
                self._watchdog.cancel()
                self._close(pace, whole=not (error or status or outcome.ending))
            cut = self._shortener.ending if self._shortener and self._shortener.has_cut else None
            starved = bool(pace and pace.is_starved)
            ending.judge(recording, error, status, cut, starved)
            self._describe()
        except Exception:
            traceback.print_exc()
            ending.note_own_failure(recording)
        self._settings.write(f"{self._process}.pb", recording.encode())
        if self.at_finish:
            self.at_finish()

    def _close(self, pace: Pace, whole: bool) -> None:
        recording, journal = self._recording, pace.journal
        pace.after_step.clear()
        if whole:
            pace.end_whole_step()
        pace.note_needless_graphs(sure=False)
        if not whole and (recording.failures or journal.transcript.failure_counters):
            for module in facts.instances_of(torch.nn.Module):  # it may never have been called
                self._models.number(module)
        if journal.detail:
            journal.label(self._models.labels(OWNED))
        self._models.weigh(recording.facts)
        journal.end_lap(last=True)
        pace.judge_all()
        recording.gpus = [self._describe_gpu(counters) for counters in pace.meter.counters()]
        self._find_workspaces(journal)
        if self._shortener:
            self._shortener.finish()
        self._changes.warn_of_unused()

    def _find_workspaces(self, journal: Journal) -> None:
        """cuBLAS's are never freed, and so look like tensors until they are asked for."""
        private.free_library_workspaces()
        snapshot = private.snapshot()
        for entry in (entry for trace in snapshot["device_traces"] for entry in trace):
            if entry["action"] == "free_requested" and entry["addr"] in journal.transcript.live:
                self._recording.blocks.kinds[journal.transcript.live[entry["addr"]]] = (
                    Kind.WORKSPACE
                )
        settings = snapshot["allocator_settings"]
        self._recording.allocator_settings = settings["PYTORCH_CUDA_ALLOC_CONF"]
        self._recording.facts.expandable_segments = settings["expandable_segments"]

    def _describe_gpu(self, counters: Any) -> Gpu:
        properties = torch.cuda.get_device_properties(counters.gpu)
        if self._settings.virtual:
            used = virtual.used_bytes(counters.gpu)
        else:
            free, total = torch.cuda.mem_get_info(counters.gpu)
            used = total - free
        fraction = torch.cuda.get_per_process_memory_fraction(counters.gpu)
        return Gpu(
            name=properties.name,
            compute_capability=10 * properties.major + properties.minor,
            total_bytes=properties.total_memory,
            counters=counters,
            outside_bytes=max(0, used - counters.reserved_bytes),
            limit_bytes=int(fraction * properties.total_memory) if fraction < 1 else 0,
        )

    def _describe(self) -> None:
        recording, versions = self._recording, self._recording.versions
        versions.python, versions.torch = platform.python_version(), str(torch.__version__)
        versions.cuda = torch.version.cuda
        if recording.gpus:
            versions.cudnn = private.cudnn_version()
        loaded = [name for name in _LIBRARIES if name in sys.modules]
        versions.libraries = [
            f"{name} {getattr(sys.modules[name], '__version__', '')}" for name in loaded
        ]
        if self._settings.virtual:
            virtual.describe(recording)
        elif torch.distributed.is_available() and torch.distributed.is_initialized():
            recording.rank = torch.distributed.get_rank()
            recording.world_size = torch.distributed.get_world_size()


def _unsupported_allocator() -> str:
    if torch.cuda.get_allocator_backend() != "native":
        return (
            "The program uses an allocator that keeps no history. "
            "Take `backend` out of PYTORCH_CUDA_ALLOC_CONF."
        )
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") != "0":
        return "PYTORCH_NO_CUDA_MEMORY_CACHING turns off the allocator that ophunt reads. Unset it."
    return ""
