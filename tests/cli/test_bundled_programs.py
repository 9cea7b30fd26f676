"""The programs that come with ophunt: the one for Hugging Face models, and the public reports."""

import ast
import json

import pytest
from program import GIB, ROOT, answer, ophunt, refusal, write
from torch_programs import path_with_torch, slow, starts_torch

WIDTH, MLP, WORDS, LAYERS = 256, 1024, 2000, 2
LLAMA = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": MLP,
    "vocab_size": WORDS,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "torch_dtype": "bfloat16",
}
MATRICES = LAYERS * (4 * WIDTH * WIDTH + 3 * WIDTH * MLP)
WEIGHTS = 2 * WORDS * WIDTH + MATRICES + (2 * LAYERS + 1) * WIDTH
ADAPTER_SIDES = LAYERS * (4 * 2 * WIDTH + 3 * (WIDTH + MLP))


@pytest.fixture
def with_torch(monkeypatch):
    monkeypatch.setenv("PATH", path_with_torch())


@pytest.fixture
def model(tmp_path):
    return write(tmp_path, "config.json", json.dumps(LLAMA))


@starts_torch
@pytest.mark.parametrize(
    "options, weights, state",
    [
        ("--train", 2 * WEIGHTS, 4 * WEIGHTS),
        pytest.param("--dtype float32", 4 * WEIGHTS, 0, marks=slow),
        pytest.param("--train --gpus 2", WEIGHTS, 2 * WEIGHTS, marks=slow),
        pytest.param(
            "--lora 8 --quantize nf4",
            MATRICES / 2 + 4 * (WEIGHTS - MATRICES + 8 * ADAPTER_SIDES),
            8 * 8 * ADAPTER_SIDES,
            marks=slow,
        ),
    ],
)
def test_a_model_from_its_folder(with_torch, model, options, weights, state):
    held = answer(model.parent, *options.split(), status=0)["peak"]["kinds"]
    assert held["parameter"] == pytest.approx(weights, rel=0.03)
    assert held.get("optimizer", 0) == pytest.approx(state, rel=0.03)


@pytest.mark.parametrize(
    "file, options, expected",
    [
        ("config.json", "--train --quantize nf4", "add --lora RANK"),
        ("config.json", "--gpus 2", "shards the training"),
        ("adapter_config.json", "", "give its base model"),
        ("model_index.json", "", "diffusers pipeline"),
    ],
)
def test_what_cannot_be_built_is_refused(tmp_path, file, options, expected):
    write(tmp_path, file, "{}")
    assert expected in refusal(tmp_path, *options.split())


@starts_torch
@pytest.mark.parametrize(
    "change, expected",
    [
        ({"architectures": ["LlamaWithATower"]}, '["LlamaForCausalLM"] there'),
        pytest.param({"torch_dtype": "bf16"}, "refuses config.json (module", marks=slow),
        pytest.param({"num_attention_heads": 3}, "not a multiple", marks=slow),
    ],
)
def test_a_config_that_transformers_cannot_follow(with_torch, tmp_path, change, expected):
    config = write(tmp_path, "config.json", json.dumps(LLAMA | change))
    errors = ophunt(config, "--card", "t4", status=2).stderr
    assert expected in errors.splitlines()[-1] and "Traceback" not in errors


def test_the_program_is_written_out_with_its_options(tmp_path):
    name = 'hf:a/"b'
    ophunt("nets", name, "--lora", 4, "--dim", "seq=99", "-o", tmp_path / "mine.py", status=0)
    body = ast.parse((tmp_path / "mine.py").read_text()).body
    (words,) = (ast.literal_eval(each.value) for each in body if isinstance(each, ast.AnnAssign))
    assert words == ["--model", name, "--batch", "1", "--seq", "99", "--train", "--lora", "4"]
    assert "-o FILE.py" in refusal("nets", "ctx-leak", "-o", tmp_path / "net.pb")


@slow
@starts_torch
def test_checkpointing_is_enough_for_an_8b_llama_with_lora(with_torch):
    options = "--card", "4090", "--lora", 16, "--dim", "seq=2048"
    found = answer(ROOT / "docs/examples/llama-8b.json", *options, status=1)
    assert found["peak"]["kinds"]["parameter"] == pytest.approx(2 * 8.03e9, rel=0.02)
    remedy = found["remedies"][-1]
    assert remedy["options"][1].startswith("checkpoint") and remedy["verdict"] == "fits"


@starts_torch
def test_the_leak_on_ctx_is_found(with_torch):
    growth = answer("ctx-leak", "--card", "p40", "--no-remedies", status=1)["growth"]
    line = (ROOT / "nets/programs/ctx_leak.py").read_text().splitlines()[growth["line"] - 1]
    assert "output = scores.index_select" in line
    assert growth["bytes_per_iteration"] == 300 * 21 * 7 * 7 * 4  # regions, classes, bins


@slow
@starts_torch
@pytest.mark.parametrize("command", ["ctx-fixed", "segmentation", "segmentation --no-cudnn"])
def test_what_is_no_leak(with_torch, command):
    found = answer(*command.split(), "--card", "p40", status=0)
    assert found["growth"] is None and found["peak"]["device_bytes"] < 4 * GIB


@slow
@starts_torch
def test_random_scales_fail_late(with_torch):
    failure = answer("random-scales", "--card", "1080", "--no-remedies", status=1)["failure"]
    assert failure["iteration"] > 1 and not failure["extrapolated"]


@slow
@starts_torch
def test_the_first_gpu_fails_first(with_torch):
    options = "--card", "1080ti", "--batch", 12, "--no-remedies"
    failure = answer("data-parallel", *options, status=1)["failure"]
    assert (failure["gpu"], failure["phase"]) == (0, "backward")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_known_by_its_content_and_other_json_is_named(tmp_path, encoding):
    config = write(tmp_path, "LLAMA.TXT", f"\r\n{json.dumps(LLAMA)}".encode(encoding))
    assert "import transformers" in ophunt("nets", config, "-o", "-", status=0).stdout
    report = write(tmp_path, "report.json", '{"schema": 1}'.encode(encoding))
    assert "no model_type" in refusal(report)
