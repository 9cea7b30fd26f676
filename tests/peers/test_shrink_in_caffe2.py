"""Rewritten nets in real Caffe2, on the CPU. Not in CI; docs/development.md says how to run."""

import functools
import json
import os
import subprocess

import pytest
from program import ROOT, answer, reference
from shrinking import RandomNet, shrink_hard

# At a batch whose activations outweigh the parameters, so that only recomputing lowers the peak.
NETS = {
    "tiny_resnet_train3": 512,
    "shufflenet_v2_train_adam": 8,
    "resnet50_train": 4,
    "resnet50_train_memonger": 4,
    "resnet50_train_2gpu": 4,
    "bench_alexnet_train": 32,
    "bench_alexnet_train_nhwc": 32,
    "bench_vgga_train": 12,
}


@functools.cache
def interpreter():
    return subprocess.check_output([ROOT / "scripts/install-caffe2"], text=True).strip()


def caffe2(*arguments):
    # Large blocks go straight back to the system, so that the resident size is what is held.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}
    command = [interpreter(), ROOT / "tests/peers/caffe2_shrink.py", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")


def check(folder, small, batch, result):
    """Caffe2's CPU kernels have buffers of their own, so only the saving can be compared."""
    before = caffe2("run", folder / "net.pb", folder, "simple", batch)
    assert before["finite"]
    predicted = result["before"]["device_bytes"] - result["after"]["device_bytes"]
    peaks = {"before": before["peak_bytes"]}
    for executor in "simple", "dag":
        after = caffe2("run", small, folder, executor, batch)
        assert after["digests"] == before["digests"], executor
        peaks[executor] = after["peak_bytes"]
    print(folder.name, result["changes"], "predicted saving", predicted, peaks)
    assert max(peaks["simple"], peaks["dag"]) < peaks["before"]
    return peaks


@pytest.mark.parametrize("name", NETS)
def test_a_rewritten_net_trains_to_the_same_bits(tmp_path, name):
    folder, small = reference(f"caffe2/nets/{name}"), tmp_path / "small.pb"
    result = shrink_hard(folder / "net.pb", small, "--batch", NETS[name])
    assert result["changes"]["recomputed"]
    check(folder, small, NETS[name], result)


@pytest.mark.parametrize("name", NETS)
def test_it_does_so_in_our_own_kernels_too(tmp_path, name):
    net, small = reference(f"caffe2/nets/{name}/net.pb"), tmp_path / "small.pb"
    assert shrink_hard(net, small, "--batch", NETS[name])["changes"]["recomputed"]
    run = ["--cpu", "--iters", 3, "--batch", 2]
    assert answer(small, *run)["parameters"] == answer(net, *run)["parameters"]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_net_trains_to_the_same_bits(tmp_path, seed):
    RandomNet(seed).write(tmp_path)
    caffe2("derive", tmp_path, *["memonger"] * (seed % 2))
    small = tmp_path / ("small.pbtxt" if seed % 3 else "small.pb")
    result = shrink_hard(tmp_path / "net.pb", small, "--batch", 64)
    assert result["changes"]["recomputed"]
    check(tmp_path, small, 64, result)


def test_without_its_control_inputs_dag_would_recompute_too_early(tmp_path):
    folder, small = reference("caffe2/nets/shufflenet_v2_train_adam"), tmp_path / "small.pbtxt"
    shrink_hard(folder / "net.pb", small, "--batch", 8)
    lines = small.read_text().splitlines()
    loose = tmp_path / "loose.pbtxt"
    loose.write_text("\n".join(line for line in lines if "control_input" not in line))
    held, early = (caffe2("run", net, folder, "dag", 8)["peak_bytes"] for net in (small, loose))
    print("dag", held, "without control inputs", early)
    assert held < 0.8 * early
