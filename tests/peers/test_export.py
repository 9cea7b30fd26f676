"""scripts/export_torch.py on what the older exporter lacks or loses."""

import subprocess
import sys
from pathlib import Path

import pytest
from program import ROOT, answer


def export(folder, factory, shape, *options):
    path = folder / "model.onnx"
    script = ROOT / "scripts/export_torch.py"
    command = [sys.executable, script, f"exported_models:{factory}", shape, "-o", path, *options]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    return path


def test_rms_norm_trains_at_any_batch(tmp_path):
    run = answer(export(tmp_path, "rms_norm", "1x64"), "--train", "--batch", 7)
    assert run["inputs"]["input"] == [7, 64]
    assert run["peak"]["kinds"]["optimizer"] == 4 * (65 * 256 + 256 + 257 * 10)


@pytest.mark.parametrize("groups", [2, 8])
def test_fused_attention_keeps_no_scores(tmp_path, groups):
    model = export(tmp_path, "Attention", "2x1024x64", "--arg", f"groups={groups}")
    scores = 4 * 2 * 8 * 1024 * 1024
    assert answer(model, "--train", "--batch", 2)["peak"]["live_bytes"] < scores
    spelled_out = answer(model, "--train", "--batch", 2, "--attention", "math")
    assert spelled_out["peak"]["live_bytes"] > scores


def test_a_frozen_teacher_has_no_momentum(tmp_path):
    run = answer(export(tmp_path, "Distillation", "2x64"), "--train", "--batch", 2)
    assert run["peak"]["kinds"]["optimizer"] == 4 * 64 * 10


def test_batch_norm_is_not_folded_away(tmp_path):
    run = answer(export(tmp_path, "normed_convolution", "2x3x16x16"), "--train", "--batch", 2)
    assert "BatchNormalization" in {op["type"] for op in run["ops"]}
