"""The CUDA module's own code, linked to the stand-in."""

import itertools

import pytest
from program import BUILD, MIB, answer, needs_standin, ophunt, unsanitized

FULL_SIZE = {"SKIP_MATH": 1}


def test_without_a_gpu_it_offers_the_prediction(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = ophunt(BUILD / "net.pb", "--gpu", 0, status=3)
    assert done.stdout == "" and f"ophunt {BUILD / 'net.pb'} --card" in done.stderr


@needs_standin
def test_our_own_net_is_measured_with_no_other_argument():
    measured = answer(BUILD / "net.pb", "--gpu", 0, standin={}, status=0)
    assert measured["source"] == "measured"
    assert measured["ops"][0]["live_bytes"] > 4 * 8 * (3 + 32) * 64 * 64
    assert measured["ops"] == answer(BUILD / "net.pb", "--card", "1080ti")["ops"]


@needs_standin
def test_training_gives_the_cpus_losses():
    run = ["small-convnet", "--train", "--iters", 3, "--batch", 2, "--scale", 0.25]
    on_gpu = [each["loss"] for each in answer(*run, "--gpu", 0, standin={})["iterations"]]
    on_cpu = [each["loss"] for each in answer(*run, "--cpu")["iterations"]]
    assert len(on_cpu) == 3 and on_gpu == pytest.approx(on_cpu, rel=1e-4)


@needs_standin
def test_cbnet_fails_where_the_prediction_says():
    measured = answer("cbnet-dual-x152", "--gpu", 0, standin=FULL_SIZE, status=1)
    predicted = answer("cbnet-dual-x152", "--card", "1080ti")
    for field in "op", "output", "requested_bytes":
        assert measured["failure"][field] == predicted["failure"][field]
    assert (measured["source"], measured["peak"]["source"]) == ("measured", "predicted")


@needs_standin
@unsanitized
def test_a_large_gpu_stands_in_for_a_small_card():
    gpu = {**FULL_SIZE, "MIB": 40000}
    ophunt("cbnet-dual-x152", "--gpu", 0, standin=gpu, status=0)
    ophunt("cbnet-dual-x152", "--gpu", 0, "--card", "1080ti", standin=gpu, status=1)


@needs_standin
@pytest.mark.parametrize("runtime", ["caffe2", "pytorch"])
def test_every_device_allocation_may_fail(runtime):
    run = ["small-convnet", "--train", "--batch", 1, "--scale", 0.1, "--iters", 1, "--gpu", 0]
    run += ["--runtime", runtime, "--no-remedies"]
    failures = survivals = 0
    for nth in itertools.count(1):
        status = ophunt(*run, standin={"FAIL_ALLOC": nth}, status=(0, 1, 3)).returncode
        failures += status != 0
        survivals = survivals + 1 if status == 0 else 0
        if survivals == 10:
            break
    assert failures > (40 if runtime == "caffe2" else 0)


@needs_standin
def test_a_kernel_fault_is_not_called_out_of_memory():
    done = ophunt("small-convnet", "--gpu", 0, standin={"FAULT_KERNEL": 1}, status=3)
    assert "illegal" in done.stderr.lower() and "out of memory" not in done.stderr.lower()


@needs_standin
def test_a_librarys_limit_is_not_called_out_of_memory():
    run = ["small-convnet", "--gpu", 0, "--input", "1x3x8192x8192"]
    done = ophunt(*run, standin={**FULL_SIZE, "MIB": 80000}, status=3)
    assert "not a lack of memory" in done.stderr


@needs_standin
def test_another_process_is_reported_and_not_counted_as_ours():
    gpu = {**FULL_SIZE, "OTHERS_MIB": 3000}
    assert "another process" in ophunt("small-convnet", "--gpu", 0, standin=gpu).stderr
    assert answer("small-convnet", "--gpu", 0, standin=gpu)["peak"]["device_bytes"] < 600 * MIB


@needs_standin
@unsanitized
def test_several_gpus():
    gpus = {**FULL_SIZE, "GPUS": 4}
    run = ["ce2p", "--gpus", 2, "--batch", 2]
    near = ophunt(*run, "--gpu", "0,1", standin=gpus)
    assert "GPU 1" in near.stdout and "warning" not in near.stderr
    assert "mixed set" in ophunt(*run, "--gpu", "0,3", standin=gpus).stderr
    assert "0,1" in ophunt("devices", standin=gpus).stdout
    share = answer(*run, "--gpu", 0, standin=gpus)["peak"]
    assert (share["gpu"], share["live_bytes"]) == (0, answer(*run)["peak"]["live_bytes"])
