"""Remedies for programs. Each is checked by runs with its options, and with its lines."""

import re
import textwrap

import pytest
from program import MIB
from recorder import Recorder
from torch_programs import program_answer, run_program, starts_torch, write_program

pytestmark = starts_torch
CONTEXT = 100 * MIB
# As --memory gives it. Another generation has other scratch sizes, and so other gaps in the cache.
SAME_CARD = {"VGPU_CONTEXT": CONTEXT, "VGPU_CAPABILITY": 86}

# The comments mark where lines are pasted.
TRAINING = """
    import torch
    from torch import nn
    from torch.utils.data import DataLoader

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(256, 4096), nn.Linear(4096, 256)

        def forward(self, x):
            return self.down(nn.functional.gelu(self.up(x)))

    model = nn.Sequential(*(Block() for _ in range(8))).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    # after the model is made
    loader = DataLoader(
        torch.zeros(1, 128, 256).expand(480, -1, -1),
        batch_size=48,
    )
    for step, x in enumerate(loader):
        loss = model(x.cuda()).float().sum()
        loss.backward(); optimizer.step(); optimizer.zero_grad()
"""
WEIGHTS = 8 * (2 * 256 * 4096 + 4096 + 256) * 4
BLOCK = 2 * 48 * 128 * 4096 * 4  # what a block keeps for its backward pass, beside its input


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    recorder = Recorder(tmp_path_factory.mktemp("remedies"))
    yield recorder.run
    recorder.close()


def limit(mebibytes):
    return "--memory", f"{mebibytes}M", "--context", CONTEXT


def by_options(answer):
    return {" ".join(remedy["options"]): remedy for remedy in answer["remedies"]}


def paste(source, lines):
    """As a user would, by the comments that lead each part."""
    source = textwrap.dedent(source)
    for comment, code in re.findall(r"# (.*)\n((?:[^#].*\n)+)", lines):
        if comment.startswith("after"):
            source = source.replace(
                "# after the model is made\n", f"# after the model is made\n{code}"
            )
        elif comment.startswith("before"):
            source = code + source
        elif "DataLoader" in comment:
            source = re.sub(r"batch_size=\d+,\n", code, source)
        elif comment.startswith("around"):
            source = re.sub(r"( +)(\w+ = model\(.*)", rf"\1{code}\1    \2", source)
        else:
            source = re.sub(r" +loss.backward\(\);.*\n", textwrap.indent(code, "    "), source)
    return source


def assert_lines_do_the_same(record, source, remedy):
    pasted = record(paste(source, remedy["lines"]), **SAME_CARD, DETAIL=0)
    assert pasted.ending in ("FINISHED", "SETTLED") and not pasted.outcome.exception, pasted.output
    assert pasted.counters.peak_reserved_bytes + CONTEXT == pytest.approx(
        remedy["device_bytes"], rel=0.01
    )


def test_each_remedy_alone(tmp_path, record):
    script = write_program(tmp_path, TRAINING)
    answer = program_answer(script, *limit(1600))
    remedies = by_options(answer)
    batch, autocast, checkpoint = remedies
    assert (answer["verdict"], batch, autocast) == (
        "oom",
        "--batch 24 --with accumulate=2",
        "--with autocast",
    )
    for remedy in remedies.values():
        assert remedy["verdict"] == "fits"
        assert remedy["spare_bytes"] == 1600 * MIB - remedy["device_bytes"]
        assert_lines_do_the_same(record, TRAINING, remedy)

    blocks = int(checkpoint.removeprefix("--with checkpoint="))
    assert blocks >= (3 * WEIGHTS + 8 * BLOCK + CONTEXT - 1440 * MIB) / BLOCK
    again = program_answer(script, *limit(1600), *checkpoint.split(), "--no-remedies")
    assert (again["verdict"], again["peak"]["device_bytes"]) == (
        "fits",
        remedies[checkpoint]["device_bytes"],
    )
    fewer = record(TRAINING, WITH=f"checkpoint={blocks - 1}", **SAME_CARD, DETAIL=0)
    assert fewer.counters.peak_reserved_bytes + CONTEXT > 1440 * MIB


def test_changes_are_combined_and_what_the_program_does_is_skipped(tmp_path, record):
    source = TRAINING.replace("batch_size=48", "batch_size=1").replace(
        "1, 128, 256", "1, 6144, 256"
    )
    source = source.replace("expand(480", "expand(4").replace(
        "parameters())", "parameters(), fused=True)"
    )
    remedies = program_answer(write_program(tmp_path, source), *limit(740))["remedies"]
    *alone, together = remedies
    assert [each["options"][1] for each in alone] == ["autocast", "checkpoint"]
    assert all(each["verdict"] != "fits" for each in alone) and together["verdict"] == "fits"
    assert together["options"][1:4:2] == ["expandable-segments", "autocast"]
    assert together["options"][5].startswith("checkpoint")


def test_a_fused_optimizer(tmp_path, record):
    source = (
        TRAINING.replace("batch_size=48", "batch_size=1")
        .replace("4096", "32768")
        .replace("128", "1")
    )
    source = source.replace("expand(480", "expand(3")
    # Weights, gradients and two moments of 512 MiB each; the update copies one moment.
    remedy = by_options(program_answer(write_program(tmp_path, source), *limit(2600)))[
        "--with fused-optimizer"
    ]
    assert remedy["verdict"] == "fits"
    assert_lines_do_the_same(record, source, remedy)


EVALUATION = """
    import torch
    from torch import nn
    model = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(16))).cuda()
    x = torch.empty(8192, 1024, device="cuda")
    {training}
    for step in range(3):
        y = model(x)
"""


@pytest.mark.parametrize(
    "training, change", [("", "no-grad"), ("model(x[:1]).sum().backward()", "no-grad=train.py:7")]
)
def test_no_grad(tmp_path, record, training, change):
    source = EVALUATION.format(training=training)
    remedy = by_options(program_answer(write_program(tmp_path, source), *limit(600)))[
        f"--with {change}"
    ]
    assert (remedy["verdict"], remedy["advice"]) == ("fits", "torch.no_grad() at train.py:7")
    assert_lines_do_the_same(record, source, remedy)


def test_no_batch_helps_where_the_weights_are_too_large(tmp_path):
    source = """
        import torch
        model = torch.nn.Linear(16384, 16384, bias=False, device="cuda")
        model(torch.empty(1, 16384, device="cuda")).sum().backward()
    """
    shown = run_program(write_program(tmp_path, source), *limit(1636)).stdout
    assert "no batch will help: weights, gradients and optimizer state alone take 2" in shown
    assert "bfloat16 weights (about 1" in shown and "FSDP over at least 2 such GPUs" in shown


TRAINER = """
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
    sizes = dict(hidden_size=256, intermediate_size=2048, num_attention_heads=4, vocab_size=64)
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=4, **sizes))
    rows = [dict(input_ids=[1] * 2048, labels=[1] * 2048)] * 32
    arguments = TrainingArguments("out", max_steps=2, per_device_train_batch_size=8)
    Trainer(model, arguments, train_dataset=rows).train()
"""


def test_the_trainer_gets_its_own_arguments(tmp_path):
    remedies = program_answer(write_program(tmp_path, TRAINER), *limit(2600))["remedies"]
    assert [(remedy["verdict"], remedy["advice"]) for remedy in remedies] == [
        ("fits", "per_device_train_batch_size=4; gradient_accumulation_steps=2"),
        ("fits", "bf16=True"),
        ("fits", "gradient_checkpointing=True"),
    ]
    assert all(remedy["lines"].startswith("# in TrainingArguments(") for remedy in remedies)
