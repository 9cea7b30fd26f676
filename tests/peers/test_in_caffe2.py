"""What ophunt writes, in real Caffe2, on the CPU. Not in CI; see docs/development.md."""

import functools
import json
import os
import subprocess
import zipfile

import pytest
from program import ROOT, answer, ophunt, peak, reference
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
    command = [interpreter(), ROOT / "tests/peers/in_caffe2.py", *map(str, arguments)]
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


@pytest.mark.parametrize("name", ["shufflenet_v2_infer", "zoo_densenet121", "zoo_inception_v2"])
def test_a_rewritten_net_infers_the_same_bits(tmp_path, name):
    folder, small = reference(f"caffe2/nets/{name}"), tmp_path / "small.pb"
    check(folder, small, 1, shrink_hard(folder / "net.pb", small))


@pytest.mark.parametrize("name", NETS)
def test_it_does_so_in_our_own_kernels_too(tmp_path, name):
    net, small = reference(f"caffe2/nets/{name}/net.pb"), tmp_path / "small.pb"
    assert shrink_hard(net, small, "--batch", NETS[name])["changes"]["recomputed"]
    run = [net.with_name("init_net.pb"), "--cpu", "--iters", 3, "--batch", 2]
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


@pytest.mark.parametrize("kind", ["RoIAlign", "RoIAlignGradient", "Split", "BatchPermutation"])
def test_a_repro_runs(tmp_path, kind):
    run = [ROOT / "docs/examples/faster_rcnn.yaml", "--context", 0, "--no-remedies"]
    rows = answer(*run)["ops"]
    grows = (b for a, b in zip(rows, rows[1:]) if b["device_bytes"] > a["device_bytes"])
    row = next(row for row in grows if row["type"] == kind)
    ophunt(*run, "--memory", row["device_bytes"] - 1, "--report", tmp_path / "r.zip", status=1)
    repro = zipfile.ZipFile(tmp_path / "r.zip").extract("repro.pbtxt", tmp_path)
    assert f'type: "{kind}"' in (tmp_path / "repro.pbtxt").read_text()
    caffe2("reproduce", repro)


@pytest.mark.parametrize("name", ["resnet50_train", "resnet50_train_memonger"])
def test_free_dead_is_release_blobs_when_used(tmp_path, name):
    folder = reference(f"caffe2/nets/{name}")
    caffe2("release", folder / "net.pb", tmp_path / "net.pb")
    inputs = ["--input", "data=2x3x224x224", "--input", "label=2:int32"]
    real = peak("tensor_bytes", tmp_path / "net.pb", folder / "init_net.pb", *inputs)
    assert peak("tensor_bytes", folder / "net.pb", "--free-dead") == pytest.approx(real, abs=4)
