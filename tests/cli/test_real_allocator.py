"""The snapshot reader and our allocator, against PyTorch's own on the virtual GPU."""

import json
import os
import subprocess

import pytest
from program import BUILD, MIB, answer
from torch_programs import starts_torch, torch_python, write_program

pytestmark = starts_torch

SETTINGS = {
    "default": ("", ()),
    "expandable": ("expandable_segments:True", ("--with", "expandable-segments")),
    "max_split": ("max_split_size_mb:64", ("--with", "max-split-size=64MiB")),
}
ROOMY = 64 * 1024
SIZES = ROOMY, 3000, 2600, 2300, 2000  # MiB
CASES = [(seed, name, size) for seed in (1, 2) for name in SETTINGS for size in SIZES]

# Each case is a forked process, so that PyTorch is imported once.
PROGRAM = """
import ctypes, json, os, random, sys, traceback, warnings
import torch

def requests(seed):
    choose, held = random.Random(seed), []
    streams = [torch.cuda.default_stream()] * 3 + [torch.cuda.Stream()]
    for turn in range(1500):
        if len(held) > 40 + turn // 25:
            held.pop(choose.randrange(len(held)))
        if turn == 700:
            torch.cuda.empty_cache()
        with torch.cuda.stream(choose.choice(streams)):
            size = int(2 ** choose.uniform(12, 27.5))
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    return held

def training(_):
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4))).cuda()
    optimizer, kept = torch.optim.Adam(model.parameters()), []
    for _ in range(8):
        output = model(torch.empty(2048, 1024, device="cuda"))
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        kept.append(output.detach() * 2)
    return kept

def run(name, work, seed, settings, size, history):
    os.environ["OPHUNT_VGPU_CAPACITY"] = str(size)
    ctypes.CDLL("libcuda.so.1").oh_vgpu_configure()
    torch.cuda.init()
    torch.cuda.memory._set_allocator_settings(settings)
    torch.cuda.memory._record_memory_history(**history)
    failed = False
    try:
        held = globals()[work](seed)
    except torch.OutOfMemoryError:
        failed = True
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")
    with open(f"{name}.json", "w") as file:
        json.dump({"failed": failed, **torch.cuda.memory_stats()}, file)

warnings.simplefilter("ignore")
torch.optim.Adam([torch.zeros(1)])  # its imports, once
for case in json.loads(sys.argv[1]):
    if os.fork() == 0:
        try:
            run(*case)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.wait()[1] == 0
"""
PYTHON_STACKS = {"stacks": "python"}
TRAININGS = {
    "whole": PYTHON_STACKS,
    "last_events": {**PYTHON_STACKS, "max_entries": 700},
    "allocations": {**PYTHON_STACKS, "context": "alloc"},
    "native": {"stacks": "all"},
}


def name_of(*case):
    return "-".join(map(str, case))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("allocator")
    cases = [
        [name_of(seed, name, size), "requests", seed, SETTINGS[name][0], size * MIB, PYTHON_STACKS]
        for seed, name, size in CASES
    ] + [[name, "training", 0, "", ROOMY * MIB, how] for name, how in TRAININGS.items()]
    library = BUILD / "vgpu"
    environment = {"LD_PRELOAD": library / "libophunt-vgpu.so", "LD_LIBRARY_PATH": library}
    command = [torch_python(), write_program(folder, PROGRAM), json.dumps(cases)]
    environment = {**os.environ, **environment, "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=600)
    return folder


def counters(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def peaks_of(stats):
    return [stats[f"{name}_bytes.all.peak"] for name in ("requested", "allocated", "reserved")]


def peaks(result):
    return [result["peak"][f"{name}_bytes"] for name in ("tensor", "allocated", "reserved")]


def test_the_cases_reach_both_retries_and_failures(folder):
    for setting in SETTINGS:
        stats = [counters(folder, name_of(*case)) for case in CASES if case[1] == setting]
        assert any(one["failed"] for one in stats)
        assert any(one["num_alloc_retries"] and not one["failed"] for one in stats)


@pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(*case))
def test_a_snapshot_gives_pytorchs_own_counters(folder, case):
    stats, result = counters(folder, name_of(*case)), answer(folder / f"{name_of(*case)}.pickle")
    assert peaks(result) == peaks_of(stats)
    assert (result["verdict"] == "oom") == stats["failed"]
    assert result["warnings"] == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(*case))
def test_a_what_if_does_what_pytorch_does(folder, case):
    seed, setting, size = case
    stats, real = counters(folder, name_of(*case)), answer(folder / f"{name_of(*case)}.pickle")
    roomy = folder / f"{name_of(seed, 'default', ROOMY)}.pickle"
    predicted = answer(roomy, "--memory", size * MIB, "--context", 0, *SETTINGS[setting][1])
    assert (predicted["verdict"] == "oom") == stats["failed"]
    if stats["failed"]:
        for figure in "op", "allocated_bytes":
            assert predicted["failure"][figure] == real["failure"][figure]
        # Ties go by address, and the model cannot know which freed addresses a driver uses again.
        slack = 0 if setting == "expandable" else 2 * MIB
        assert (
            abs(predicted["failure"]["reserved_bytes"] - real["failure"]["reserved_bytes"]) <= slack
        )
    else:
        assert peaks(predicted) == peaks_of(stats)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_run_shows_the_line_that_leaks(folder, name):
    result = answer(folder / f"{name}.pickle")
    line = PROGRAM.lstrip().splitlines().index("        kept.append(output.detach() * 2)") + 1
    growth = result["growth"]
    assert (growth["file"], growth["line"]) == ("train.py", line)
    assert growth["bytes_per_iteration"] == 2048 * 1024 * 4
    assert peaks(result) == peaks_of(counters(folder, name))
