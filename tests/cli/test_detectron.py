from statistics import mean

import pytest
from detectron_zoo import ZOO
from program import (
    EXTERNAL,
    MIB,
    answer,
    needs_external,
    ophunt,
    peak,
    refusal,
    unsanitized,
    write,
)

DETECTRON = EXTERNAL / "detectron"
CBNET = DETECTRON / "cbnet-dual-x152/net.pbtxt"
REPORTED = ["--card", "1080ti", "--input", "data=1x3x800x1088"]


def config_of(name):
    return DETECTRON / "zoo" / name / "config.yaml"


@pytest.mark.parametrize("net", [pytest.param(CBNET, marks=needs_external), "cbnet-dual-x152"])
def test_cbnet_fails_in_the_second_backbone_and_needs_a_p40(net):
    assert answer(net, *REPORTED, status=1)["failure"]["output"].startswith("gpu_0/res4_")
    assert "P40" in answer(net)["smallest_card"]["name"]


@needs_external
def test_one_x152_fits_a_1080_ti():
    assert answer(DETECTRON / "mask-rcnn-x152/net.pbtxt", "--card", "1080ti")["verdict"] != "oom"


@needs_external
def test_zoo_nets_need_what_was_published():
    errors = [
        abs(peak("tensor_bytes", DETECTRON / "zoo" / name / "net.pb") / published - 1)
        for name, published in ZOO.items()
    ]
    assert len(errors) == 14 and max(errors) <= 0.025 and mean(errors) <= 0.012


@needs_external
@pytest.mark.parametrize("name", ZOO)
def test_a_config_alone_gives_the_real_net(name):
    built, real = answer(config_of(name)), answer(DETECTRON / "zoo" / name / "net.pb")
    assert built["peak"]["tensor_bytes"] == pytest.approx(ZOO[name], rel=0.03)
    shapes = {blob["name"]: blob["shape"] for blob in built["blobs"]}
    for blob in real["blobs"]:
        if blob["kind"] != "gradient":
            assert shapes.get(blob["name"]) == blob["shape"], blob


@needs_external
def test_the_bundled_cbnet_is_the_real_one():
    bundled = answer("cbnet-dual-x152")
    assert bundled["peak"]["tensor_bytes"] == pytest.approx(peak("tensor_bytes", CBNET), rel=0.02)
    assert "gpu_0/res4_23_branch2c_bn" in {blob["name"] for blob in bundled["blobs"]}


@needs_external
@pytest.mark.parametrize(
    "name, mib",
    [
        ("e2e_mask_rcnn_R-50-FPN_1x", 2677),
        ("e2e_keypoint_rcnn_R-50-FPN_1x", 2862),
        ("retinanet_R-50-FPN_1x", 2528),
        ("e2e_mask_rcnn_X-152-32x8d-FPN-IN5k_1.44x", 13269),
    ],
)
def test_inference(name, mib):
    assert peak("tensor_bytes", config_of(name), "--infer") == pytest.approx(mib * MIB, rel=0.03)


@needs_external
@pytest.mark.parametrize("head", ["mask", "keypoint"])
def test_an_inference_net_alone_says_which_head_it_lacks(head):
    name = f"e2e_{head}_rcnn_R-50-FPN_1x"
    config = config_of(name)
    net = DETECTRON / "inference" / name / "net.pb"
    alone = answer(net, config.with_name("param_init_net.pb"), "--config", config)
    assert any(line.startswith(f"The {head} net") for line in alone["assumptions"])
    assert not any("not counted" in line for line in answer(config, "--infer")["assumptions"])


@needs_external
def test_verdicts_of_public_reports():
    x152 = config_of("e2e_mask_rcnn_X-152-32x8d-FPN-IN5k_1.44x")
    ophunt(x152, "--infer", "--card", "titan v", status=1)
    ophunt(x152, "--infer", "--card", "p100", status=0)
    ophunt(config_of("e2e_keypoint_rcnn_R-50-FPN_1x"), "--card", "GTX 1080", status=1)


@needs_external
@unsanitized
def test_the_cpu_really_trains():
    run = [DETECTRON / "tutorial-1gpu/net.pbtxt", "--scale", 0.2, "--iters", 3]
    real = answer(*run, "--cpu")
    assert all(0 < iteration["loss"] < 100 for iteration in real["iterations"])
    assert real["parameters"]["changed"] == real["parameters"]["trained"] > 0
    assert real["peak"]["live_bytes"] == peak("live_bytes", *run)


def test_an_unknown_builder_or_memory_key_is_named(tmp_path):
    config = "MODEL:\n  TYPE: generalized_rcnn\n  NUM_CLASSES: 81\n  CONV_BODY: Mine.add_body\n"
    assert "Mine.add_body" in refusal(write(tmp_path, "c.yaml", config))
    assert "TRAIN.SCALES" in refusal("cbnet-dual-x152", "--set", "TRAIN.SCALS=(600,)")


def test_batch_and_scale_are_the_configs_own_keys():
    typed = ["--set", "TRAIN.SCALES=(400,)", "--set", "TRAIN.MAX_SIZE=667"]
    typed += ["--set", "TRAIN.IMS_PER_BATCH=2"]
    by_options = answer("cbnet-dual-x152", "--batch", 2, "--scale", 0.5)
    assert by_options["inputs"]["gpu_0/data"] == [2, 3, 416, 672]
    assert by_options["peak"]["tensor_bytes"] == peak("tensor_bytes", "cbnet-dual-x152", *typed)
