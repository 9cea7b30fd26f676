"""How a program's answer is shown, and its bundle."""

import csv
import getpass
import json
import zipfile

import pytest
from program import DATA, answer, ophunt, refusal, write
from snapshots import fragmented, save
from torch_programs import program_answer, starts_torch, write_program

# The program of tests/data/bundle-format-2.zip, which was made with CARD.
PROGRAM = """
import torch
from torch import nn

PASSWORD = "swordfish-in-the-source"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(1024, 1024) for _ in range(12))
        self.head = nn.Linear(1024, 32768)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).relu_()
        return self.head(x)


net = Net().cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(1000):
    logits = net(torch.randn(8192, 1024, device="cuda"))
    logits.log_softmax(-1).sum().backward()
    optimizer.step()
"""
CARD = "--memory", "2500MiB", "--no-remedies"
STORED = DATA / "bundle-format-2.zip"
LOGITS = 8192 * 32768 * 4


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_equal_layers_share_a_row_and_the_answer_comes_last():
    lines = ophunt("replay", STORED, status=1).stdout.splitlines()
    # The first layer also takes cuBLAS's workspace.
    (row,) = (line for line in lines if "layers.1-11 (x11)" in line)
    assert "train.py:15" in row
    verdict = next(n for n, line in enumerate(lines) if line.startswith("Out of memory"))
    assert lines[verdict + 1].startswith("  at train.py:23, in the forward pass of the first step")
    assert lines[verdict + 1].endswith("asks for 1.0 GiB")


def test_rows_holders_and_the_failure_have_their_sites():
    found = answer("replay", STORED, status=1)
    failure = found["failure"]
    assert (failure["line"], failure["phase"]) == (23, "forward")
    top = failure["holders"][0]
    assert (top["module"], top["line"], top["kind"]) == ("head", 16, "activation")
    assert failure["requested_bytes"] == top["bytes"] == LOGITS
    assert found["program"]["ended"] == "oom" and "blobs" not in found
    # Backward through log_softmax holds the logits, its output, and a gradient for each.
    assert [holder["bytes"] for holder in found["holders"]].count(LOGITS) == 4
    rows = list(csv.DictReader(ophunt("replay", STORED, "--format", "csv").stdout.splitlines()))
    layers = [
        row for row in rows if row["module"].startswith("layers.") and row["phase"] == "forward"
    ]
    assert [(row["shape"], row["line"]) for row in layers] == [("8192x1024", "15")] * 12
    assert rows[-1]["status"] == "oom"


def test_a_replay_on_another_card_uses_the_whole_run():
    assert answer("replay", STORED, "--card", "4090", status=0)["verdict"] == "fits"
    further = answer("replay", STORED, "--memory", "4GiB", status=1)["failure"]
    assert further["phase"] == "backward"


@pytest.mark.parametrize("member", ["recording.pb", "whole-run.pb"])
def test_a_damaged_recording_is_refused(tmp_path, member):
    entries = entries_of(STORED)
    entries[member] = entries[member][:-200]
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    assert "damaged" in refusal("replay", tmp_path / "r.zip")


def test_a_snapshots_bundle_replays_and_names_no_folder(tmp_path):
    first = answer(save(tmp_path, fragmented()), "--report", tmp_path / "r.zip", status=1)
    assert first["failure"]["file"] == "model.py"  # /home/ada/project/model.py in the snapshot
    for name, content in entries_of(tmp_path / "r.zip").items():
        for private in b"/ada", b"ada/", b"/opt/env", bytes(tmp_path):
            assert private not in content, (name, private)
    replayed = answer("replay", tmp_path / "r.zip", status=1)
    assert (replayed["failure"], replayed["differences"]) == (first["failure"], [])


@starts_torch
def test_a_bundle_replays_reproduces_and_tells_nothing_private(tmp_path, monkeypatch):
    folder = tmp_path / "secret-project"
    folder.mkdir()
    monkeypatch.setenv("HF_TOKEN", "hf_secret_in_the_environment")
    arguments = ["--token", "secret-argument", folder / "secret.py"]
    script = write_program(folder, PROGRAM)
    first = program_answer(script, *CARD, "--report", "r.zip", arguments=arguments, status=1)
    entries = entries_of(folder / "r.zip")
    assert json.loads(entries["manifest.json"])["format"] == 2
    user = f"/{getpass.getuser()}/".encode()
    for name, content in entries.items():
        for private in b"secret", b"swordfish", b"relu_()", bytes(tmp_path), b"/.cache/", user:
            assert private not in content, (name, private)

    script.unlink()
    monkeypatch.setenv("PATH", "")
    replayed = answer("replay", folder / "r.zip", status=1)
    monkeypatch.undo()
    assert replayed["differences"] == []
    for field in "failure", "peak", "holders", "ops", "program":
        assert replayed[field] == first[field]

    again = program_answer(write(tmp_path, "repro.py", entries["repro.py"]), *CARD, status=1)
    for field in "requested_bytes", "allocated_bytes", "reserved_bytes":
        assert again["failure"][field] == first["failure"][field]
