"""A program that gives no verdict gets status 2, the cause and the fix."""

import os
import resource
import sys

import pytest
from program import GIB, ophunt, refusal, write
from torch_programs import run_program, starts_torch, write_program


def last_message(done):
    assert done.stdout == ""
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "words, expected",
    [
        (["--", "pyhton3", "train.py"], "pyhton3: no such command"),
        (["--", "python3 train.py --lr 1"], "without quotes"),
        (["trian.py"], "trian.py: no such command or file"),
        (["python3", "train.py"], "put -- before"),
        (["--", sys.executable, "-uI", "train.py"], "leave out -E, -I and -S"),
        (["--", sys.executable, "train.py", "--bs={batch}"], "--batch N"),
        (["--", sys.executable, "train.py", "{seq}"], "--dim seq=N"),
        (["train.py", "--dim", "seq=8"], "the command has no {seq}"),
        (["train.py", "--dim", "seq"], "is not NAME=N"),
        (["fit", "train.py", "--over", "seq", "--card", "t4"], "the command has no {seq}"),
        (["fit", "train.py"], "--card"),
        (["train.py", "--with", "autocats"], "did you mean"),
        (["train.py", "--with", "checkpoint=0"], "checkpoint=N"),
        (["train.ipynb"], "nbconvert"),
        (["train.py", "--gpu", 0, "--gpus", 2], "--gpu 0,1"),
        (["train.py", "--cpu"], "--cpu is for nets"),
    ],
)
def test_what_is_wrong_with_the_command_is_said_before_it_starts(tmp_path, words, expected):
    write(tmp_path, "train.py", "print('started')")
    assert expected in refusal(*words, cwd=tmp_path)


@pytest.mark.parametrize(
    "source, expected",
    [
        ("import torch", f"{sys.executable} cannot import PyTorch"),
        ("print('only words')", "never used the GPU"),
        ("import sys; sys.exit('no such data')", "status 1 before it used the GPU: no such data"),
        ("import os; os.abort()", "died without a result (Aborted)"),
        ("import time; time.sleep(100)", "time limit of 1 s"),
    ],
)
@pytest.mark.parametrize("limit", [[], ["--card", "t4"]], ids=["afresh", "forked"])
def test_a_python_that_does_not_get_to_the_gpu(tmp_path, source, expected, limit):
    write(tmp_path, "torch.py", "raise ModuleNotFoundError('torch', name='torch')")
    timeout = ["--timeout", 1] if "sleep" in source else []
    done = ophunt(*limit, *timeout, "--", sys.executable, "-c", source, cwd=tmp_path, status=2)
    assert expected in last_message(done)


@pytest.mark.parametrize(
    "version, cuda, expected",
    [("2.11.0+cpu", None, "2.11.0+cpu is built without CUDA"), ("1.13.1", "11.7", "too old")],
)
def test_an_unsuitable_pytorch(tmp_path, version, cuda, expected):
    write(tmp_path, "torch.py", f"__version__ = {version!r}\nclass version: cuda = {cuda!r}")
    done = ophunt("--", sys.executable, "-c", "import torch", cwd=tmp_path, status=2)
    assert expected in last_message(done)


def test_a_script_whose_interpreter_is_missing(tmp_path):
    write(tmp_path, "run", "#!/no/such/python\n").chmod(0o755)
    assert "the interpreter in its first line" in refusal("--", "./run", cwd=tmp_path)


def test_gpu_never_falls_back_to_a_prediction(tmp_path):
    write(tmp_path, "train.py", "print('started')")
    done = ophunt("--gpu", 63, "--", "python3", "train.py", cwd=tmp_path, status=3)
    assert last_message(done).endswith(" -- python3 train.py") and "started" not in done.stderr


def test_a_net_after_dashes_is_still_a_net(tmp_path):
    ophunt("nets", "small-convnet", "-o", "-net", cwd=tmp_path)
    os.chmod(tmp_path / "-net", 0o755)
    for net in ("small-convnet", "-net"):
        done = ophunt("--format", "csv", "--", net, cwd=tmp_path)
        assert done.stdout == ophunt("small-convnet", "--format", "csv").stdout
    assert "cannot open it" in refusal("--", "missing.pb")


def test_placeholders_are_filled_and_other_braces_left(tmp_path):
    words = ["--bs={batch}", "{seq}x{seq}", "${batch}", "{'a': 1}", "run-{step}.pt"]
    command = ["--", sys.executable, "-c", "import sys; print(sys.argv[1:])", *words]
    done = ophunt("--batch", 3, "--dim", "seq=70", *command, status=2)
    assert str(["--bs=3", "70x70", *words[2:]]) in done.stderr


@starts_torch
@pytest.mark.parametrize(
    "ending, expected",
    [
        ("{}['lr']", ["at train.py:3", "KeyError: 'lr'", "No branch or size"]),
        ("torch.nn.Linear(2, 2).load_state_dict({})", ["for Linear: Missing key(s)", '"bias"']),
        ("assert (x @ x).sum() > 0 and 0", ["AssertionError", "made-up value may be why"]),
        ("os.kill(os.getpid(), 9)", ["died without a result (Killed)"]),
    ],
)
def test_a_crash_after_it_used_the_gpu_is_never_fits(tmp_path, ending, expected):
    source = f"import os, torch\nx = torch.randn(2048, 2048, device='cuda')\n{ending}"
    done = run_program(write_program(tmp_path, source), "--card", "t4", status=2)
    assert [part for part in expected if part not in last_message(done)] == [], done.stderr


@starts_torch
@pytest.mark.parametrize("index, status", [(199, 0), (200, 2)])
def test_a_crash_after_a_cut_is_excused_only_if_the_cut_is_why(tmp_path, index, status):
    source = f"""
        import torch
        model, done = torch.nn.Linear(8, 8).cuda(), []
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(200):
            model(torch.ones(2, 8, device="cuda")).sum().backward()
            done.append(optimizer.step())
        done[{index}]
    """
    done = run_program(write_program(tmp_path, source), "--card", "t4", status=status)
    assert "again uncut" in done.stderr and "warning" not in done.stdout


@starts_torch
def test_a_program_that_stays_on_the_cpu(tmp_path):
    done = run_program(write_program(tmp_path, "import torch\ntorch.ones(3).sum()"), status=2)
    assert "never used the GPU" in last_message(done)


@starts_torch
def test_a_limit_on_the_hosts_addresses_is_not_taken_for_a_full_card(tmp_path):
    script = write_program(tmp_path, 'import torch; torch.empty(2**32, device="cuda")')
    done = run_program(script, "--card", "4090", limits={resource.RLIMIT_AS: 16 * GIB}, status=2)
    assert "ulimit -v" in last_message(done)
