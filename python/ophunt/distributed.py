"""Several GPUs from one process: the program runs as rank 0, and its peers are imagined.

NCCL is the virtual GPU's. What is left is to start no other rank, and to wait for none.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlparse

from ophunt.imports import when_imported

# As in vgpu/vgpu.h.
_RANKS, _DEVICES = "OPHUNT_VGPU_RANKS", "OPHUNT_VGPU_DEVICES"
_MOST_DEVICES = 64
_ASSUMPTION = 0
# How many ranks the command's own launcher asked for. The rank that it starts inherits this.
_LAUNCHED = "OPHUNT_LAUNCHED_RANKS"
_MAPS_OVER_ALL_DEVICES = ("auto", "balanced", "balanced_low_0", "sequential")

_largest_world = 1


def ranks() -> int:
    """The size of the largest process group that the program made; 1 without any."""
    return _largest_world


def prepare() -> None:
    """With --gpus N, gives the program what torchrun would. Call it before the program starts."""
    if _asked_ranks() > 1:
        os.environ.update(_rank_variables(_asked_ranks(), _asked_ranks()))


def install() -> None:
    """Call it once torch is imported."""
    when_imported("torch.distributed.rendezvous", _meet_nobody)
    when_imported("torch.distributed.distributed_c10d", _make_groups_alone)
    when_imported("torch.distributed.launcher.api", _launch_one_rank)
    when_imported("torch.multiprocessing.spawn", _spawn_one_rank)
    when_imported("accelerate.commands", _show_accelerate_its_devices)
    when_imported("transformers.modeling_utils", _notice_device_maps)


def _module(name: str) -> Any:
    return sys.modules[name]


def _asked_ranks() -> int:
    """0 without --gpus."""
    return int(os.environ.get(_RANKS) or 0)


def _note(kind: int, text: str) -> None:
    ctypes.CDLL("libcuda.so.1").oh_vgpu_add_note(kind, text.encode())


def _provide_devices(count: int) -> None:
    """For the processes that this one starts, and for itself while it has not started CUDA."""
    present = int(os.environ.get(_DEVICES) or 1)
    os.environ[_DEVICES] = str(min(max(count, present), _MOST_DEVICES))
    ctypes.CDLL("libcuda.so.1").oh_vgpu_configure()


def _rank_variables(world: int, on_this_host: int) -> dict[str, str]:
    return {
        "RANK": "0",
        "LOCAL_RANK": "0",
        "GROUP_RANK": "0",
        "WORLD_SIZE": str(world),
        "LOCAL_WORLD_SIZE": str(on_this_host),
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": "29500",
    }


def _meet_nobody(rendezvous: Any) -> None:
    for scheme in "env", "tcp", "file":
        rendezvous._rendezvous_handlers[scheme] = _store_of_our_own


def _store_of_our_own(url: str, **_: Any) -> Iterator[tuple[Any, int, int]]:
    query = parse_qs(urlparse(url).query)

    def number(name: str) -> int:
        given = query[name][0] if name in query else os.environ.get(name.upper())
        if not given:
            raise ValueError(
                f"torch.distributed needs {name.upper()}: give ophunt --gpus N, or use torchrun"
            )
        return int(given)

    rank, world = number("rank"), number("world_size")
    if rank:
        print(f"ophunt: rank {rank} ends here; rank 0 stands for all", file=sys.stderr, flush=True)
        os._exit(0)
    yield _module("torch.distributed").HashStore(), rank, world


def _without_gloo(backend: str) -> str:
    """Gloo would wait for its peers. On the host, PyTorch's own stand-in takes its place."""
    if "gloo" not in backend and backend != "undefined":
        return backend
    import torch.testing._internal.distributed.fake_pg  # noqa: F401 - registers the backend

    return "cpu:fake,cuda:nccl"


