"""`ophunt shrink`, and --shrink as a remedy. tests/peers runs the results in real Caffe2."""

import math
import shutil

import pytest
from detectron_zoo import ZOO
from program import (
    EXTERNAL,
    MIB,
    ROOT,
    answer,
    needs_external,
    ophunt,
    peak,
    reference,
    refusal,
    write,
)
from shrinking import BARE, RandomNet, operator, operators, shrink_hard

TRAIN = ("--cpu", "--iters", 3)


def trained(*arguments):
    result = answer(*arguments, *TRAIN)
    assert result["parameters"]["changed"] > 0
    assert all(math.isfinite(each["loss"]) for each in result["iterations"])
    return result["parameters"], [each["loss"] for each in result["iterations"]]


@pytest.fixture
def tiny():
    return reference("caffe2/nets/tiny_resnet_train3/net.pb")


@pytest.mark.parametrize("share", [0, 0.1])
def test_a_net_trains_to_the_same_bits_at_another_size(tmp_path, tiny, share):
    small = tmp_path / "small.pb"
    assert shrink_hard(tiny, small, "--batch", 2048, share=share)["changes"]["recomputed"]
    init = tiny.with_name("init_net.pb")
    assert trained(small, init, "--batch", 6) == trained(tiny, "--batch", 6)


def test_the_digest_sees_another_seed(tiny):
    assert trained(tiny)[0] != trained(tiny, "--seed", 1)[0]


def test_it_still_gives_caffe2s_own_values(tmp_path, tiny):
    case = shutil.copytree(tiny.parent, tmp_path / "case")
    (case / "net.pb").unlink()
    shrink_hard(tiny, case / "net.pb", "--batch", 2048)
    assert answer("test", case)["passed"] == 1


@pytest.mark.parametrize("seed", range(24))
def test_a_random_net_trains_to_the_same_bits(tmp_path, seed):
    net, small = RandomNet(seed).write(tmp_path), tmp_path / "out" / "small.pb"
    small.parent.mkdir()
    options = ["--train", "--optimizer", ["momentum", "sgd", "adam"][seed % 3]]
    options += [[], ["--memonger"], ["--gpus", 2], ["--accumulate", 2]][seed % 4]
    result = shrink_hard(net, small, *options, "--batch", 256, share=0.05 * (seed % 2))
    assert result["changes"]["recomputed"]
    assert trained(small, "--batch", 2) == trained(net, *options, "--batch", 2)


def test_a_rewritten_net_can_be_rewritten_again(tmp_path, tiny):
    once, twice = tmp_path / "once.pb", tmp_path / "twice.pb"
    shrink_hard(tiny, once, "--batch", 2048, share=0.3)
    shrink_hard(once, twice)
    init = tiny.with_name("init_net.pb")
    assert trained(twice, init, "--batch", 4) == trained(tiny, "--batch", 4)


def test_the_changes_come_from_the_cheapest_on(tmp_path):
    run = ["shrink", reference("caffe2/nets/resnet50_train/net.pb"), "--batch", 32, *BARE]
    run += ["-o", tmp_path / "small.pb", "--memory"]
    kinds, memory = [], 2**40
    for _ in range(4):
        result = answer(*run, memory, status=0)
        kinds.append({name for name, count in result["changes"].items() if count})
        memory = int(result["after"]["device_bytes"] / 0.9) - 2 * MIB
    assert kinds[:3] == [set(), {"in_place"}, {"in_place", "freed"}]
    assert kinds[3] >= {"in_place", "freed", "updated_early"}


def test_random_operators_run_once_and_repeats_are_held_back(tmp_path):
    net, small = RandomNet(1, layers=60).write(tmp_path), tmp_path / "small.pbtxt"
    result = shrink_hard(net, small, "--train", "--batch", 256)
    written = operators(small.read_text())
    assert sum(op["type"] == "Dropout" for op in written) == net.read_text().count("Dropout") > 0
    assert sum(bool(op["control_input"]) for op in written) == result["changes"]["recomputed"]
    norms = [op for op in written if op["type"] == "SpatialBN"]
    assert len(norms) > net.read_text().count("SpatialBN")
    assert len({op["output"][1] for op in norms}) == len(norms)


