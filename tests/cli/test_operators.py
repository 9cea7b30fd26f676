import shutil
from pathlib import Path

import pytest
from program import (
    EXTERNAL,
    REFERENCE,
    SANITIZED,
    answer,
    needs_external,
    needs_standin,
    ophunt,
    table,
)

ONNX_CASES = Path("/usr/share/libonnx-testdata/data/node")
DEVICES = [
    pytest.param([], None, id="cpu"),
    pytest.param(["--gpu", 0], {}, id="cuda", marks=needs_standin),
]


def test_one_operators_built_in_cases():
    """tests/unit/test_operators.c runs them all on the CPU."""
    result = answer("test", "--op", "Relu")
    assert result["failures"] == [] and 0 < result["passed"] < 20


@needs_standin
@pytest.mark.parametrize("seed", [0] if SANITIZED else [0, 1, 2])
def test_built_in_cases_on_cuda(seed):
    result = answer("test", "--seed", seed, "--gpu", 0, standin={})
    assert result["failures"] == [] and result["passed"] > 700


@needs_standin
def test_built_in_cases_where_cudnn_needs_no_workspace():
    assert answer("test", "--gpu", 0, standin={"LEAN": 1})["failures"] == []


@pytest.mark.parametrize("device, standin", DEVICES)
def test_cases_from_real_caffe2(device, standin, tmp_path):
    shutil.unpack_archive(REFERENCE / "caffe2/ops.tar.xz", tmp_path)
    result = ophunt("test", tmp_path / "ops", *device, standin=standin)
    count = len(table(tmp_path / "ops/INDEX.tsv"))
    assert result.stdout.splitlines()[-1] == f"{count} passed, 0 failed"


@pytest.mark.parametrize("device, standin", DEVICES)
def test_whole_nets_give_caffe2s_values(device, standin):
    result = answer("test", REFERENCE / "caffe2/nets", *device, standin=standin)
    assert (result["passed"], result["failures"]) == (3, [])


@pytest.mark.skipif(not ONNX_CASES.is_dir(), reason="libonnx-testdata is not installed")
@pytest.mark.parametrize("device, standin", DEVICES)
def test_onnx_node_cases(device, standin):
    result = answer("test", ONNX_CASES, *device, standin=standin)
    assert result["failures"] == [] and result["passed"] >= 870 and result["skipped"] <= 60


@pytest.mark.skipif(not ONNX_CASES.is_dir(), reason="libonnx-testdata is not installed")
def test_a_wrong_value_fails_with_the_worst_element_and_a_command(tmp_path):
    case = shutil.copytree(ONNX_CASES / "test_relu", tmp_path / "case")
    shutil.copy(ONNX_CASES / "test_abs/test_data_set_0/output_0.pb", case / "test_data_set_0")
    lines = ophunt("test", case, status=1).stdout.splitlines()
    assert "element" in lines[0]
    assert lines[-2:] == [f"  ophunt test {case}", "0 passed, 1 failed"]


@needs_external
def test_every_operator_of_the_reference_exports_is_listed():
    listed = ophunt("ops").stdout.split()
    for row in table(EXTERNAL / "pytorch/onnx/INDEX.tsv"):
        assert {entry.split(":")[0] for entry in row["operators"].split()} <= set(listed)
