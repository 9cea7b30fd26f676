"""Runs PyTorch programs under ophunt. Mark each test that does with `starts_torch`."""

import functools
import json
import os
import subprocess
import textwrap

import pytest
from program import ROOT, ophunt, write

# `-m torch` selects these tests, and the sanitized run leaves them out.
starts_torch = pytest.mark.torch
slow = pytest.mark.skipif(not os.environ.get("OPHUNT_SLOW"), reason="slow; OPHUNT_SLOW=1 runs it")
OTHER_RELEASE = "OPHUNT_TORCH" in os.environ
as_measured = pytest.mark.skipif(OTHER_RELEASE, reason="figures of PyTorch 2.11")


@functools.lru_cache(maxsize=None)
def torch_python():
    """The interpreter that has PyTorch; OPHUNT_TORCH selects a version, or `newest`."""
    command = [ROOT / "scripts/install-torch", *os.environ.get("OPHUNT_TORCH", "").split()]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def path_with_torch():
    """A PATH on which `python` and `python3` have PyTorch."""
    return f"{os.path.dirname(torch_python())}:{os.environ['PATH']}"


def write_program(folder, source, name="train.py"):
    """Line 1 of the file is the first line of `source` that is not empty."""
    return write(folder, name, textwrap.dedent(source).lstrip("\n"))


def _words(script, options, arguments):
    return [*options, "--", torch_python(), script.name, *arguments]


def run_program(script, *options, arguments=(), **settings):
    """`ophunt OPTIONS -- python SCRIPT ARGUMENTS` in its folder. `fit` can lead OPTIONS."""
    return ophunt(*_words(script, options, arguments), **{"cwd": script.parent, **settings})


def program_answer(script, *options, arguments=(), **settings):
    """The same as JSON. Remedies cost runs, so give --no-remedies unless they are the subject."""
    done = run_program(script, *options, "--format", "json", arguments=arguments, **settings)
    return json.loads(done.stdout)
