#!/usr/bin/env python3
"""Writes vgpu/missing.txt: the calls that NVIDIA's headers declare and vgpu/ does not define.

Give it the interpreters that scripts/install-torch printed; their wheels hold the headers. Run it
after providing a call, and for a new release of PyTorch.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADERS = "cuda cuda_runtime_api cublas_v2 cublasLt cudnn cufftXt cusolverDn cusparse nccl"
INCLUDES = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
# These libraries are really loaded, and their calls work unless they need a device or our handles.
PARTLY_REAL = re.compile("cudnn|cusparse|nccl(GetVersion|GetErrorString)")
OUR_HANDLES = re.compile(r"(Handle|Dropout\w+|RNN\w*Descriptor|(Sp|Dn)(Mat|Vec|SV|SM)Descr)_t")


def packages_of(python: Path) -> Path:
    return next(python.parent.parent.glob("lib/python*/site-packages"))


def symbols(which: str, *libraries: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "-D", "--format=just-symbols", which, *libraries])
    return {line.split("@")[0] for line in listing.decode().split()}


def include_options(python: Path) -> list[str]:
    """The wheels lack the folder crt/, which Triton has, and nv/target."""
    packages = packages_of(python)
    folders = [*packages.glob("nvidia/*/include"), packages / "triton/backends/nvidia/include"]
    return [f"-I{folder}" for folder in [*folders, ROOT / "tests/data/include"]]


def prototypes(source: str, options: list[str]) -> dict[str, list[str]]:
    """The parameter types of each function with external linkage, as GCC sees them."""
    with tempfile.NamedTemporaryFile("r") as listing:
        command = ["gcc", "-w", "-fsyntax-only", "-aux-info", listing.name, *options, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        found = re.findall(r"\*/ extern [^(]*?(\w+) \((.*?)\);", listing.read())
    return {
        name: re.sub(r"\(\*\w*\) \(.*?\)", "*", parameters).split(", ")
        for name, parameters in found
        if re.match("(__)?cu(?!serid)|nccl", name)
    }


def our_prototypes() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for file in sorted(ROOT.glob("vgpu/*/*.c")):
        found |= prototypes(file.read_text(), ["-D_GNU_SOURCE", f"-I{ROOT}"])
    return found


def calls_of(python: Path) -> set[str]:
    # Some of NCCL's calls are declared only for C++.
    nccl = symbols("--defined-only", packages_of(python) / "nvidia/nccl/lib/libnccl.so.2")
    calls: dict[str, list[str]] = {name: [] for name in nccl if name.startswith("nccl")}
    calls |= prototypes(INCLUDES, include_options(python))
    return {
        name
        for name, parameters in calls.items()
        if not PARTLY_REAL.match(name) or OUR_HANDLES.search(" ".join(parameters))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", type=Path, nargs="+")
    declared = {name for python in parser.parse_args().pythons for name in calls_of(python)}
    # The driver keeps each call's first version, which its header hides, and cuDNN looks some up.
    declared |= {re.sub(r"_v\d$", "", name) for name in declared if re.match("cu[A-Z]", name)}
    names = " ".join(sorted(declared - our_prototypes().keys()))
    title = "# Calls that fail by name. scripts/vgpu_api.py writes this file."
    (ROOT / "vgpu/missing.txt").write_text(f"{title}\n{textwrap.fill(names, 100)}\n")


if __name__ == "__main__":
    main()
