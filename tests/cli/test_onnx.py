"""ONNX's functions, loops, recurrent layers, narrow types and half precision. Sizes are worked out
by hand, and values by NumPy."""

import numpy as np
import onnx
import onnx_models
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import node
from program import MIB, REFERENCE, answer, needs_standin, ophunt, peak, refusal

FAULTS = REFERENCE / "faults"
DEVICES = [
    pytest.param([], None, id="cpu"),
    pytest.param(["--gpu", 0], {}, id="cuda", marks=needs_standin),
]


def values(names):
    return [helper.make_empty_tensor_value_info(name) for name in names.split()]


def subgraph(nodes, inputs, outputs):
    return helper.make_graph(nodes, "subgraph", values(inputs), values(outputs))


def edit(path, change):
    model = onnx.load(str(path))
    change(model)
    onnx.save(model, str(path))
    return path


def check_values(path, x, y, *device, standin=None):
    (path.parent / "test_data_set_0").mkdir()
    for name, array in ("input_0", x), ("output_0", y):
        file = path.parent / f"test_data_set_0/{name}.pb"
        onnx.save_tensor(numpy_helper.from_array(array), str(file))
    result = answer("test", path.parent, *device, standin=standin)
    assert (result["passed"], result["failures"]) == (1, [])


def shapes(*arguments):
    rows = answer(*arguments, "--no-remedies")["ops"]
    return {row["output"]: row["shape"] for row in rows}


def test_an_lstm_holds_its_weights_once_and_five_vectors_for_each_step():
    def held(length):
        rows = answer(FAULTS / "lstm.onnx", "--input", f"2x{length}", "--train")["ops"]
        assert "Concat" not in [row["type"] for row in rows if row["shape"] == [4096, 1024]]
        return next(row for row in rows if row["type"] == "Linear")["tensor_bytes"]

    # The tokens and their labels; the embedding; for each layer its output and reserve; the copy
    # that the last product takes; and the logits.
    each_token = 2 * 8 + 4 * (512 + 2 * (1 + 5) * 1024 + 1024 + 10000)
    assert held(192) - held(64) == pytest.approx(2 * 128 * each_token, rel=0.001)


def test_attention_of_operator_set_23_trains():
    output = ophunt(FAULTS / "attention_23.onnx", "--cpu", "--train").stdout
    assert "5 of 5 parameters changed" in output


def test_a_local_function_executes():
    rows = answer(FAULTS / "function.onnx", "--cpu")["ops"]
    assert [(row["type"], row["shape"]) for row in rows] == [("Relu", [2, 4])]


def with_function(folder, nodes, body):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "F", ["a"], ["b"], body, opsets, ["slope"])
    path = onnx_models.save(folder, nodes, [3], {})
    return edit(path, lambda model: model.functions.append(function))


def test_each_call_of_a_function_has_its_own_names_and_attributes(tmp_path):
    leaky = node("LeakyRelu", "a", "x")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    calls = [
        node("F", "x", "h", domain="local", slope=0.5),
        node("F", "h", "y", domain="local", slope=2.0),
    ]
    path = with_function(tmp_path, calls, [leaky, node("Add", "x a", "b")])
    check_values(path, np.float32([-2, 0, 1]), np.float32([-9, 0, 4]))


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = node("F", "a", "b", domain="local")
    path = with_function(tmp_path, [node("F", "x", "y", domain="local")], [call])
    assert "may call itself" in refusal(path)


def loop(folder, step, trips=None, shape=(2,), test="Less", outputs=("last", "y")):
    """While the largest element is below 100: `step`, from `a` to `b`."""
    nodes = [
        step,
        node("ReduceMax", "b", "largest", keepdims=0),
        node(test, "largest bound", "again"),
    ]
    body = subgraph(nodes, "i on a", "again b" + " b" * (len(outputs) - 1))
    inputs = ["trips" if trips else "", "yes", "x"]
    constants = {"yes": np.array(True), "bound": np.float32(100), "trips": np.int64(trips or 0)}
    nodes = [helper.make_node("Loop", inputs, outputs, body=body)]
    path = onnx_models.save(folder, nodes, shape, {"w": [1]}, constants=constants)
    return edit(path, lambda model: model.graph.output[0].__setattr__("name", outputs[-1]))


@pytest.mark.parametrize("device, standin", DEVICES)
def test_a_loop_ends_when_its_data_says(tmp_path, device, standin):
    x = np.arange(20, dtype="f")
    path = loop(tmp_path, node("Add", "a a", "b"), shape=x.shape)
    check_values(path, x, np.stack([2 * x, 4 * x, 8 * x]), *device, standin=standin)