def _make_groups_alone(c10d: Any) -> None:
    make_group = c10d._new_process_group_helper

    def make_group_alone(
        size: int, rank: int, members: Any, backend: Any, *rest: Any, **options: Any
    ) -> Any:
        if size > 1:
            _count_world(size)
            backend = c10d.Backend(_without_gloo(str(backend)))
        group, store = make_group(size, rank, members, backend, *rest, **options)
        if isinstance(group, c10d.ProcessGroup):
            # A group that is bound to a device is split by asking all its ranks.
            group.bound_device_id = None
        return group, store

    c10d._new_process_group_helper = make_group_alone
    c10d.monitored_barrier = _module("torch.distributed").monitored_barrier = _pass_barrier


def _pass_barrier(*_: Any, **__: Any) -> None:
    """monitored_barrier insists on Gloo."""


def _count_world(size: int) -> None:
    global _largest_world
    if size <= _largest_world:
        return
    _largest_world = size
    _note(_ASSUMPTION, f"This is rank 0 of {size}; the others are taken to need the same.")
    launched = int(os.environ.get(_LAUNCHED) or size)
    if launched != size:
        _note(_ASSUMPTION, f"--gpus {size} replaces the command's own {launched} processes.")


def _launch_one_rank(launcher: Any) -> None:
    launcher.launch_agent = _become_rank_zero


def _become_rank_zero(config: Any, entry: Any, arguments: list[Any], **_: Any) -> dict[int, Any]:
    """Takes the place of torchrun's agent, which accelerate launch also uses."""
    on_this_host = config.nproc_per_node
    world = on_this_host * config.max_nodes
    os.environ[_LAUNCHED] = str(world)
    if _asked_ranks():
        world = on_this_host = _asked_ranks()
    _provide_devices(on_this_host)
    os.environ.update(_rank_variables(world, on_this_host))
    os.environ.update(TORCHELASTIC_RUN_ID=config.run_id or "none", TORCHELASTIC_RESTART_COUNT="0")
    if callable(entry):
        return {0: entry(*arguments)}
    words = [str(word).replace("${local_rank}", "0") for word in (entry, *arguments)]
    sys.stdout.flush()
    sys.stderr.flush()
    os.execvp(words[0], words)


def _spawn_one_rank(spawn: Any) -> None:
    start_processes = spawn.start_processes

    @functools.wraps(start_processes)
    def start_first(fn: Any, args: Any = (), nprocs: int = 1, *rest: Any, **options: Any) -> Any:
        _provide_devices(nprocs)
        return start_processes(_FirstOf(fn, nprocs), args, min(nprocs, 1), *rest, **options)

    spawn.start_processes = _module("torch.multiprocessing").start_processes = start_first


class _FirstOf:
    """A spawned function. It is the child that records, so the child makes the note."""

    def __init__(self, function: Any, processes: int) -> None:
        self.function, self.processes = function, processes

    def __call__(self, *arguments: Any) -> Any:
        if self.processes > 1:
            _note(
                _ASSUMPTION,
                f"Only the first of {self.processes} spawned processes ran; "
                "each is taken to have a GPU of its own.",
            )
        return self.function(*arguments)


def _show_accelerate_its_devices(_: Any) -> None:
    """It starts one process, whatever --num_processes says, unless it sees several GPUs."""
    given = re.search(r"--num[-_]processes[ =](\d+)", " ".join(sys.argv))
    if given:
        _provide_devices(int(given[1]))


def _notice_device_maps(modeling: Any) -> None:
    """A model that is spread over the devices makes this the only process after all."""
    load = modeling.PreTrainedModel.from_pretrained.__func__

    @functools.wraps(load)
    def load_model(cls: Any, *arguments: Any, **options: Any) -> Any:
        is_one_process = _asked_ranks() > 1 and ranks() == 1 and _LAUNCHED not in os.environ
        if is_one_process and options.get("device_map") in _MAPS_OVER_ALL_DEVICES:
            for name in _rank_variables(1, 1):
                os.environ.pop(name, None)
        return load(cls, *arguments, **options)

    modeling.PreTrainedModel.from_pretrained = classmethod(load_model)
