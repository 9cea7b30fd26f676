import pytest
from program import EXTERNAL, answer, needs_external, needs_standin, ophunt, unsanitized

TOO_LARGE = [
    "cbnet-dual-x152 --card 1080ti",
    "cbnet-dual-x152 --card p100 --batch 2",
    "cbnet-dual-x152 --infer --card 1080",
    "small-convnet --train --batch 2048 --card 1060-3gb",
    "deeplab-resnet --memory 8GiB",
    "ce2p --card 1080",
    "rfcn-leak --card p40",
]


@pytest.mark.parametrize("run", TOO_LARGE)
def test_each_remedy_gives_what_it_promised(run):
    remedies = answer(*run.split(), status=1)["remedies"]
    assert any(remedy["verdict"] != "oom" for remedy in remedies)
    for remedy in remedies:
        again = answer(*run.split(), *remedy["options"], "--no-remedies")
        assert again["verdict"] == remedy["verdict"], remedy
        assert again["peak"]["device_bytes"] == remedy["device_bytes"], remedy


@pytest.mark.parametrize("run", ["cbnet-dual-x152 --card 1080ti", "ce2p --gpus 4 --card 1080ti"])
def test_the_largest_scale_fits_and_the_next_does_not(run):
    scale = answer("fit", *run.split())["max_scale"]
    ophunt(*run.split(), "--scale", scale, "--no-remedies", status=0)
    ophunt(*run.split(), "--scale", round(scale + 0.01, 2), "--no-remedies", status=1)


@pytest.mark.parametrize("run", ["small-convnet --train --card t4", "ce2p --gpus 4 --card 1080ti"])
def test_the_largest_batch_fits_and_the_next_does_not(run):
    batch = answer("fit", *run.split())["max_batch"]
    ophunt(*run.split(), "--batch", batch, "--no-remedies", status=0)
    ophunt(*run.split(), "--batch", batch + 1, "--no-remedies", status=1)


def test_it_says_so_when_nothing_fits():
    result = answer("fit", "cbnet-dual-x152", "--memory", "2GiB", status=1)
    assert (result["max_batch"], result["max_scale"]) == (0, 0)
    assert "no remedy is enough" in ophunt("cbnet-dual-x152", "--memory", "2GiB").stdout


@pytest.mark.parametrize("net", ["cbnet-dual-x152", "deeplab-resnet", "ce2p", "fcn-segmentation"])
def test_the_smallest_card_is_not_tight(net):
    assert answer(net, "--card", answer(net)["smallest_card"]["name"])["verdict"] == "fits"


@needs_standin
@unsanitized
@pytest.mark.parametrize("context", [496, 300, 900])
def test_a_measured_search_needs_few_real_runs(context):
    gpu = {"SKIP_MATH": 1, "CONTEXT_MIB": context}
    result = answer("fit", "cbnet-dual-x152", "--gpu", 0, standin=gpu)
    assert result["source"] == "measured" and result["real_runs"] <= 4
    run = ["cbnet-dual-x152", "--gpu", 0, "--no-remedies", "--scale"]
    ophunt(*run, result["max_scale"], standin=gpu, status=0)
    ophunt(*run, round(result["max_scale"] + 0.01, 2), standin=gpu, status=1)


@needs_external
def test_each_row_of_the_frontier_fails_where_a_direct_run_does():
    # Detectron's backward pass starts on the last GPU, while a trial follows only the first.
    run = [EXTERNAL / "detectron/tutorial-2gpu-nccl/net.pbtxt", "--memory", "3G"]
    rows = answer("fit", *run)["frontier"]
    for row in rows:
        beyond = ["--batch", row["batch"], "--scale", round(row["max_scale"] + 0.01, 2)]
        failure = answer(*run, *beyond, "--no-remedies")["failure"]
        assert (row["beyond"]["op"], row["beyond"]["gpu"]) == (failure["op"], failure["gpu"])
    assert any(row["beyond"]["gpu"] == 1 for row in rows)
