"""How a program is launched, and which runs give the answer. Sizes follow from its tensors."""

import os
import select
import socket

import pytest
from program import BUILD, GIB, MIB, answer, write
from torch_programs import program_answer, run_program, starts_torch, torch_python, write_program

pytestmark = starts_torch

# 4 GiB for the allocator. Tensors of whole GiB take segments of exactly their size.
CARD = ("--memory", 4 * GIB + 100 * MIB, "--context", 100 * MIB, "--no-remedies")
HOLDS = """
    import sys, torch
    print("the program's own words")
    kept = [torch.empty(2**30, dtype=torch.uint8, device="cuda") for _ in range(int(sys.argv[1]))]
"""


def test_a_failure_is_followed_by_a_run_that_shows_the_whole_need(tmp_path):
    script = write_program(tmp_path, HOLDS)
    result = program_answer(script, *CARD, arguments=[20], status=1)
    assert (result["verdict"], result["source"]) == ("oom", "predicted")
    assert result["peak"]["allocated_bytes"] == 20 * GIB
    assert result["peak"]["device_bytes"] == 20 * GIB + 100 * MIB
    # The first card of which that is at most nine tenths.
    assert 20 / 0.9 * GIB < result["smallest_card"]["usable_bytes"] < 24 * GIB


@pytest.mark.parametrize("gibibytes, verdict", [(3, "fits"), (4, "tight")])
def test_the_last_tenth_of_the_card_is_tight(tmp_path, gibibytes, verdict):
    done = run_program(
        write_program(tmp_path, HOLDS), *CARD, "--format=json", arguments=[gibibytes]
    )
    assert f'"verdict": "{verdict}"' in done.stdout and done.returncode == 0
    assert "own words" not in done.stdout and done.stderr.count("own words") == 1


def test_a_failure_that_the_program_survives_is_not_its_verdict(tmp_path):
    source = """
        import torch
        size = 2**34
        while True:
            try:
                kept = torch.empty(size, dtype=torch.uint8, device="cuda")
                break
            except torch.OutOfMemoryError:
                size //= 8
    """
    result = program_answer(write_program(tmp_path, source), *CARD, status=0)
    assert (result["verdict"], result["peak"]["allocated_bytes"]) == ("fits", 2 * GIB)


def test_a_made_up_size_gives_both_ends_and_the_upper_one_decides(tmp_path):
    source = """
        import torch
        scores = torch.randn(2048, 2048, device="cuda") @ torch.randn(2048, 2048, device="cuda")
        chosen = (scores[0] > 0.5).nonzero()
        features = torch.empty(len(chosen), 2**22, dtype=torch.uint8, device="cuda")
    """
    result = program_answer(write_program(tmp_path, source), *CARD, status=1)
    assert result["peak"]["low_device_bytes"] < 8 * GIB < result["peak"]["device_bytes"]


def test_a_script_alone_and_a_shell_wrapper(tmp_path, monkeypatch):
    write_program(tmp_path, HOLDS)
    write(tmp_path, "run.sh", "mkdir logs && python3 train.py $1 2>&1 | tee logs/train.log\n")
    monkeypatch.setenv("PATH", f"{os.path.dirname(torch_python())}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for words in (["train.py", "2"], ["run.sh", "{n}", "--dim", "n=2"]):
        assert answer(*words, cwd=tmp_path)["peak"]["allocated_bytes"] == 2 * GIB
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.sh", "train.py"]


@pytest.mark.parametrize("way", ["overlay", "namespaces", "landlock"])
def test_each_run_has_workers_and_starts_from_the_users_files(tmp_path, monkeypatch, way):
    source = """
        import os, torch
        assert open("model.pt").read() == "real" and os.path.exists("old.pt")
        torch.save("garbage", "model.pt")
        os.remove("old.pt")
        data = torch.utils.data.TensorDataset(torch.ones(8, 256))
        for (batch,) in torch.utils.data.DataLoader(data, 4, num_workers=1, pin_memory=True):
            kept = torch.empty(int(batch[0, 0]) * 5 * 2**30, dtype=torch.uint8, device="cuda")
            del kept
    """
    script = write_program(tmp_path, source)
    write(tmp_path, "model.pt", "real")
    write(tmp_path, "old.pt", "old")
    monkeypatch.setenv("OPHUNT_SANDBOX", way)
    # The need comes from the second run, which would break on what the first one wrote.
    assert program_answer(script, *CARD, status=1)["peak"]["allocated_bytes"] == 5 * GIB
    assert [(tmp_path / name).read_text() for name in ("model.pt", "old.pt")] == ["real", "old"]


def test_a_real_gpu_is_measured_and_can_stand_in_for_a_smaller_card(tmp_path, monkeypatch):
    """The virtual GPU plays the machine's own, from outside."""
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "vgpu/libophunt-vgpu.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "vgpu"))
    for name, value in {"NAME": "Mine", "CAPACITY": 8 * GIB, "CONTEXT": 300 * MIB}.items():
        monkeypatch.setenv(f"OPHUNT_VGPU_{name}", str(value))
    script = write_program(tmp_path, HOLDS)
    own = program_answer(script, "--gpu", 0, arguments=[5], status=0)
    assert (own["source"], own["verdict"], own["card"]["name"]) == (
        "measured",
        "fits",
        "NVIDIA Mine",
    )
    assert own["peak"]["device_bytes"] == 5 * GIB + 300 * MIB
    options = ("--gpu", 0, "--memory", "4GiB", "--no-remedies")
    assert program_answer(script, *options, arguments=[5], status=1)["verdict"] == "oom"


def test_a_model_that_is_pushed_to_the_hub_still_gets_an_answer(tmp_path, monkeypatch):
    source = """
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
        model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=16, n_head=1, vocab_size=9))
        Trainer(model, TrainingArguments("out", push_to_hub=True)).push_to_hub()
        model.push_to_hub("me/model")
    """
    with socket.create_server(("127.0.0.1", 0)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        result = program_answer(write_program(tmp_path, source), status=0)
        assert select.select([hub], [], [], 0)[0] == []
    assert "Uploads to the Hugging Face Hub were left out." in result["assumptions"]
