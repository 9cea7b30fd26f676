"""The node tests of the installed ONNX package, as they are and in half precision."""

import re
import warnings

import numpy as np
import onnx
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
    if node.domain or node.op_type in ("Cast", "CastLike", "If", "Loop", "Dropout", "Bernoulli"):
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
