"""The node tests of the installed ONNX package, as they are and in half precision."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from program import answer

# A float outside an integer type's range, which ONNX leaves undefined; a chain of bfloat16
# roundings; and finite differences at the norm of a zero vector.
UNDECIDABLE = r"FLOAT(16)?_to_U?INT[24]|4d_causal_bf16_expanded|l2normalization_axis_0"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if not re.search(UNDECIDABLE, case.name)]


def write(folder, model, inputs, outputs):
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for role, values in ("input", inputs), ("output", outputs):
        for i, value in enumerate(values):
            if isinstance(value, (np.ndarray, np.generic)):
                value = onnx.numpy_helper.from_array(np.asarray(value))
            if not isinstance(value, onnx.TensorProto):  # a sequence or an optional
                value = onnx.TensorProto()
            onnx.save_tensor(value, folder / f"test_data_set_0/{role}_{i}.pb")


def test_every_case_passes_or_is_refused(cases, tmp_path):
    for case in cases:
        write(tmp_path / case.name, case.model, *case.data_sets[0])
    result = answer("test", tmp_path)
    print(onnx.__version__, result["passed"], "passed,", result["skipped"], "skipped")
    assert result["failures"] == [] and result["passed"] > 3 * result["skipped"]


def as_type(arrays, old, new):
    return [x.astype(new) if x.dtype == old else x for x in arrays]


def takes_half(node, inputs):
    """Whether the operator's float inputs and its result can all be float16."""
    if node.domain or node.op_type in (
        "BitCast",
        "Cast",
        "CastLike",
        "If",
        "Loop",
        "Dropout",
        "Bernoulli",
    ):
        return False
    if not all(isinstance(x, np.ndarray) for x in inputs):
        return False
    schema = onnx.defs.get_schema(node.op_type)
    floats = [i for i, x in enumerate(inputs) if x.dtype == np.float32]
    kinds = [schema.inputs[min(i, len(schema.inputs) - 1)] for i, n in enumerate(node.input) if n]
    return floats and all("tensor(float16)" in kinds[i].types for i in floats)


def test_half_precision_gives_float32s_results_rounded(cases, tmp_path):
    for case in cases:
        graph, inputs = case.model.graph, case.data_sets[0][0]
        if len(graph.node) != 1 or not takes_half(graph.node[0], inputs):
            continue
        halves = as_type(inputs, np.float32, np.float16)
        feeds = dict(zip([x.name for x in graph.input], as_type(halves, np.float16, np.float32)))
        outputs = ReferenceEvaluator(case.model).run(None, feeds)
        if graph.node[0].op_type in ("LayerNormalization", "BatchNormalization"):
            outputs = outputs[:1]  # the statistics stay float32
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        del model.graph.output[len(outputs) :]
        if all(isinstance(y, np.ndarray) and y.dtype != np.float64 for y in outputs):
            write(tmp_path / case.name, model, halves, as_type(outputs, np.float32, np.float16))
    result = answer("test", tmp_path)
    print(result["passed"], "passed,", result["skipped"], "skipped")
    assert result["failures"] == [] and result["passed"] > 10 * result["skipped"]


@pytest.mark.parametrize(
    "kind, gates, attributes",
    [
        ("RNN", 1, {"activations": ["LeakyRelu", "Softsign"], "activation_alpha": [0.3]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", 4, {"clip": 0.7}),
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"activations": ["Sigmoid", "Softsign", "Relu"] * 2}),
    ],
)
def test_recurrent_layers_give_onnx_runtimes_values(tmp_path, kind, gates, attributes):
    """ONNX's own cases have one direction, and no lengths."""
    random, rows = np.random.default_rng(0), gates * 5
    sizes = {"x": (4, 3, 2), "w": (2, rows, 2), "r": (2, rows, 5), "b": (2, 2 * rows), "n": (3,)}
    sizes |= {"h": (2, 3, 5)} | ({"c": (2, 3, 5), "p": (2, 15)} if kind == "LSTM" else {})
    feeds = {name: random.uniform(-1, 1, dims).astype("f") for name, dims in sizes.items()}
    feeds["n"] = np.int32([4, 1, 3])
    outputs = ["y", "last_h", "last_c"][: 2 + (kind == "LSTM")]
    make = onnx.helper
    node = make.make_node(
        kind, feeds, outputs, hidden_size=5, direction="bidirectional", **attributes
    )
    inputs = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    graph = make.make_graph([node], kind, inputs, map(make.make_empty_tensor_value_info, outputs))
    model = make.make_model_gen_version(graph, opset_imports=[make.make_opsetid("", 14)])
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    write(tmp_path, model, feeds.values(), expected)
    result = answer("test", tmp_path)
    assert (result["passed"], result["failures"]) == (1, [])
