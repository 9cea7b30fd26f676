"""The four PyTorch reports of docs/cases.md."""

import pytest
from program import GIB, MIB, answer, ophunt, peak, unsanitized


def test_deeplab_fails_late_on_8_gib():
    assert answer("deeplab-resnet", "--memory", "8GiB", status=1)["failure"]["iteration"] > 0
    ophunt("deeplab-resnet", "--memory", "8GiB", "--scale", "1.0", status=0)
    assert peak("device_bytes", "deeplab-resnet") == pytest.approx(11_900 * MIB, rel=0.12)
    assert peak("device_bytes", "deeplab-resnet", "--runtime", "pytorch") < 6 * GIB


@unsanitized
def test_the_verdict_over_a_range_does_not_depend_on_the_seed():
    run = ["deeplab-resnet", "--memory", "10GiB", "--no-remedies", "--seed"]
    assert {answer(*run, seed)["verdict"] for seed in range(6)} == {"oom"}


@unsanitized
def test_the_largest_upper_end_of_a_range_fits():
    top = answer("deeplab-resnet", "--memory", "8GiB")["range"]["max_scale"]
    ophunt("deeplab-resnet", "--memory", "8GiB", "--scale", f"0.5:{top}", status=0)
    ophunt("deeplab-resnet", "--memory", "8GiB", "--scale", f"0.5:{top + 0.01:.2f}", status=1)


def test_rfcn_leaks_under_pytorch_0_4_only():
    growth = answer("rfcn-leak", "--card", "p40", status=1)["growth"]
    assert growth["bytes_per_iteration"] == pytest.approx(3_416_400, rel=0.1)
    assert growth["type"] == "PSRoIPool"
    assert answer("rfcn", "--card", "p40")["growth"] is None
    assert answer("rfcn-leak", "--runtime", "pytorch-0.3")["growth"] is None


def test_an_extrapolated_leak_fills_the_card_when_a_long_run_does():
    run = ["rfcn-leak", "--memory", "3000MiB", "--no-remedies"]
    expected = answer(*run)["growth"]["oom_iteration"]
    # With a range of scales, every iteration is run.
    failure = answer(*run, "--scale", "0.9999:1", "--iters", 200)["failure"]
    assert not failure["extrapolated"]
    assert 0.7 * failure["iteration"] <= expected <= failure["iteration"] + 2


@unsanitized
def test_the_cpu_measures_the_leak():
    result = answer("rfcn-leak", "--cpu", "--scale", 0.08)
    assert (result["source"], result["growth"]["type"]) == ("measured", "PSRoIPool")


def test_warm_up_is_not_called_a_leak():
    columns, cudnn = answer("fcn-segmentation", "--no-cudnn"), answer("fcn-segmentation")
    first, second, *later = (each["tensor_bytes"] for each in columns["iterations"])
    assert second > 1.15 * first and set(later) == {second}
    assert (columns["trend"], columns["growth"]) == ("warm-up", None)
    level = [each["device_bytes"] for each in cudnn["iterations"]]
    assert max(level) < 1.1 * level[0] and max(level) < columns["peak"]["device_bytes"]


def test_ce2p_needs_what_pytorch_did():
    run = ["ce2p", "--batch", 8, "--runtime", "pytorch"]
    assert peak("live_bytes", *run) == pytest.approx(8_022_297_236, rel=0.1)


def test_the_first_gpu_carries_more():
    first, *others = (gpu["device_bytes"] for gpu in answer("ce2p", "--gpus", 4)["gpus"])
    assert len(others) == 3 and first > max(others)
