"""`explain LOG -- COMMAND`. The log's figures follow from the program's sizes."""

import json

import pytest
from program import MIB, ophunt
from torch_programs import starts_torch, torch_python, write_program

pytestmark = starts_torch

PROGRAM = """import sys, torch
held, more = (int(mib) * 2**20 for mib in sys.argv[1:])
a = torch.empty(held, dtype=torch.uint8, device="cuda")
b = torch.empty(more, dtype=torch.uint8, device="cuda")
"""
# With 3000 and 3 MiB, for which PyTorch asks the driver for a segment of 20. Of the card's
# 4096 MiB, the context has 500 and another process 586.
LOG = """Traceback (most recent call last):
  File "/elsewhere/train.py", line 4, in <module>
    b = torch.empty(more, dtype=torch.uint8, device="cuda")
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total \
capacity of 4.00 GiB of which 10.00 MiB is free. Process 7 has 586.00 MiB memory in use. Including \
non-PyTorch memory, this process has 3.42 GiB memory in use. Of the allocated memory 2.93 GiB is \
allocated by PyTorch, and 0 bytes is reserved by PyTorch but unallocated.
"""


def beside_the_log(tmp_path, *arguments, form="json"):
    script = write_program(tmp_path, PROGRAM)
    words = ["explain", "-", "--no-remedies", "--format", form, "--", torch_python()]
    return ophunt(*words, script.name, *arguments, input=LOG, cwd=tmp_path, status=0).stdout


def test_the_same_failure_is_reproduced(tmp_path):
    assert json.loads(beside_the_log(tmp_path, 3000, 3))["comparison"] == {
        "fails": True,
        "same_place": True,
        "same_request": True,
        "unaccounted_bytes": 0,
    }


def test_another_failure_is_told_apart(tmp_path):
    said = beside_the_log(tmp_path, 3500, 3, form="table")
    assert "Reproduced" not in said
    assert "place is another" in said and "request is another" in said


def test_a_run_that_fits_leaves_memory_unaccounted_for(tmp_path):
    found = json.loads(beside_the_log(tmp_path, 1000, 20))["comparison"]
    assert not found["fails"]
    assert found["unaccounted_bytes"] == pytest.approx(2000 * MIB, abs=6 * MIB)  # as rounded
