import numpy as np
import pytest
from onnx_models import node, perceptron, save
from program import answer, each_row, ophunt, peak, reference, refusal
from recorded_peaks import options_of, peak_of

WEIGHT_BYTES = 4 * 110_000


def export(name):
    return reference(f"pytorch/onnx/{name}.onnx")


def bytes_that_only_the_cpu_keeps(row):
    """The record is from the CPU, where attention's dropout has a float mask; CUDA's has bytes."""
    trains_attention = row["model"] == "transformer_lm" and row["mode"] != "infer"
    layers, heads = 4, 4
    return trains_attention * 3 * layers * heads * int(row["batch"]) * int(row["side"]) ** 2


@each_row("pytorch/pytorch-peaks.tsv", naming_columns=5)
def test_peaks_of_real_pytorch(row):
    real = peak_of(row)
    ours = peak("live_bytes", export(row["model"]), *options_of(row))
    assert ours == pytest.approx(
        real - bytes_that_only_the_cpu_keeps(row), rel=0.1 if row["mode"] == "infer" else 0.02
    )


def test_inference_frees_each_tensor_after_its_last_reader(tmp_path):
    hidden = 4 * 64 * 1000
    expected = WEIGHT_BYTES + 4 * 64 * 100 + 2 * hidden
    assert peak("live_bytes", perceptron(tmp_path), "--batch", 64) == expected


@pytest.mark.parametrize("optimizer, copies", [("sgd", 2), ("momentum", 3), ("adam", 5)])
def test_optimizer_state(tmp_path, optimizer, copies):
    """Weights and gradients; a momentum; or two moments and the step's denominator."""
    found = peak("live_bytes", perceptron(tmp_path), "--train", "--optimizer", optimizer)
    assert found == pytest.approx(copies * WEIGHT_BYTES, rel=0.01)


def test_a_fixed_batch_can_still_be_searched(tmp_path):
    open_batch = answer("fit", perceptron(tmp_path), "--memory", "600MiB")
    fixed_batch = answer("fit", perceptron(tmp_path, batch=1), "--memory", "600MiB")
    assert fixed_batch["max_batch"] == open_batch["max_batch"] > 1000
    assert fixed_batch["max_scale"] is None


def test_views_and_shape_arithmetic_cost_nothing(tmp_path):
    nodes = [
        node("Shape", "x", "shape", end=1),
        node("Concat", "shape rest", "flat", axis=0),
        node("Reshape", "x flat", "y"),
        node("Transpose", "y", "z"),
    ]
    model = save(tmp_path, nodes, ["batch", 8, 8], {}, constants={"rest": np.array([-1])})
    assert peak("live_bytes", model, "--batch", 5) == 4 * 5 * 8 * 8 + 8  # x, and `rest`


def test_an_open_dimension_asks_for_its_size(tmp_path):
    model = save(tmp_path, [node("Relu", "x", "y")], ["batch", "length"], {})
    assert "--dim length=N" in refusal(model)
    assert answer(model, "--dim", "length=7", "--batch", 3)["inputs"] == {"x": [3, 7]}


@pytest.mark.parametrize("name", ["resnet50_default", "resnet50_legacy_eval"])
def test_training_a_folded_export_warns(name):
    assert "BatchNorm" in ophunt(export(name), "--train").stderr


@pytest.mark.parametrize(
    "default, scripted",
    [
        ("resnet50_default", "resnet50_legacy_eval"),
        ("transformer_lm_default_dynbatch", "transformer_lm"),
    ],
)
def test_both_exporters_give_the_same_need(default, scripted):
    needs = [peak("live_bytes", export(n), "--batch", 8) for n in (default, scripted)]
    assert needs[0] == pytest.approx(needs[1], rel=0.05)


def test_a_batch_that_cannot_change_gives_the_export_line():
    assert "dynamic_axes" in refusal(export("vit_b_16_default"), "--batch", 8)


def test_an_optional_workspace_is_never_the_failure():
    run = ["fcn-segmentation", "--runtime", "pytorch", "--card", "h100-80gb"]
    lean = peak("device_bytes", *run, "--workspace", 0)
    assert peak("device_bytes", *run) > lean
    for mib in range(lean // 2**20 - 400, lean // 2**20 + 400, 100):
        failure = answer(*run, "--memory", f"{mib}MiB", "--no-remedies")["failure"]
        assert not failure or failure["kind"] != "workspace"


def test_fragmentation_is_blamed_only_where_the_tensors_would_fit(tmp_path):
    """Tensors of 7 MiB come from segments of 20 MiB, so 6 MiB of each are left over."""
    nodes = [node("Neg", "x", f"y{i}") for i in range(6)]
    nodes += [node("Sum", "y0 y1 y2 y3 y4 y5", "y")]
    run = [save(tmp_path, nodes, [1, 7 * 2**18], {}), "--context", 0, "--memory"]
    assert answer(*run, "62MiB")["failure"]["fragmentation"] is True
    assert answer(*run, "42MiB")["failure"]["fragmentation"] is False


def test_a_run_that_must_give_back_its_cache_is_tight(tmp_path):
    """Beside 20 MiB come 100 that die, and then 120 that the cached 100 cannot hold."""
    nodes = [node("Tile", "x five", "a"), node("ReduceMax", "a", "b"), node("Tile", "x six", "y")]
    times = {"five": np.array([1, 5]), "six": np.array([1, 6])}
    run = [save(tmp_path, nodes, [1, 5 * 2**20], {}, constants=times), "--context", 0, "--memory"]
    assert [answer(*run, f"{mib}MiB")["verdict"] for mib in (130, 200, 300)] == [
        "oom",
        "tight",
        "fits",
    ]