def test_what_was_not_changed_is_kept_as_it_was(tmp_path):
    net = reference("caffe2/nets/resnet50_train_memonger/net.pb")
    same, small = tmp_path / "same.pbtxt", tmp_path / "small.pbtxt"
    ophunt("shrink", net, "--memory", "1TiB", "-o", same, status=0)
    shrink_hard(net, small, "--batch", 32)

    def without_blobs(path):
        blobs = ("  input:", "  output:")
        lines = (op["text"].splitlines() for op in operators(path.read_text()))
        return [[line for line in op if not line.startswith(blobs)] for op in lines]

    after = without_blobs(small)
    for op in without_blobs(same):
        after.remove(op)
    for added in map("".join, after):
        assert "control_input" in added or '"Free"' in added or '"Copy"' in added
    assert "ophunt_flags" not in small.read_text()


LAYERS = "".join(operator("Softmax", f"b{i}", f"b{i + 1}") for i in range(8))


def freed_in(path):
    return {b for op in operators(path.read_text()) if op["type"] == "Free" for b in op["input"]}


def test_outputs_and_kept_blobs_survive(tmp_path):
    net = write(
        tmp_path, "net.pbtxt", LAYERS + operator("Softmax", "b2", "side") + 'external_output: "b4"'
    )
    small = tmp_path / "small.pbtxt"
    run = ["shrink", net, "--input", "b0=1024x1024", *BARE, "--memory", "40MiB", "-o", small]
    ophunt(*run, "--keep", "b[6]", status=0)
    assert freed_in(small) == {"b1", "b2", "b3", "b5", "b7"}
    assert "--keep 'c*' matches no blob" in refusal(*run, "--keep", "c*")


def test_a_value_that_has_an_alias_is_left_alone(tmp_path):
    text = operator("Exp", "x", "a") + operator("Alias", "a", "view") + operator("Relu", "a", "b0")
    net = write(tmp_path, "net.pbtxt", text + LAYERS + operator("Sum", "view b8", "y"))
    small = tmp_path / "small.pbtxt"
    shrink_hard(net, small, "--input", "x=1024x1024")
    assert not freed_in(small) & {"a", "view"}
    (relu,) = (op for op in operators(small.read_text()) if op["type"] == "Relu")
    assert relu["input"] != relu["output"]


def test_tight_is_written_and_too_small_is_not(tmp_path):
    net, small = write(tmp_path, "net.pbtxt", LAYERS), tmp_path / "small.pb"
    run = ["shrink", net, "--input", "b0=1024x1024", *BARE, "-o", small, "--memory"]
    least = 4 * 4 * MIB  # the input, the result, and one operator's two
    result = answer(*run, least - 1, status=1)
    assert (result["verdict"], result["after"]["device_bytes"]) == ("oom", least)
    assert "nothing was written" in ophunt(*run, least - 1).stdout
    assert not small.exists()
    assert "only just fits" in ophunt(*run, least, status=0).stdout
    assert answer(small, *BARE, "--memory", least, "--no-remedies")["verdict"] == "tight"


def test_the_result_warns_of_what_could_turn_its_verdict(tmp_path):
    config = ROOT / "docs/examples/faster_rcnn.yaml"
    run = ["shrink", config, "--memory", "2000M", "--set", "EXTRA=1", "-o", tmp_path / "small.pb"]
    warnings = " ".join(answer(*run, status=0)["warnings"])
    assert "EXTRA" in warnings and "portrait and landscape" in warnings


@pytest.mark.parametrize("executor", ["simple", "dag"])
def test_a_parallel_executor_is_a_warning(tmp_path, executor):
    net = write(tmp_path, "net.pbtxt", f'{LAYERS} type: "{executor}"')
    result = shrink_hard(net, tmp_path / "small.pb", "--input", "b0=1024x1024")
    assert bool(result["warnings"]) == (executor == "dag")


