"""Predictions against PyTorch's live tensors, for timm models that no rule was written for."""

import subprocess
import sys
import weakref

import pytest
import timm
import torch
from program import ROOT, peak
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

BATCH = 32
MODELS = """
    beit_base_patch16_224 cait_xxs24_224 coat_lite_tiny convnextv2_atto cspdarknet53
    deit_small_patch16_224 dla34 dpn68 eca_resnet33ts edgenext_xx_small efficientformer_l1
    ghostnet_100 gmlp_ti16_224 hrnet_w18_small legacy_xception levit_128s maxvit_nano_rw_256
    mixer_s16_224 mixnet_s mobilevit_xs nf_resnet50 poolformer_s12 pvt_v2_b0 repvgg_a0
    res2net50_26w_4s resnest26d resnetv2_50x1_bit rexnet_100 seresnet50 tf_efficientnetv2_b0
    xcit_nano_12_p16_224
"""


class LiveBytes(TorchDispatchMode):
    """Counts each storage once, after every operator."""

    def __init__(self):
        super().__init__()
        self.held, self.now, self.peak = weakref.WeakSet(), 0, 0

    def release(self, size):
        self.now -= size

    def count(self, values):
        for storage in (v.untyped_storage() for v in values if isinstance(v, torch.Tensor)):
            if storage not in self.held:
                self.held.add(storage)
                self.now += storage.nbytes()
                weakref.finalize(storage, self.release, storage.nbytes())
        self.peak = max(self.peak, self.now)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.count(tree_leaves(result))
        return result


def pytorchs_peak(model, shape):
    """Over two iterations with momentum, on tensors that have no memory."""
    fake = FakeTensorMode(allow_non_fake_inputs=True)
    for module in model.modules():
        for tensors in module._parameters, module._buffers:
            tensors.update({k: fake.from_tensor(v) for k, v in tensors.items() if v is not None})
    with fake, LiveBytes() as live:
        images, labels = torch.randn(shape), torch.zeros(BATCH, dtype=torch.int64)
        live.count([*model.parameters(), *model.buffers()])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=True)
        for _ in range(2):
            optimizer.zero_grad()
            scores = model(images)
            torch.nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()
            del scores
    return live.peak


@pytest.mark.parametrize("name", MODELS.split())
def test_training_is_within_two_percent(tmp_path, monkeypatch, name):
    monkeypatch.setenv("TIMM_FUSED_ATTN", "0")
    timm.layers.set_fused_attn(False)
    model = timm.create_model(name)
    image = model.default_cfg["input_size"]
    export = [sys.executable, ROOT / "scripts/export_torch.py", "timm:create_model"]
    export += ["x".join(map(str, (2, *image))), "--arg", f"model_name={name}"]
    subprocess.run(export, cwd=tmp_path, check=True)
    ours = peak("live_bytes", tmp_path / "model.onnx", "--train", "--batch", BATCH)
    expected = pytorchs_peak(model, (BATCH, *image))
    assert ours == pytest.approx(expected, rel=0.02)
