"""Against what real Caffe2 held after each operator."""

import pytest
from program import MIB, REFERENCE, answer, peak, reference, table, write
from text_nets import chain

NETS = REFERENCE / "caffe2/nets"
# The records are from the CPU. With a GPU, these blobs stay on the host or, under cuDNN, empty.
NOT_ON_THE_GPU = {"Concat": 1, "DepthConcat": 1, "Iter": 0, "AtomicIter": 0, "LRN": 1}
# Of Caffe2's model zoo, and not distributed with the project.
ZOO = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "mask_rcnn_2go",
    "mobilenet_v2",
    "resnet50",
    "squeezenet",
    "vgg19",
    "zfnet512",
]
FIXED_SIZES = sorted(net.name for net in NETS.iterdir() if net.name != "tiny_fpn_detect")
FIXED_SIZES += [f"zoo_{name}" for name in ZOO]


def shape_text(blob):
    return "x".join(map(str, blob["shape"])) or "scalar"


@pytest.mark.parametrize("name", FIXED_SIZES)
def test_each_operator_adds_what_it_did_in_caffe2(name):
    net = reference(f"caffe2/nets/{name}")
    ops = answer(net / "net.pb", "--iters", 1)["ops"]
    recorded = [int(row["live_bytes"]) for row in table(net / "memory.tsv")]
    assert len(ops) == len(recorded) - 1
    absent = recorded[1] - ops[0]["live_bytes"]
    assert absent in (0, 8)  # an iteration counter
    for op, live in zip(ops, recorded[1:]):
        if op["type"] in NOT_ON_THE_GPU:
            assert live - op["live_bytes"] >= absent
            absent = live - op["live_bytes"]
        assert op["live_bytes"] == live - absent, op


@pytest.mark.parametrize("name", FIXED_SIZES)
def test_blobs_have_caffe2s_shapes(name):
    net = reference(f"caffe2/nets/{name}")
    found = {blob["name"]: shape_text(blob) for blob in answer(net / "net.pb")["blobs"]}
    rows = [row for row in table(net / "blobs.tsv") if row["dtype"] != "unset"]
    for row in rows:
        if row["name"] in found:
            assert found[row["name"]] == row["shape"], row
        else:
            assert "scale" in row["name"] or row["name"] == "iteration_mutex"


@pytest.mark.parametrize(
    "name, options",
    [
        ("bench_alexnet_train", "--optimizer sgd"),
        ("bench_vgga_train", "--optimizer sgd"),
        ("resnet50_train", ""),
        ("resnet50_train_memonger", "--memonger"),
        ("shufflenet_v2_train_adam", "--optimizer adam"),
    ],
)
def test_derived_training_needs_what_the_real_training_net_did(name, options):
    real = int(table(NETS / name / "memory.tsv")[-1]["live_bytes"])
    derived = peak("live_bytes", NETS / name / "forward.pb", "--train", *options.split())
    assert derived == pytest.approx(real, rel=0.02)


def test_freeing_dead_blobs_matches_caffe2s_rewrite():
    real = max(int(row["live_bytes"]) for row in table(NETS / "resnet50_infer_free/memory.tsv"))
    freed = peak("live_bytes", NETS / "resnet50_infer/net.pb", "--free-dead")
    assert freed == pytest.approx(real, rel=0.03)


def test_the_workspace_limit_is_what_a_prediction_counts():
    def workspace(*options):
        return peak("kinds", "small-convnet", *options)["workspace"]

    assert (workspace(), workspace("--workspace", "8MiB"), workspace("--no-cudnn")) == (
        64 * MIB,
        8 * MIB,
        0,
    )


def test_column_buffers_hold_one_unfolded_image_for_each_convolution():
    ops = answer("small-convnet", "--no-cudnn")["ops"]
    scratch = [op["tensor_bytes"] - op["live_bytes"] for op in ops]
    assert (scratch[0], scratch[4] - scratch[3]) == (4 * 3 * 9 * 64 * 64, 4 * 32 * 9 * 32 * 32)


@pytest.mark.parametrize("card, page", [("1080ti", 2 * MIB), ("gtxtitanx", MIB // 8)])
def test_the_driver_rounds_by_the_cards_generation(tmp_path, card, page):
    run = [write(tmp_path, "net", chain(9)), "--input", f"b0={MIB // 4 + 1}", "--context", 0]
    assert peak("device_bytes", *run, "--card", card) == 10 * (MIB // page + 1) * page
