"""Exports against the same models on the virtual GPU, which runs PyTorch's own choices of kernels
and tensors. Both sides estimate cuDNN's buffers by one formula, so that is not put to the test."""

import runpy

import pytest
import torch
from program import peak, write
from torch_programs import program_answer

MODELS = """
import torch
import torch.nn.functional as F
from torch import nn


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.layers = getattr(nn, kind)(256, 512, batch_first=True, **options)
        self.head = nn.Linear(1024 if options.get("bidirectional") else 512, 10)

    def forward(self, x):
        return self.head(self.layers(x)[0]).mean()


class Attention(nn.Module):
    def __init__(self, heads, shared_heads):
        super().__init__()
        self.size, self.grouped = 256 // heads, heads != shared_heads
        self.norm, self.q = nn.RMSNorm(256), nn.Linear(256, 256)
        self.k, self.v = (nn.Linear(256, shared_heads * self.size) for _ in "kv")

    def forward(self, x):
        x = self.norm(x)
        layers = self.q, self.k, self.v
        parts = [layer(x).unflatten(2, (-1, self.size)).transpose(1, 2) for layer in layers]
        y = F.scaled_dot_product_attention(*parts, is_causal=True, enable_gqa=self.grouped)
        return y.transpose(1, 2).flatten(2).square().mean()


class Warp(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow, self.features = nn.Conv2d(16, 2, 1), nn.Conv2d(16, 16, 1)

    def forward(self, x):
        grid = self.flow(x).permute(0, 2, 3, 1)
        return F.grid_sample(self.features(x), grid, align_corners=False).mean()
"""

TRAIN = """
model, x = {model}.cuda(), torch.zeros({shape}, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for _ in range(3):
    optimizer.zero_grad()
    model(x).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    "model, shape, opset",
    [
        ("Recurrent('LSTM')", (64, 200, 256), 17),
        ("Recurrent('LSTM', num_layers=3)", (64, 200, 256), 17),
        ("Recurrent('GRU', num_layers=2, bidirectional=True)", (64, 200, 256), 17),
        ("Recurrent('RNN', num_layers=2)", (64, 200, 256), 17),
        ("Attention(4, 4)", (32, 1024, 256), 23),
        ("Attention(4, 2)", (32, 1024, 256), 23),
        ("Warp()", (32, 16, 256, 256), 17),
    ],
)
def test_training_is_within_a_tenth(tmp_path, model, shape, opset):
    names = runpy.run_path(str(write(tmp_path, "models.py", MODELS)))
    path, example = tmp_path / "model.onnx", (torch.zeros(2, *shape[1:]),)
    if opset == 17:
        options = {"dynamo": False, "do_constant_folding": False, "dynamic_axes": {"x": {0: "n"}}}
    else:
        options = {"dynamic_shapes": ({0: "n"},)}
    torch.onnx.export(
        eval(model, names), example, path, input_names=["x"], opset_version=opset, **options
    )
    ours = peak("allocated_bytes", path, "--train", "--batch", shape[0], "--card", "a10080gb")
    program = write(tmp_path, "train.py", MODELS + TRAIN.format(model=model, shape=shape))
    expected = program_answer(program, "--no-remedies", "--card", "a10080gb")["peak"][
        "allocated_bytes"
    ]
    print(f"\n{model}: {ours} for {expected}, {ours / expected - 1:+.1%}")
    assert ours == pytest.approx(expected, rel=0.1)
