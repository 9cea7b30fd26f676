"""Programs as people write them with the common libraries. They are in tests/programs."""

import json
import subprocess

import pytest
from program import MIB, ROOT
from torch_programs import run_program, slow, starts_torch, torch_python, write_program

pytestmark = starts_torch
PROGRAMS = ROOT / "tests/programs"
# The saved Llama: two tables, and in each of two layers attention, an MLP and two norms.
WIDTH, MLP, WORDS = 256, 1024, 2000
BLOCK_MATRICES = 2 * (4 * WIDTH * WIDTH + 3 * WIDTH * MLP)
WEIGHTS = 2 * WORDS * WIDTH + BLOCK_MATRICES + 5 * WIDTH
ADAPTERS = 2 * 2 * (2 * 8 * WIDTH)  # rank 8, on the queries and the values


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    subprocess.run([torch_python(), PROGRAMS / "save_language_model.py", folder], check=True)
    return folder


def run(name, *arguments, options=()):
    """The answer, and what the program printed."""
    before = sorted(PROGRAMS.iterdir())
    options = ("--card", "4090", "--format", "json", *options)
    done = run_program(PROGRAMS / name, *options, arguments=arguments, status=0)
    assert sorted(PROGRAMS.iterdir()) == before
    answer = json.loads(done.stdout)
    assert answer["verdict"] == "fits"
    return answer, done.stderr


def held(answer, kind):
    return answer["peak"]["kinds"][kind]


def made_up(answer):
    return {(each["line"], each["what"]) for each in answer["program"]["made_up"]}


def line_of(name, text):
    lines = (PROGRAMS / name).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


@slow
@pytest.mark.parametrize("flags", [["--fp16"], ["--bf16"], []], ids=str)
def test_the_trainer_updates_every_weight(model, flags):
    answer, printed = run("fine_tune.py", model, *flags)
    assert held(answer, "parameter") == pytest.approx(4 * WEIGHTS, rel=0.01)
    assert held(answer, "optimizer") == pytest.approx(8 * WEIGHTS, rel=0.01)
    assert "eval_loss" in printed and made_up(answer) == set()


def test_the_trainer_with_qlora_and_checkpointing(model):
    answer, _ = run("fine_tune.py", model, "--bf16", "--lora", "--nf4", "--checkpointing")
    unpacked = WEIGHTS - BLOCK_MATRICES + ADAPTERS
    assert held(answer, "parameter") == pytest.approx(4 * unpacked + BLOCK_MATRICES / 2, rel=0.03)
    assert held(answer, "optimizer") == pytest.approx(8 * ADAPTERS, rel=0.05)


@slow
def test_checkpointing_lowers_the_trainers_activations(model):
    plain, _ = run("fine_tune.py", model, "--bf16", "--lora")
    saving, _ = run("fine_tune.py", model, "--bf16", "--lora", "--checkpointing")
    assert held(saving, "activation") < held(plain, "activation") / 2


def test_generate_runs_to_its_limit(model):
    answer, printed = run("complete.py", model, options=("--iters", "all"))
    assert printed.count("generated 40 ") == 3
    assert (line_of("complete.py", "model.generate"), "branch") in made_up(answer)


@slow
def test_a_unet_trains_and_its_sampler_finds_its_steps():
    answer, printed = run("diffusion.py", options=("--iters", "all"))
    assert "sampled 4" in printed and made_up(answer) == set()
    assert held(answer, "optimizer") == pytest.approx(2 * held(answer, "parameter"), rel=0.02)


def test_mask_rcnn_gets_a_bracket():
    answer, printed = run("mask_rcnn.py")
    assert "detected 100" in printed  # the model's limit for an image
    assert (line_of("mask_rcnn.py", "loss = sum"), "size") in made_up(answer)
    # Its mask head keeps five maps of 256 x 14 x 14 floats, for up to 128 regions of each image.
    spread = answer["peak"]["device_bytes"] - answer["peak"]["low_device_bytes"]
    assert spread > 2 * 127 * 5 * 256 * 14 * 14 * 4


@slow
def test_lightning_does_not_stop_early():
    answer, printed = run("lightning_classifier.py", options=("--iters", "all"))
    assert "epochs 3" in printed and answer["program"]["steps"] == 12


def test_an_lstm_on_packed_sequences():
    answer, _ = run("lstm_tagger.py")
    gates = 2 * 4 * 256 * ((128 + 256 + 2) + (512 + 256 + 2))
    weights = 5000 * 128 + gates + 513 * 12
    assert held(answer, "optimizer") == pytest.approx(8 * weights, rel=0.01)
    assert made_up(answer) == set()


@slow
def test_an_stft_front_end():
    answer, _ = run("denoiser.py")
    spectrum = 8 * 257 * 501 * 8
    assert any(holder["bytes"] >= spectrum for holder in answer["holders"])
    assert answer["peak"]["allocated_bytes"] > 4 * spectrum


def test_both_optimizers_of_a_gan_are_waited_for():
    answer, _ = run("gan.py")
    assert held(answer, "parameter") > 12 * MIB  # nearly all are the generator's
    assert held(answer, "optimizer") == pytest.approx(2 * held(answer, "parameter"), rel=0.01)


@slow
def test_a_compile_worker_that_is_killed_is_no_death_of_the_program(tmp_path, monkeypatch):
    source = """
        import torch
        from torch._inductor.async_compile import AsyncCompile
        torch.ones(1, device="cuda")
        pool = AsyncCompile.process_pool()
        assert pool.submit(abs, -1).result() == 1
        pool.process.kill()
    """
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "2")
    run_program(write_program(tmp_path, source), "--card", "t4", "--no-remedies", status=0)


@slow
def test_a_compiled_model():
    answer, _ = run("compiled.py")
    weights = 2 * 512 * 2048 + 2048 + 512
    assert answer["peak"]["allocated_bytes"] > 16 * weights and answer["program"]["steps"] > 1
    assert made_up(answer) == set()
