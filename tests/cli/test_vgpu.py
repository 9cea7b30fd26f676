"""The virtual GPU as a library, called as CUDA would be. test_vgpu_torch.py has PyTorch on it."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from program import BUILD, GIB, MIB

OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, NOT_SUPPORTED = 2, 100, 101, 801
PRELUDE = """
import ctypes, itertools, json, resource
from ctypes import byref, c_int, c_int64 as i64, c_void_p as pointer, string_at
MIB, GIB = 2**20, 2**30
cuda = ctypes.CDLL("libcuda.so.1")
cuda.oh_vgpu_used_bytes.restype = cuda.oh_vgpu_peak_bytes.restype = i64
cuda.oh_vgpu_note.restype = ctypes.c_char_p

def made_by(call, *arguments, kind=pointer):
    result = kind()
    assert call(byref(result), *arguments) == 0
    return result

def malloc(size):
    return made_by(cuda.cudaMalloc, i64(size))

def notes(kind):
    texts = (cuda.oh_vgpu_note(kind, index) for index in itertools.count())
    return [text.decode() for text in itertools.takewhile(bool, texts)]

def say(*values):
    print(json.dumps(values))
"""


def run(source, visible=None, **card):
    environment = {f"OPHUNT_VGPU_{name.upper()}": str(value) for name, value in card.items()}
    environment["LD_PRELOAD"] = str(BUILD / "vgpu/libophunt-vgpu.so")
    if visible is not None:
        environment["CUDA_VISIBLE_DEVICES"] = visible
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def said(source, **card):
    done = run(source, **card)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_card_fills_in_whole_pages_beside_the_context_and_others():
    source = """
        first = malloc(GIB - 300 * MIB - 2 * MIB - 1)
        refused = cuda.cudaMalloc(byref(pointer()), i64(2 * MIB + 1))
        errors = cuda.cudaGetLastError(), cuda.cudaGetLastError()
        for _ in range(4):
            malloc(MIB // 2)
        free, total = i64(), i64()
        cuda.cudaMemGetInfo(byref(free), byref(total))
        cuda.cudaFree(first)
        used, peak = cuda.oh_vgpu_used_bytes(0), cuda.oh_vgpu_peak_bytes(0)
        say(refused, *errors, free.value, total.value, used, peak)
    """
    found = said(source, capacity=GIB, context=200 * MIB, others=100 * MIB)
    assert found == [OUT_OF_MEMORY, OUT_OF_MEMORY, 0, 0, GIB, 202 * MIB, GIB - 100 * MIB]


@pytest.mark.parametrize("order", ["unmap, release", "release, unmap"])
def test_mapped_memory_lasts_until_it_is_both_unmapped_and_released(order):
    """As cuda.h says of cuMemRelease."""
    source = f"""
        size, zero = i64(4 * MIB), i64(0)
        start = made_by(cuda.cuMemAddressReserve, i64(12 * MIB), zero, zero, zero).value
        handles = [made_by(cuda.cuMemCreate, size, (c_int * 8)(1, 0, 1, 0), zero) for _ in range(3)]
        for index, handle in enumerate(handles):
            cuda.cuMemMap(pointer(start + index * size.value), size, zero, handle, zero)
        def unmap():
            cuda.cuMemUnmap(pointer(start), i64(8 * MIB))
        def release():
            for handle in handles:
                cuda.cuMemRelease(handle)
        say(*(step() or cuda.oh_vgpu_used_bytes(0) for step in ({order})))
    """
    assert said(source) == [12 * MIB, 4 * MIB]


def test_a_missing_device_has_no_attributes_and_a_raised_limit_warns():
    source = """
        refused = cuda.cudaDeviceGetAttribute(byref(c_int()), 1, 1), cuda.cudaGetLastError()
        cuda.cudaDeviceSetLimit(0, i64(1024))
        before = notes(1)
        cuda.cudaDeviceSetLimit(0, i64(65536))
        say(*refused, before, "--context" in notes(1)[0])
    """
    assert said(source) == [INVALID_DEVICE, INVALID_DEVICE, [], True]


def test_a_limit_on_the_hosts_data_does_not_limit_the_card():
    source = """
        resource.setrlimit(resource.RLIMIT_DATA, (200 * MIB, 200 * MIB))
        start, back = malloc(70 * GIB).value, ctypes.create_string_buffer(4)
        place = pointer(start + 30 * GIB - 2)  # across two pages
        cuda.cudaMemcpy(place, b"kept", i64(4), 0)
        cuda.cudaMemcpy(back, place, i64(4), 0)
        kept = back.raw.decode()
        cuda.cudaMemset(pointer(start + 1), 0, i64(69 * GIB))
        cuda.cudaMemcpy(back, place, i64(4), 0)
        say(kept, list(back.raw), notes(1))
    """
    assert said(source, capacity=80 * GIB) == ["kept", [0] * 4, []]


def test_a_size_that_overflows_is_refused():
    assert said("say(cuda.cudaMalloc(byref(pointer()), i64(-1)))") == [OUT_OF_MEMORY]


def test_addresses_descend_and_a_gap_is_used_again():
    source = """
        a, b, c = (malloc(20 * MIB) for _ in range(3))
        cuda.cudaFree(b)
        say(a.value - b.value, b.value - c.value, malloc(20 * MIB).value == b.value)
    """
    assert said(source) == [20 * MIB, 20 * MIB, True]


def test_each_device_has_its_own_memory():
    source = """
        malloc(GIB)
        cuda.cudaSetDevice(1)
        malloc(GIB // 2)
        say(cuda.oh_vgpu_used_bytes(0), cuda.oh_vgpu_used_bytes(1), cuda.cudaSetDevice(2), notes(1))
    """
    *found, (warning,) = said(source, capacity=GIB, devices=2)
    assert found == [GIB, GIB // 2, INVALID_DEVICE] and "--gpus 3" in warning


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("3", [0, 1, 4]), ("0,1,2,3", [0, 2, 2]), ("", [NO_DEVICE, 0, 0]), ("-1", [NO_DEVICE, 0, 0])],
)
def test_cuda_visible_devices(visible, expected):
    source = """
        count = c_int()
        status = cuda.cudaGetDeviceCount(byref(count))
        say(status, count.value, made_by(cuda.nvmlDeviceGetCount_v2, kind=c_int).value)
    """
    assert said(source, visible=visible, devices=2) == expected


def test_small_copies_are_real_and_large_ones_cost_no_host_memory():
    source = """
        small, large, back = malloc(8), malloc(8 * GIB), ctypes.create_string_buffer(8)
        cuda.cudaMemcpy(small, b"abcdefgh", i64(8), 1)
        cuda.cudaMemcpy(back, small, i64(8), 2)
        host = made_by(cuda.cudaMallocHost, i64(8 * GIB))
        ctypes.memset(host, 1, 4)
        cuda.cudaMemset(large, 7, i64(8 * GIB))
        cuda.cudaMemcpy(large, host, i64(8 * GIB), 1)
        cuda.cudaMemcpy(host, large, i64(8 * GIB), 2)
        resident = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
        say(back.raw.decode(), list(string_at(host, 4)), int(resident) * 1024)
    """
    text, start, resident = said(source)
    assert (text, start) == ("abcdefgh", [0, 0, 0, 0]) and resident < 100 * MIB


def test_a_large_read_into_shared_memory_gives_zeros_too():
    source = """
        import mmap
        shared = mmap.mmap(-1, 8 * MIB)
        shared.write(b"x" * 8 * MIB)
        cuda.cudaMemcpy(byref(ctypes.c_char.from_buffer(shared)), malloc(8 * MIB), i64(8 * MIB), 2)
        say(shared.find(b"x", 0))
    """
    assert said(source) == [-1]


def test_an_answer_serves_one_read():
    source = """
        on_device = malloc(8)
        cuda.oh_vgpu_answer(i64(41))
        say(*(made_by(cuda.cudaMemcpy, on_device, i64(4), 2, kind=c_int).value for _ in range(2)))
    """
    assert said(source) == [41, 0]


def test_a_call_that_is_not_provided_fails_by_name():
    source = """
        status = cuda.cudaMalloc3D(), cuda.cudaGetLastError(), cuda.cusparseSpGEMM_compute()
        say(*status, notes(2))
    """
    done = run(source)
    missing = ["cudaMalloc3D", "cusparseSpGEMM_compute"]
    assert json.loads(done.stdout) == [NOT_SUPPORTED, NOT_SUPPORTED, 10, missing]
    assert "does not provide cudaMalloc3D" in done.stderr


def test_a_library_that_is_opened_by_name_is_ours():
    source = """
        names = "libcublasLt.so.12", "libcublasLt.so.13"
        say(*(ctypes.CDLL(name).cublasLtCreate(byref(pointer())) for name in names))
    """
    assert said(source) == [0, 0]


def test_a_card_that_cannot_be_read_ends_the_program():
    done = run("malloc(1)", capacity="24G")
    assert done.returncode == 2 and "OPHUNT_VGPU_CAPACITY" in done.stderr


def test_nccl_takes_its_buffers_at_the_first_collective_and_mirrors_this_rank():
    source = """
        group = made_by(cuda.ncclCommInitRankScalable, 8, 0, 0, None, None)
        value = malloc(8)
        cuda.cudaMemcpy(value, byref(i64(5)), i64(8), 1)
        before = cuda.oh_vgpu_used_bytes(0)
        cuda.ncclAllReduce(value, value, i64(1), 4, 0, group, None)
        total = made_by(cuda.cudaMemcpy, value, i64(8), 2, kind=i64).value
        say(total, cuda.oh_vgpu_used_bytes(0) - before, notes(0))
    """
    total, taken, (assumption,) = said(source, capability=90)
    assert total == 40 and "NCCL" in assumption
    assert taken == pytest.approx(1.6e9, rel=0.01)  # NVIDIA/nccl issue 864, which the rule follows


@pytest.mark.parametrize(("card", "image"), [(75, 75), (80, 80), (89, 86), (103, 100), (121, 120)])
def test_a_kernel_has_the_version_of_an_image_that_wheels_hold(card, image):
    source = "say(made_by(cuda.cuFuncGetAttribute, 5, None, kind=c_int).value)"
    assert said(source, capability=card) == [image]


def test_the_libraries_are_never_sanitized():
    needed = subprocess.check_output(["ldd", BUILD / "vgpu/libophunt-vgpu.so"], text=True)
    assert "libcuda.so.1" in needed and "san" not in needed.replace(os.fspath(BUILD), "")