def test_what_cannot_be_rewritten_is_refused(tmp_path):
    out = ["-o", tmp_path / "small.pb"]
    assert "-o small.pb" in refusal("shrink", "small-convnet", "--card", "t4")
    assert "--card or --memory" in refusal("shrink", "small-convnet", *out)
    assert "only a Caffe2 net" in refusal("shrink", "ce2p", "--card", "t4", *out)
    assert "name it" in refusal(
        "shrink", "small-convnet", "--card", "t4", "-o", tmp_path / "a.onnx"
    )
    net = write(tmp_path, "net.pbtxt", LAYERS)
    refusal("shrink", net, "--input", "b0=4x4", "--card", "t4", "-o", net)
    assert [path.name for path in tmp_path.iterdir()] == ["net.pbtxt"]
    assert net.read_text() == LAYERS


def test_the_remedy_comes_before_those_that_change_what_is_learnt(tmp_path):
    run = ["cbnet-dual-x152", "--card", "1080ti"]
    remedies = {each["options"][0]: each for each in answer(*run, status=1)["remedies"]}
    assert list(remedies).index("--shrink") < list(remedies).index("--scale")
    result = answer("shrink", *run, "-o", tmp_path / "small.pb")
    assert remedies["--shrink"]["device_bytes"] == result["after"]["device_bytes"]
    assert f"{math.ceil(100 * result['extra_compute'])}% of" in remedies["--shrink"]["advice"]


def test_the_remedy_for_a_model_names_its_modules():
    run = [reference("pytorch/onnx/resnet50.onnx"), "--train", "--input", "128x3x224x224"]
    run += ["--memory", "9GiB"]
    (remedy,) = (r for r in answer(*run, status=1)["remedies"] if r["options"] == ["--shrink"])
    assert remedy["verdict"] == "fits"
    assert "checkpoint on layer1.0, layer1.1" in remedy["advice"]
    assert "layer4" not in remedy["advice"]


@needs_external
@pytest.mark.parametrize("card, most_extra", [("1080ti", 0.15), ("GTX 1060 6GB", 1)])
def test_the_real_cbnet_fits(tmp_path, card, most_extra):
    folder, small = EXTERNAL / "detectron/cbnet-dual-x152", tmp_path / "small.pb"
    result = answer("shrink", folder / "net.pbtxt", "--card", card, "-o", small, status=0)
    assert 0 < result["extra_compute"] <= most_extra
    given = [folder / "param_init_net.pbtxt", "--config", folder / "config.yaml"]
    for companions in [], given:
        again = answer(small, *companions, "--card", card, status=0)
        assert again["verdict"] == "fits"
        assert again["peak"]["device_bytes"] == result["after"]["device_bytes"]


@needs_external
@pytest.mark.parametrize("name", ZOO)
def test_a_zoo_net_fits_half_its_memory(tmp_path, name):
    net = EXTERNAL / "detectron/zoo" / name / "net.pb"
    half = peak("device_bytes", net) // 2
    result = answer("shrink", net, "--memory", half, "-o", tmp_path / "small.pb", status=0)
    assert result["verdict"] == "fits"


@needs_external
def test_inference_keeps_what_the_mask_net_reads(tmp_path):
    name, small = "e2e_mask_rcnn_R-50-FPN_1x", tmp_path / "small.pbtxt"
    net, zoo = EXTERNAL / f"detectron/inference/{name}/net.pb", EXTERNAL / f"detectron/zoo/{name}"
    shrink_hard(net, small, zoo / "param_init_net.pb", "--config", zoo / "config.yaml")
    written = {blob for op in operators(small.read_text()) for blob in op["output"]}
    needed = {"rois", "cls_prob", "bbox_pred", "fpn_res2_2_sum", "fpn_res5_2_sum"}
    assert {f"gpu_0/{blob}" for blob in needed} <= written - freed_in(small)
    assert "gpu_0/data" not in written
