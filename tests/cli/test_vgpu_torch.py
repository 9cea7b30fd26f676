"""PyTorch on the virtual GPU, against real cards and against sizes that follow from the shapes."""

import csv
import json
import subprocess

import pytest
from program import BUILD, MIB, REFERENCE, ROOT, table
from torch_programs import (
    as_measured,
    program_answer,
    run_program,
    starts_torch,
    torch_python,
    write_program,
)

pytestmark = starts_torch
WHOLE = "--iters", "all", "--no-remedies"


def printed_json(done):
    return json.loads(next(line for line in done.stderr.splitlines() if line.startswith('{"')))


@as_measured
def test_a_resnet_takes_what_it_took_on_an_h200():
    script = ROOT / "scripts/accuracy/measure_torch.py"
    done = run_program(script, "--card", "h200", *WHOLE, arguments=["resnet18"])
    ours = csv.DictReader(
        (line for line in done.stderr.splitlines() if "\t" in line), delimiter="\t"
    )
    real = [row for row in table(script.with_name("measured.tsv")) if row["model"] == "resnet18"]
    for our, their in zip(ours, real, strict=True):
        for counter, tolerance in ("allocated", 0.01), ("reserved", 0.05), ("least", 0.05):
            expected = pytest.approx(int(their[f"{counter}_bytes"]), rel=tolerance)
            assert int(our[f"{counter}_bytes"]) == expected, (our["mode"], counter)


@as_measured
@pytest.mark.parametrize("name", ["fit-02", "fit-14"])
def test_lora_takes_what_it_took_on_a_t4(name):
    (row,) = (row for row in table("programs/gpu-figures.tsv") if row["id"] == name)
    file, *arguments = row["program"].split()
    options = "--card", "t4", "--no-remedies"
    found = program_answer(REFERENCE / "programs" / file, *options, arguments=arguments)
    tolerance = {"A": 0.003, "B": 0.02}[row["grade"]]
    assert found["peak"]["allocated_bytes"] == pytest.approx(int(row["bytes"]), rel=tolerance)
    assert found["verdict"] == "fits"


@pytest.fixture(scope="module")
def libraries():
    script = ROOT / "tests/programs/libraries.py"
    done = run_program(script, "--card", "h200", "--format", "json", *WHOLE)
    return printed_json(done), json.loads(done.stdout), done.stderr


def test_every_library_runs(libraries):
    taken, _, errors = libraries
    assert {name: trace for name, trace in taken.items() if isinstance(trace, str)} == {}
    assert len(taken) == 16 and "does not provide" not in errors


def test_nvidias_libraries_load_as_they_do_without_the_virtual_gpu(tmp_path):
    """Else NVRTC fails, but only on a machine that has no CUDA Toolkit to fall back on."""
    source = """
        import ctypes, json, sys, torch
        from pathlib import Path
        mapped = {Path(line.split()[-1]).name for line in open("/proc/self/maps")}
        files = Path(torch.__file__).parents[1].glob("nvidia/*/lib/*.so*")
        loaded = [file for file in files if file.name in mapped]
        for file in loaded:
            ctypes.CDLL(file)
        try:
            missing = repr(ctypes.CDLL("/no/such/libcublas.so.12"))
        except OSError as error:
            missing = str(error)
        found = {"loaded": [file.name for file in loaded], "missing": missing}
        print(json.dumps(found), file=sys.stderr)
        torch.cuda.is_available() and torch.ones(1, device="cuda")
    """
    script = write_program(tmp_path, source)
    plain = printed_json(subprocess.run([torch_python(), script], capture_output=True, text=True))
    virtual = printed_json(run_program(script, "--card", "t4", *WHOLE))
    replaced = {file.name for file in (BUILD / "vgpu").iterdir()}
    assert replaced & set(plain["loaded"])
    assert set(virtual["loaded"]) - replaced == set(plain["loaded"]) - replaced
    assert virtual["missing"] == plain["missing"]


def test_only_plain_attention_holds_its_scores(libraries):
    taken, _, _ = libraries
    scores = 2 * 8 * 1024 * 1024 * 2
    assert taken["math_attention"] > scores
    for kernel in "cudnn", "flash", "efficient":
        assert scores / 8 < taken[f"{kernel}_attention"] < scores


def test_each_formula_is_listed(libraries):
    assumptions = " ".join(libraries[1]["assumptions"])
    for part in "RNN", "CTC", "cuFFT", "cuSOLVER", "cuSPARSE", "CUDA graph", "Managed", "timings":
        assert part in assumptions


def test_a_card_that_cudnn_cannot_be_asked_about_gets_the_formula(tmp_path, monkeypatch):
    source = """
        import json, torch
        x, w = torch.ones(16, 64, 64, 64, device="cuda"), torch.ones(64, 64, 3, 3, device="cuda")
        before = torch.cuda.memory_allocated()
        torch.nn.functional.conv2d(x, w, padding=1)
        taken = torch.cuda.max_memory_allocated() - before

        torch.cuda.memory._set_allocator_settings("expandable_segments:True")
        torch.cuda.empty_cache()
        blocks = [torch.empty(300 << 20, dtype=torch.uint8, device="cuda") for _ in range(3)]
        del blocks[::2]
        blocks.append(torch.empty(600 << 20, dtype=torch.uint8, device="cuda"))
        print(json.dumps({"convolution": taken, "segments": torch.cuda.memory_snapshot()}))
    """
    monkeypatch.setenv("OPHUNT_VGPU_CUDNN", "formula")
    options = "--card", "t4", "--memory", "1GiB", "--context", "0", "--format", "json", *WHOLE
    done = run_program(write_program(tmp_path, source), *options)
    found = printed_json(done)
    image, filters = 16 * MIB, 64 * 64 * 9 * 4
    assert found["convolution"] == pytest.approx(3 * image + filters, abs=MIB)
    assert any("formula" in note for note in json.loads(done.stdout)["assumptions"])
    assert any(segment["is_expandable"] for segment in found["segments"])
