"""Small Caffe2 nets and a Detectron config, as text."""

from program import ROOT

NET = """name: "two layers"
op { input: "data" input: "w" output: "conv" type: "Conv" arg { name: "kernel" i: 3 } }
op { input: "conv" output: "y" type: "Relu" }
external_input: "data"
"""
INIT = """op {
  output: "w"
  type: "GaussianFill"
  arg { name: "shape" ints: 8 ints: 3 ints: 3 ints: 3 }
}
"""
INPUT = ["--input", "data=2x3x10x10"]
LIVE_BYTES = 4 * (2 * 3 * 10 * 10 + 8 * 27 + 2 * (2 * 8 * 8 * 8))
CONFIG = (ROOT / "docs/examples/faster_rcnn.yaml").read_text()


def chain(length, kind="Relu"):
    """b0 -> b1 -> ... Each blob has the input's size."""
    return "".join(
        f'op {{ input: "b{i}" output: "b{i + 1}" type: "{kind}" }}\n' for i in range(length)
    )
