"""Values and host tensors on the virtual GPU. The cases are in tests/virtual."""

import functools
import json
import os
import re
import subprocess

import pytest
from program import BUILD, ROOT
from torch_programs import starts_torch, torch_python

pytestmark = starts_torch
FOLDER = ROOT / "tests/virtual"
CASES = [
    (file.name, name)
    for file in sorted(FOLDER.glob("*_cases.py"))
    for name in re.findall(r"^def (case_\w+)", file.read_text(), re.MULTILINE)
]


def on_virtual_gpu(*arguments):
    """Without the recorder."""
    library = BUILD / "vgpu"
    environment = {
        "LD_PRELOAD": str(library / "libophunt-vgpu.so"),
        "LD_LIBRARY_PATH": str(library),
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [torch_python(), "-B", *arguments],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@functools.lru_cache(maxsize=None)
def failures_in(file):
    return on_virtual_gpu(FOLDER / "run_cases.py", FOLDER / file)


@pytest.mark.parametrize(("file", "name"), CASES)
def test_case(file, name):
    failure = failures_in(file)[name]
    assert failure is None, failure


def test_the_same_blocks_are_allocated_and_freed_in_the_same_order():
    runs = on_virtual_gpu(FOLDER / "allocations.py")
    assert len(runs["bare"]) > 2000
    assert runs["with values"] == runs["bare"]
