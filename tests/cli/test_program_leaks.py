"""Leaks in real programs. Each expected size follows from a shape in the program."""

import pytest
from program import MIB
from torch_programs import OTHER_RELEASE, program_answer, starts_torch, write_program

pytestmark = starts_torch

START = """
import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 4096), nn.Linear(4096, 2048)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
x = torch.randn(1536, 512, device="cuda")


def train(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
HIDDEN, OUTPUT = 1536 * 4096 * 4, 1536 * 2048 * 4

KEPT_OUTPUT = """
kept = []
for step in range(100_000):
    output = model(x)  # here
    train(output.sum())
    kept.append(output)
"""
EVALUATION = """
for step in range(3):
    train(model(x).sum())
model.eval()
total = 0
for batch in range(5000):
    output = model(x)  # here
    total += output.sum()
"""
ON_CTX = """
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x * 2  # here
        return ctx.result

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


while True:
    train(Double.apply(model(x)).sum())
"""
LEAKS = [
    (KEPT_OUTPUT, "kept-with-graph", OUTPUT),
    (EVALUATION, "no-no-grad", HIDDEN),
    (ON_CTX, "stored-on-ctx", OUTPUT),
]


def line_of(script, marker="# here"):
    return next(n for n, line in enumerate(script.read_text().split("\n"), 1) if marker in line)


@pytest.mark.parametrize("source, cause, size", LEAKS, ids=[leak[1] for leak in LEAKS])
def test_the_usual_leaks_are_named(tmp_path, source, cause, size):
    script = write_program(tmp_path, START + source)
    found = program_answer(script, "--card", "a100-80gb", "--no-remedies", status=1)
    growth = found["growth"]
    assert (growth["file"], growth["line"]) == ("train.py", line_of(script))
    assert (growth["cause"], growth["bytes_per_iteration"]) == (cause, size)
    assert found["failure"]["extrapolated"]
    assert growth["oom_iteration"] == pytest.approx(found["card"]["bytes"] / size, rel=0.03)


def test_the_foreseen_step_is_where_the_program_really_fails(tmp_path):
    script = write_program(tmp_path, START + KEPT_OUTPUT.replace("(x)", "(x[:1000])"))
    card = "--memory", "4GiB", "--no-remedies"
    foreseen = program_answer(script, *card, "--iters", 20, status=0)
    assert any("leak" in warning for warning in foreseen["warnings"])
    real = program_answer(script, *card, "--iters", 600, status=1)["failure"]
    assert not real["extrapolated"]
    step = foreseen["growth"]["oom_iteration"]
    assert 0.98 * real["iteration"] < step < 2 * real["iteration"]
    # How well the blocks pack differs between releases; docs/stopping.md has the bound.
    if not OTHER_RELEASE:
        assert step == pytest.approx(real["iteration"], rel=0.02)


BADLY_PACKED = """
import sys, torch
model = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
kept = []
for step in range(int(sys.argv[1])):
    model(torch.ones(8, device="cuda")).sum().backward()
    optimizer.step()
    kept.append(torch.empty(7 << 20, dtype=torch.uint8, device="cuda"))
"""


def test_a_leak_whose_gaps_fill_the_card_is_not_said_to_fit(tmp_path):
    """Two blocks fit a 20 MiB segment, so 1,600 steps keep 10.9 GiB and reserve 15.6."""
    script, card = write_program(tmp_path, BADLY_PACKED), ("--card", "t4", "--no-remedies")

    def after(steps, *options):
        return program_answer(script, *card, *options, arguments=[steps])

    assert after(1600, "--iters", "all")["verdict"] == "oom"
    foreseen = after(1600)
    assert foreseen["verdict"] == "tight" and "--iters all" in " ".join(foreseen["warnings"])
    assert foreseen["smallest_card"]["bytes"] > 1600 * 10 * MIB
    assert after(1600, "--with", "expandable-segments")["verdict"] == "fits"
    assert after(600)["verdict"] == "fits"


NO_LEAKS = """
import collections

recent = collections.deque(maxlen=6)
for step in range(1000):
    output = model(x)
    train(output.sum())
    recent.append(output.detach())


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(512, 512)
        self.keys = torch.empty(0, 512, device="cuda")

    def forward(self, token):
        token = self.project(token)
        self.keys = torch.cat([self.keys, token])
        return (token @ self.keys.T).softmax(-1) @ self.keys


attention, token = Attention().cuda(), x[:16]
with torch.no_grad():
    for position in range(40):
        token = attention(token)
"""


def test_a_history_and_a_cache_are_no_leaks(tmp_path):
    found = program_answer(write_program(tmp_path, START + NO_LEAKS), "--card", "4090", status=0)
    assert (found["verdict"], found["growth"]) == ("fits", None)
    training, generation = found["loops"]
    assert training["grows_by"] is None
    assert (generation["grows_by"], generation["bytes_per_turn"]) == ("cache", 16 * 512 * 4)
