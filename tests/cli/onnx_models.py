"""Small ONNX models, with sizes that can be worked out by hand."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def node(kind, inputs, output, name="", **attributes):
    return helper.make_node(kind, inputs.split(), [output], name=name, **attributes)


def save(folder, nodes, shape, weights, opset=17, constants=None):
    """The input is x, and the output is that of the last node."""
    random = np.random.default_rng(0)
    values = {name: random.normal(size=dims).astype("f") for name, dims in weights.items()}
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(v, name) for name, v in {**values, **(constants or {})}.items()],
    )
    path = folder / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), str(path))
    return path


def perceptron(folder, batch="batch"):
    """100 -> 1000 -> 10, without biases: 110,000 weights."""
    nodes = [
        node("Gemm", "x a.weight", "h", "/a/Gemm", transB=1),
        node("Relu", "h", "r", "/relu/Relu"),
        node("Gemm", "r b.weight", "y", "/b/Gemm", transB=1),
    ]
    return save(folder, nodes, [batch, 100], {"a.weight": (1000, 100), "b.weight": (10, 1000)})
