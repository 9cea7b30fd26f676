"""Runs the built program, and finds the reference material."""

import csv
import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("OPHUNT_BUILD_DIR", "build")
DATA = ROOT / "tests/data"
REFERENCE = ROOT / "tests/reference"
# Other people's nets and records, which cannot be distributed with the project.
EXTERNAL = ROOT / os.environ.get("OPHUNT_REFERENCE_DIR", "../shared")
MIB, GIB = 2**20, 2**30
SANITIZED = "OPHUNT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()

needs_external = pytest.mark.skipif(
    not EXTERNAL.is_dir(), reason="needs files that are not distributed; set OPHUNT_REFERENCE_DIR"
)
needs_standin = pytest.mark.skipif(
    not (BUILD / "ophunt-standin").exists(), reason="built without CUDA, so there is no stand-in"
)
# The leak checker misreads the thread-local blocks of libraries that are loaded late, and crashes.
ASAN_OPTIONS = "exitcode=99:intercept_tls_get_addr=0:quarantine_size_mb=32"
unsanitized = pytest.mark.skipif(SANITIZED, reason="too slow or too large under the sanitizers")


def ophunt(*arguments, status=(0, 1), standin=None, limits=None, program=None, **options):
    """`standin` selects the stand-in's executable, with these OPHUNT_STANDIN_ settings."""
    environment = {f"OPHUNT_STANDIN_{key}": str(value) for key, value in (standin or {}).items()}
    # A sanitizer's finding must not look like one of the program's own exit statuses.
    environment.update(ASAN_OPTIONS=ASAN_OPTIONS, UBSAN_OPTIONS="exitcode=99")

    def apply_limits():
        for name, value in (limits or {}).items():
            resource.setrlimit(name, (value, value))

    done = subprocess.run(
        [program or BUILD / ("ophunt" if standin is None else "ophunt-standin")]
        + [str(argument) for argument in arguments],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        encoding="utf-8",
        env={**os.environ, **environment},
        preexec_fn=apply_limits,
        timeout=600,
    )
    assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
    assert "stand-in:" not in done.stderr, done.stderr
    return done


def answer(*arguments, **options):
    return json.loads(ophunt(*arguments, "--format", "json", **options).stdout)


def peak(figure, *arguments, **options):
    return answer(*arguments, "--no-remedies", **options)["peak"][figure]


def refusal(*arguments, **options):
    """The one message of a run that ends as bad input."""
    done = ophunt(*arguments, status=2, **options)
    assert done.stdout == ""
    (message,) = (line for line in done.stderr.splitlines() if "ophunt: using" not in line)
    return message


def reference(path):
    """A file or folder of reference data, wherever it is. Skips the test if it is not at hand."""
    if (REFERENCE / path).exists():
        return REFERENCE / path
    if not EXTERNAL.is_dir():
        pytest.skip(needs_external.kwargs["reason"])
    return EXTERNAL / path


def table(path):
    """The rows of a TSV file, of which there must be some."""
    lines = (REFERENCE / path).read_text().splitlines()
    rows = list(csv.DictReader((line for line in lines if line[:1] != "#"), delimiter="\t"))
    assert rows, path
    return rows


def each_row(path, naming_columns=1):
    """Runs a test for each `row` of a table in tests/reference."""
    rows = table(path)
    names = ["-".join(list(row.values())[:naming_columns]) for row in rows]
    return pytest.mark.parametrize("row", rows, ids=names)


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
