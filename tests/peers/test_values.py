"""Whole models against PyTorch and ONNX Runtime. Not in CI; docs/development.md says how to run."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from program import ROOT, answer


def check(folder, inputs, outputs):
    """Lays the folder out as a case of ONNX's own, and runs it."""
    (folder / "test_data_set_0").mkdir()
    for role, arrays in ("input", inputs), ("output", outputs):
        for i, array in enumerate(arrays):
            path = folder / f"test_data_set_0/{role}_{i}.pb"
            onnx.save_tensor(onnx.numpy_helper.from_array(array), str(path))
    result = answer("test", folder)
    assert (result["passed"], result["failures"]) == (1, [])


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "convnext_tiny", "swin_t"])
def test_an_export_with_weights_gives_pytorchs_outputs(tmp_path, name):
    torch.manual_seed(0)
    model, x = torchvision.models.get_model(name), torch.randn(2, 3, 64, 64)
    for _ in range(30):  # so that BatchNorm's statistics keep the values in range
        model(torch.randn_like(x))
    torch.save(model, tmp_path / "model.pt")
    export = [sys.executable, ROOT / "scripts/export_torch.py", "torch:load", "2x3x64x64"]
    export += ["--arg", "f=model.pt", "--arg", "weights_only=False", "--eval", "--weights"]
    subprocess.run(export, cwd=tmp_path, check=True)
    check(tmp_path, [x.numpy()], [model.eval()(x).detach().numpy()])


def test_minilm_gives_onnx_runtimes_outputs(tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copy(model, tmp_path / "model.onnx")
    tokens = np.random.default_rng(0).integers(1000, 20000, (2, 12))
    mask = (np.arange(12) < [[12], [7]]).astype(np.int64)
    feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": tokens * 0}
    check(tmp_path, feeds.values(), onnxruntime.InferenceSession(model).run(None, feeds))
