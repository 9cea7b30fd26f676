"""The virtual GPU's own declarations, against NVIDIA's headers and against what PyTorch imports.

PyTorch's wheels bring the headers of their CUDA, so this needs no toolkit.
"""

import re
import subprocess
from pathlib import Path

import pytest
from program import BUILD, ROOT
from torch_programs import starts_torch, torch_python
from vgpu_api import (
    INCLUDES,
    PARTLY_REAL,
    include_options,
    our_prototypes,
    packages_of,
    prototypes,
    symbols,
)

pytestmark = starts_torch

SCALAR_BYTES = {"char": 1, "int": 4, "unsigned int": 4, "float": 4, "double": 8, "dimensions": 12}
SCALAR_BYTES |= {"size_t": 8, "int64_t": 8, "uint64_t": 8, "unique_id": 128}
# A pointer to a count, a status or a handle is an output on the host, unless it is const.
HOST_OUTPUT = re.compile(r"(int|size_t|int64_t|(cu|CU|nccl)(?!.*(Complex|Config|config))\w+) \*$")
WRITES_ONLY_ON_THE_DEVICE = re.compile(r"cusparse(X\w+|CreateIdentityPermutation)$")
TAKES_INPUTS_BY_POINTER = {
    "cuModuleLoadDataEx",
    "cuLibraryLoadData",
    "cudaLibraryLoadData",
    "ncclCommInitRankScalable",
}


@pytest.fixture(scope="module")
def options():
    return include_options(Path(torch_python()))


@pytest.fixture(scope="module")
def pairs(options):
    """Each call's parameters: ours, without their names, and NVIDIA's."""
    theirs = prototypes(INCLUDES, options)
    found = {
        name: ([type_of(each) for each in ours if each != "void"], theirs[name])
        for name, ours in our_prototypes().items()
        if name in theirs
    }
    assert len(found) > 500
    return found


def type_of(parameter):
    plain = parameter.replace("long int", "int64_t").replace("long unsigned int", "size_t")
    return plain if plain in SCALAR_BYTES else re.sub(r" ?\w+$", "", plain)


def check(options, conditions):
    """Compiles each condition as a static assertion, under NVIDIA's headers."""
    source = "#include <stddef.h>\n" + INCLUDES
    source += "".join(f'_Static_assert({test}, "{about}");\n' for test, about in conditions)
    command = ["gcc", "-w", "-fsyntax-only", *options, "-xc", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert re.findall("error: (.*)", done.stderr) == []


def rows_of(file, macro):
    rows = re.findall(rf"^{macro}\((.*)\)", (ROOT / "vgpu" / file).read_text(), re.M)
    assert rows
    return [row.split(", ") for row in rows]


def test_constants(options):
    headers = subprocess.check_output(
        ["gcc", "-E", *options, "-xc", "-"], input=INCLUDES, text=True
    )
    rows = rows_of("constants.inc", "CONSTANT")
    known = set(re.findall(r"\w+", headers))
    later = [name for name, _ in rows if name not in known]
    assert all(re.search("DEVICEPROP|ENGINECFG|ncclBfloat16", name) for name in later), later
    check(options, [(f"{name} == {value}", name) for name, value in rows if name in known])


def test_layouts(options):
    conditions = [
        ("sizeof(struct cudaDeviceProp) == (CUDART_VERSION < 13000 ? 1032 : 1008)", "properties"),
        ("offsetof(struct cudaDeviceProp, totalGlobalMem) == 288", "total"),
        ("sizeof(struct cudaFuncAttributes) == 144", "function attributes"),
        ("offsetof(struct cudaFuncAttributes, maxDynamicSharedSizeBytes) == 44", "shared"),
        ("offsetof(struct cudaPointerAttributes, hostPointer) == 16", "pointer attributes"),
        ("offsetof(CUmemAllocationProp, location.id) == 12", "allocation properties"),
        ("sizeof(cublasLtMatmulHeuristicResult_t) == 96", "heuristic result"),
        ("sizeof(CUtensorMap) == 128", "tensor map"),
    ]
    for field, size, in_12, in_13, _ in rows_of("cuda/properties.inc", "PROPERTY"):
        offset = f"(CUDART_VERSION < 13000 ? {in_12} : {in_13})"
        conditions.append((f"offsetof(struct cudaDeviceProp, {field}) == {offset}", field))
        conditions.append((f"sizeof(((struct cudaDeviceProp *)0)->{field}) == {size}", field))
    check(options, conditions)


def test_signatures(options, pairs):
    """Ours may stop early. Each parameter is as wide as theirs, and so is what it points to."""
    conditions = []
    for name, (ours, theirs) in pairs.items():
        assert len(ours) <= len(theirs), name
        for place, (our, their) in enumerate(zip(ours, theirs)):
            about = f"{name} {place}: {our} for {their}"
            conditions.append(
                (f"sizeof({their}) == {8 if '*' in our else SCALAR_BYTES[our]}", about)
            )
            pointee = our.removesuffix(" *")
            if pointee != our and pointee in SCALAR_BYTES.keys() - {"char"}:
                conditions.append((f"sizeof(*({their})0) == {SCALAR_BYTES[pointee]}", about))
    check(options, conditions)


def test_no_call_ignores_an_output(pairs):
    ignoring = {
        name: theirs
        for name, (ours, theirs) in pairs.items()
        if any(HOST_OUTPUT.match(parameter) for parameter in theirs[len(ours) :])
        and not WRITES_ONLY_ON_THE_DEVICE.match(name)
    }
    assert ignoring.keys() - TAKES_INPUTS_BY_POINTER == set()


def test_every_call_that_pytorch_imports_is_provided_or_fails_by_name():
    packages = packages_of(Path(torch_python()))
    libraries = [*packages.glob("torch/lib/*.so"), *packages.glob("torchvision/*.so")]
    libraries += packages.glob("bitsandbytes/*cuda1[23]*.so")
    wanted = {
        name
        for name in symbols("--undefined-only", *libraries)
        if re.match("(__)?cuda|cu(?!File)[A-Z]|cublas|cufft|cusolver|nccl", name)
        and not PARTLY_REAL.match(name)
    }
    assert len(wanted) > 300
    assert wanted - symbols("--defined-only", BUILD / "vgpu/libcuda.so.1") == set()