def test_a_prediction_makes_all_trips_and_holds_their_results_twice(tmp_path):
    path = loop(tmp_path, node("Add", "a a", "b"), trips=1000, shape=[MIB // 4])
    assert peak("allocated_bytes", path) // MIB == 1 + 1000 + 1000


def test_input_ends_a_loop_that_stacks(tmp_path):
    path = loop(tmp_path, node("Add", "a a", "b"), shape=[MIB // 4])
    assert "--input y=SHAPE" in refusal(path)
    assert peak("allocated_bytes", path, "--input", f"y=7x{MIB // 4}") // MIB == 1 + 7 + 7


def test_input_ends_a_loop_that_grows(tmp_path):
    path = loop(tmp_path, node("Concat", "a x", "b", axis=0), outputs=["y"])
    assert "--input y=SHAPE" in refusal(path)
    assert shapes(path, "--input", "y=20")["y"] == [20]


def test_training_through_a_loop_is_refused_though_its_weight_is_no_input(tmp_path):
    path = loop(tmp_path, node("Mul", "a w", "b"), trips=3, shape=[2, 3], outputs=["y"])
    assert "Loop -> y: it has no gradient rule" in refusal(path, "--train")


def test_weights_before_an_if_on_shapes_train(tmp_path):
    branches = {
        "then_branch": subgraph([node("Relu", "h", "r")], "", "r"),
        "else_branch": subgraph([node("Neg", "h", "n")], "", "n"),
    }
    nodes = [
        node("Gemm", "x a", "h"),
        node("Size", "h", "size"),
        node("Cast", "size", "any", to=TensorProto.BOOL),
        node("If", "any", "chosen", **branches),
        node("Gemm", "chosen b", "y"),
    ]
    path = onnx_models.save(tmp_path, nodes, [4, 8], {"a": (8, 8), "b": (8, 3)})
    assert "2 of 2 parameters changed" in ophunt(path, "--cpu", "--train").stdout


def test_input_gives_a_size_that_depends_on_data(tmp_path):
    path = onnx_models.save(tmp_path, [node("NonZero", "x", "y")], [30, 40], {})
    assert shapes(path)["y"] == [2, 1200]
    assert shapes(path, "--input", "y=2x100")["y"] == [2, 100]


def four_bit_weights(folder, first):
    """2048 x 1024 of them, without values."""
    nodes = [first, node("MatMul", "x w", "y")]
    path = onnx_models.save(folder, nodes, [1, 2048], {"scale": [1024]}, opset=21)
    weights = TensorProto(name="q", data_type=22, dims=[2048, 1024])
    return edit(path, lambda model: model.graph.initializer.append(weights))


def test_four_bit_weights_take_half_a_byte_also_in_a_bundle(tmp_path):
    path = four_bit_weights(tmp_path, node("DequantizeLinear", "q scale", "w"))
    for arguments in [path, "--report", tmp_path / "a.zip"], ["replay", tmp_path / "a.zip"]:
        assert answer(*arguments)["peak"]["kinds"]["parameter"] == MIB + 4 * 1024
    ophunt(path, "--cpu", status=0)


def test_an_operator_that_cannot_read_four_bits_says_so(tmp_path):
    assert "does not take int4" in refusal(four_bit_weights(tmp_path, node("Abs", "q", "w")))


@pytest.mark.parametrize("device, standin", DEVICES)
def test_half_precision_executes(tmp_path, device, standin):
    random = np.random.default_rng(0)
    sizes = {"x": (2, 3, 4, 4), "w": (5, 3, 1, 1), "g": (5,), "b": (5,), "m": (4, 6)}
    given = {name: random.uniform(0.5, 1.5, dims).astype("f2") for name, dims in sizes.items()}
    for name in "w", "m":
        given[name] -= given[name].flat[0]  # only near 0 does float16 show a small step
    x, w, g, b, m = (array.astype("f8") for array in given.values())
    nodes = [
        node("Conv", "x w", "c"),
        node("BatchNormalization", "c g b b g", "n"),
        node("Sigmoid", "n", "s"),
        node("MatMul", "s m", "p"),
        node("Softmax", "p", "y"),
    ]
    g, b = g[:, None, None], b[:, None, None]
    n = (np.einsum("nchw,fc->nfhw", x, w[:, :, 0, 0]) - b) / np.sqrt(g + 1e-5) * g + b
    p = np.exp(1 / (1 + np.exp(-n)) @ m)
    x = given.pop("x")
    path = onnx_models.save(tmp_path, nodes, x.shape, {}, constants=given)
    kind = TensorProto.FLOAT16
    edit(path, lambda model: model.graph.input[0].type.tensor_type.__setattr__("elem_type", kind))
    check_values(path, x, (p / p.sum(-1, keepdims=True)).astype("f2"), *device, standin=standin)
    trained = ophunt(path, "--train", *(device or ["--cpu"]), standin=standin).stdout
    assert "2 of 2 parameters changed" in trained
