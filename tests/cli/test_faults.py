"""Inputs that once got a wrong answer. Expected values come from a formula, from PyYAML, or from
the same model in a form that was always read right."""

import os
import re
import shutil
import textwrap
import zipfile

import numpy as np
import onnx
import onnx_models
import pytest
from benchmarks import scaling
from onnx_models import node
from program import (
    EXTERNAL,
    GIB,
    MIB,
    REFERENCE,
    ROOT,
    answer,
    needs_external,
    needs_standin,
    ophunt,
    peak,
    refusal,
    unsanitized,
    write,
)

FAULTS = REFERENCE / "faults"
EXPORTS = REFERENCE / "pytorch/onnx"
MORE = EXTERNAL / "caffe2/more"
CONFIG = ROOT / "docs/examples/faster_rcnn.yaml"


def gib(size):
    return round(size / GIB, 1)


def warns(run, words):
    return any(words in warning for warning in run["warnings"])


@pytest.mark.parametrize("model", ["twoloss", "twoloss_tuple"])
def test_a_returned_loss_is_trained_from(model):
    run = answer(FAULTS / f"{model}.onnx", "--train", "--input", "32x3x512x512", "--card", 4090)
    assert (run["verdict"], gib(run["peak"]["live_bytes"])) == ("oom", 30.1)


@pytest.mark.parametrize("model, weights", [("mse", 84), ("bce", 84), ("soft", 36)])
def test_every_weight_learns_from_a_scalar_output(model, weights):
    run = answer(FAULTS / f"{model}.onnx", "--train", "--batch", 2)
    assert run["peak"]["kinds"]["optimizer"] == 4 * weights


def test_scores_with_layers_of_their_own_train_beside_a_loss(tmp_path):
    nodes = [
        node("Gemm", "x a.weight", "scores", transB=1),
        node("SoftmaxCrossEntropyLoss", "scores labels", "loss"),
        node("Gemm", "x b.weight", "more", transB=1),
    ]
    weights, labels = {"a.weight": (3, 8), "b.weight": (100, 8)}, {"labels": np.array([0, 1])}
    path = onnx_models.save(tmp_path, nodes, [2, 8], weights, constants=labels)
    assert answer(path, "--train")["peak"]["kinds"]["optimizer"] == 4 * 103 * 8


def test_soft_labels_give_the_cross_entropy(tmp_path):
    labels = np.array([[0.25, 0.75], [1, 0]], "f")
    nodes = [
        node("Mul", "x zero", "nothing"),
        node("Add", "nothing scores", "shifted"),
        node("SoftmaxCrossEntropyLoss", "shifted labels", "loss"),
    ]
    constants = {"zero": np.zeros((), "f"), "scores": labels * 2, "labels": labels}
    path = onnx_models.save(tmp_path, nodes, [2, 2], {}, constants=constants)
    types = [op["type"] for op in answer(path, "--cpu")["ops"]]
    assert types[2:] == ["LogSoftmax", "Mul", "ReduceSum", "ReduceMean", "Neg"]


def test_scalar_losses_of_several_gpus_are_stacked():
    run = answer(FAULTS / "twoloss.onnx", "--train", "--gpus", 3, "--batch", 2)
    assert [op["shape"] for op in run["ops"] if op["output"].endswith("_gathered")] == [[3]]


def test_folded_batch_norm_is_a_warning_beside_the_verdict():
    run = ["--train", "--batch", 150, "--card", 3090]
    assert warns(answer(FAULTS / "cbr_default.onnx", *run), "BatchNorm")
    verdict = ophunt(FAULTS / "cbr_default.onnx", *run).stdout.split("\n\n")[-1]
    assert verdict.startswith("Fits") and "warning: BatchNorm" in verdict
    assert (
        ophunt(FAULTS / "cbr_default.onnx", *run).stdout.count(verdict.split("warning: ")[1]) == 1
    )
    whole = answer(FAULTS / "cbr_snippet.onnx", *run)
    assert whole["verdict"] == "oom" and not whole["warnings"]


def test_a_traced_loop_over_the_batch_is_noticed():
    run = answer(FAULTS / "chunked.onnx", "--train", "--input", "64x3x512x512", "--card", 4090)
    assert warns(run, "does not follow the input's batch")
    assert not answer(EXPORTS / "vit_b_16.onnx", "--input", "64x3x224x224")["warnings"]


def test_training_an_export_points_to_the_program():
    assert ophunt(FAULTS / "mse.onnx", "--train").stdout.count("-- python train.py") == 1
    assert "-- python" not in ophunt(FAULTS / "mse.onnx").stdout


@pytest.mark.parametrize("key", ["IMS_PER_BATCH", "SOLVER.IMS_PER_BATCH", "MODEL.IMS_PER_BATCH"])
def test_a_key_outside_its_section_is_refused(tmp_path, key):
    wanted = "did you mean 'TRAIN.IMS_PER_BATCH'"
    assert wanted in refusal(CONFIG, "--set", f"{key}=8")
    assert wanted in refusal(write(tmp_path, "c.yaml", CONFIG.read_text() + f"{key}: 8\n"))


def test_an_unknown_key_at_the_top_is_not_dropped_in_silence(tmp_path):
    config = write(tmp_path, "c.yaml", CONFIG.read_text() + "EXTRA_BRANCHES: 3\nRNG_SEED: 1\n")
    assert len(answer(config)["warnings"]) == 1 and warns(answer(config), "EXTRA_BRANCHES")


def test_a_set_that_changes_nothing_is_named(tmp_path):
    wide, net = ["--set", "FAST_RCNN.MLP_HEAD_DIM=4096"], tmp_path / "net.pb"
    assert not answer(CONFIG, *wide, "--set", "TRAIN.MAX_SIZE=640", "--memory", "1G")["warnings"]
    assert warns(answer(CONFIG, "--set", "TEST.SCALE=1200"), "TEST.SCALE changes nothing")
    assert not answer(CONFIG, "--set", "TEST.SCALE=1200", "--infer")["warnings"]
    assert warns(answer(CONFIG, "--set", "NUM_GPUS=2", "--gpus", 1), "NUM_GPUS is ignored")
    assert "--set VIS changes no size." in answer(CONFIG, "--set", "VIS=True")["assumptions"]
    ophunt("shrink", CONFIG, "--memory", "1TiB", "-o", net)
    assert warns(answer(net, *wide), "MLP_HEAD_DIM changes nothing")


@pytest.mark.parametrize(
    "name, shape",
    [("dup_section", [608, 1344]), ("merge", [800, 1344]), ("underscore", [800, 1344])],
)
def test_yaml_is_read_as_pyyaml_reads_it(name, shape):
    assert answer(FAULTS / f"{name}.yaml")["inputs"]["gpu_0/data"][2:] == shape


@pytest.mark.parametrize(
    "section, width",
    [
        ("<<: [{MAX_SIZE: 640}, {MAX_SIZE: 960}]", 640),
        ("MAX_SIZE: 0x400", 1024),
        ("MAX_SIZE: 01400", 768),
        ("MAX_SIZE: 640\n  ASPECT_GROUPING: YES", 640),
    ],
)
def test_more_of_yaml_1_1(tmp_path, section, width):
    text = (FAULTS / "underscore.yaml").read_text().replace("MAX_SIZE: 1_333", section)
    assert answer(write(tmp_path, "c.yaml", text))["inputs"]["gpu_0/data"][3] == width


def test_a_config_that_detectron_dumped_is_read(tmp_path):
    attr_dict = "!!python/object/new:detectron.utils.collections.AttrDict"
    section = (
        f"TRAIN: {attr_dict}\n  dictitems:\n    MAX_SIZE: 640\n    SCALES: !!python/tuple [320]"
    )
    state = "state: {__immutable__: true}"
    model = CONFIG.read_text().split("TRAIN:")[0]
    entries = textwrap.indent(f"{model}{section}\n  {state}\n", "  ")
    run = answer(write(tmp_path, "c.yaml", f"{attr_dict}\ndictitems:\n{entries}{state}\n"))
    assert run["inputs"]["gpu_0/data"][2:] == [320, 640] and not run["warnings"]


def test_a_second_document_is_refused(tmp_path):
    text = CONFIG.read_text() + "---\nTRAIN:\n  IMS_PER_BATCH: 8\n"
    assert "second document" in refusal(write(tmp_path, "c.yaml", text))


@unsanitized
def test_a_config_named_dual_is_doubted(tmp_path):
    config = write(tmp_path, "e2e_dual-R-50.yaml", CONFIG.read_text())
    dual = peak("device_bytes", config, "--set", "OPHUNT.BACKBONES=2")
    assert warns(answer(config), f"{gib(dual)} GiB; add --set OPHUNT.BACKBONES=2")
    assert not answer(config, "--set", "OPHUNT.BACKBONES=1")["warnings"]


def test_an_assumption_is_a_warning_only_where_it_would_turn_the_verdict(tmp_path):
    run = [onnx_models.perceptron(tmp_path), "--train", "--batch", 1, "--context", 0]
    assert not answer(*run, "--memory", "1G")["warnings"]
    needed = peak("device_bytes", CONFIG)
    mixed = peak("device_bytes", CONFIG, "--set", "TRAIN.ASPECT_GROUPING=False")
    assert warns(answer(CONFIG, "--memory", (needed + mixed) // 2), "portrait and landscape")
    assert not answer(CONFIG, "--memory", mixed)["warnings"]


@pytest.mark.parametrize("optimizer, copies", [("sgd", 1), ("momentum", 2), ("adam", 4)])
def test_weight_decay_copies_every_gradient(tmp_path, optimizer, copies):
    run = [onnx_models.perceptron(tmp_path), "--train", "--batch", 1, "--optimizer", optimizer]
    assert any("weight decay" in line for line in answer(*run)["assumptions"])
    held = answer(*run, "--weight-decay")["peak"]["kinds"]["optimizer"]
    assert held == copies * 4 * 110_000


@pytest.mark.parametrize("option", ["--keep-grads", "--weight-decay", "--attention=fused"])
def test_an_option_that_changes_nothing_gets_a_warning(option):
    assert warns(answer("small-convnet", option), option.split("=")[0])


@pytest.mark.parametrize(
    "command",
    [
        ["cards", "--train"],
        ["test", "--op", "Relu", "--input", "1x3x8x8"],
        ["small-convnet", "--with", "autocast"],
        ["nets", "--batch", "2"],
    ],
)
def test_an_option_of_another_command_gets_a_warning(command):
    option = next(word for word in reversed(command) if word.startswith("--"))
    assert f"{option} does not apply" in ophunt(*command, status=0).stderr


def test_a_report_is_written_or_refused(tmp_path):
    assert "--report" in refusal("cards", "--report", tmp_path / "r.zip")


@unsanitized
def test_the_five_steps_below_a_fit_fit_too():
    run = [EXPORTS / "resnet50_default.onnx", "--train", "--memory", "2G"]
    largest = answer("fit", *run)["max_batch"]
    batches = range(largest - 5, largest + 2)
    failed = [answer(*run, "--no-remedies", "--batch", n)["verdict"] == "oom" for n in batches]
    assert failed == [False] * 6 + [True]


@unsanitized
@pytest.mark.parametrize("high", [1.27, 1.29])
def test_the_seed_does_not_decide_a_ranges_verdict(high):
    run = ["deeplab-resnet", "--memory", "11G", "--scale", f"0.5:{high}", "--no-remedies"]
    assert len({answer(*run, "--seed", seed)["verdict"] for seed in range(4)}) == 1


@unsanitized
def test_a_roomy_cards_cache_is_not_called_a_need():
    peaks = [
        answer("deeplab-resnet", "--no-remedies", "--card", card)["peak"]
        for card in ("p40", "t4", "a100-80gb")
    ]
    assert len({each["device_bytes"] - each["context_bytes"] for each in peaks}) == 1


def test_a_leaks_figures_agree():
    run = ["rfcn-leak", "--memory", "3000M", "--no-remedies"]
    open_ended, long = answer(*run), answer(*run, "--iters", 200)
    assert open_ended["growth"]["oom_iteration"] == long["growth"]["oom_iteration"]
    assert long["peak"]["device_bytes"] > 3000 * MIB
    for figures in long["peak"], long["failure"]:
        assert sum(figures["kinds"].values()) == figures["tensor_bytes"]


def test_sibling_branches_have_weights_of_their_own():
    assert peak("live_bytes", FAULTS / "branch_same_name2.onnx") // MIB == 512


@pytest.mark.parametrize("order", [1, -1])
def test_the_batch_leaves_given_weights_alone(order):
    inputs = [["--input", "X=1x3x224x224"], ["--input", "W=64x3x3x3"]][::order]
    found = answer("fit", FAULTS / "conv.pbtxt", *inputs[0], *inputs[1], "--card", "1080ti")
    assert found["max_batch"] == 827


@unsanitized
def test_free_dead_frees_the_gradients_of_parameters():
    real = 10.486 * GIB  # the real net, after Caffe2's own release_blobs_when_used
    remedies = answer("cbnet-dual-x152", "--card", "1080ti")["remedies"]
    (remedy,) = (each for each in remedies if each["options"] == ["--free-dead"])
    assert remedy["verdict"] == "tight" and "dont_free_blobs" in remedy["advice"]
    assert real <= remedy["device_bytes"] < 1.01 * real


@unsanitized
def test_a_long_backward_pass_shares_its_gradients(tmp_path):
    layers, activation = 21_000, 4 * 1024 * 64
    net = write(tmp_path, "net.pbtxt", scaling.trained_chain(layers))
    run = [net, "--input", "data=1024x64", "--train", "--memonger"]
    assert peak("kinds", *run)["gradient"] < 5 * activation


def test_a_volume_is_scaled_on_all_three_sides():
    run = [FAULTS / "u3d.onnx", "--train", "--input", "1x1x256x256x256", "--card", 4090]
    assert answer(*run, "--scale", 0.5)["inputs"]["input"] == [1, 1, 128, 128, 128]
    assert re.search(r"(\d+)x\1x\1\b", answer(*run)["remedies"][-1]["advice"])
    clip = answer(FAULTS / "u3d.onnx", "--input", "1x1x16x128x128", "--scale", 0.5)
    assert clip["inputs"]["input"] == [1, 1, 16, 64, 64]


def test_bfloat16_needs_a_card_that_has_it():
    run = [FAULTS / "sdpa_bf16.onnx", "--batch", 1]
    capabilities = {card["name"]: card["capability"] for card in answer("cards")["cards"]}
    assert float(capabilities[answer(*run)["smallest_card"]["name"]]) >= 8
    assert warns(answer(*run, "--card", "p40"), "bfloat16")


@pytest.mark.parametrize("option", ["-o", "--report"])
def test_no_output_replaces_an_input(tmp_path, option):
    net = shutil.copy(FAULTS / "conv.pbtxt", tmp_path)
    shapes = write(tmp_path, "input.txt", "X=1x3x8x8:float32 \t\nW=4x3x3x3 \n")
    (tmp_path / "link").symlink_to(net)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for destination in net, shapes, tmp_path / "link":
        assert "inputs" in ophunt(net, option, destination, status=2).stderr
    with open(net) as piped:
        ophunt("-", "--input=X=1x3x8x8", "--input=W=4x3x3x3", option, net, status=2, stdin=piped)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_replay_keeps_its_bundle(tmp_path):
    bundle = tmp_path / "b.zip"
    ophunt("small-convnet", "--report", bundle)
    assert "inputs" in refusal("replay", bundle, "-o", bundle)
    assert "each its own" in refusal("small-convnet", "-o", bundle, "--report", bundle)
    assert zipfile.is_zipfile(bundle)


def test_a_replaced_file_keeps_its_mode_and_a_read_only_one_stays(tmp_path):
    path = write(tmp_path, "out.txt", "old")
    path.chmod(0o400)
    assert "read-only" in refusal("cards", "-o", path) and path.read_text() == "old"
    path.chmod(0o640)
    ophunt("cards", "-o", path)
    assert os.stat(path).st_mode & 0o777 == 0o640 and "GTX" in path.read_text()


def test_no_typed_path_enters_a_bundle(tmp_path):
    bundle = tmp_path / "b.zip"
    ophunt(CONFIG, "--set", "TRAIN.WEIGHTS=/home/someone/w.pkl", "--report", bundle)
    with zipfile.ZipFile(bundle) as archive:
        assert not any(b"someone" in archive.read(name) for name in archive.namelist())
    assert answer("replay", bundle)["differences"] == []


def test_what_ophunt_asks_for_is_accepted():
    asked = re.findall(r"--input (\w+)=SHAPE", refusal(FAULTS / "unk.pbtxt"))
    assert sorted(asked) == ["t", "x"]
    ophunt(FAULTS / "unk.pbtxt", *(f"--input={name}=4x4" for name in asked), status=0)


def test_all_that_a_net_lacks_is_in_one_message(tmp_path):
    net = """op{input:"x" output:"a" type:"Relu" arg{name:"first" i:1}}
             op{input:"a" output:"b" type:"Mine"} op{input:"b" output:"c" type:"Yours"}
             op{input:"c" output:"d" type:"Tanh" arg{name:"second" i:1}}"""
    message = refusal(write(tmp_path, "n.pbtxt", net), "--input", "x=2x2")
    for words in "Mine, Yours", "--ignore-arg first --ignore-arg second":
        assert words in message


def test_an_unknown_readers_fixed_size_leaves_the_batch_to_search():
    found = answer("fit", FAULTS / "fixed.pbtxt", "--input", "data=2x3x8x8", "--memory", "520M")
    assert found["max_scale"] is None
    # 20 MiB hold 192 inputs and 10 scores for each sample, less what whole pages of 2 MiB waste.
    assert 14 * MIB < found["max_batch"] * 4 * 202 <= 20 * MIB


def test_labels_that_the_init_net_fills_follow_the_batch(tmp_path):
    fill = 'op{{output:"{}" type:"ConstantFill" arg{{name:"shape" {}}} {}}}\n'.format
    init = (
        fill("data", "ints:32 ints:8", "")
        + fill("w", "ints:4 ints:8", "")
        + fill("b", "ints:4", "")
    )
    init += fill("label", "ints:32", 'arg{name:"dtype" i:2}')
    net = """op{input:"data" input:"w" input:"b" output:"y" type:"FC"}
             op{input:"y" input:"label" output:"p" output:"loss" type:"SoftmaxWithLoss"}"""
    run = answer(write(tmp_path, "net.pbtxt", net), write(tmp_path, "i.pbtxt", init), "--batch", 5)
    assert run["inputs"] == {"data": [5, 8], "label": [5]}
    assert run["peak"]["kinds"]["input"] == 4 * 5 * 9


@needs_external
@unsanitized
def test_other_projects_nets_need_no_help():
    assert answer("fit", MORE / "rn50_null/net.pb", "--card", "1080ti")["max_batch"] == 75
    assert gib(peak("device_bytes", MORE / "zoo_faster_rcnn_c4/predict_net.pbtxt")) == 4.5
    config = next(MORE.glob("configs/*dual*"))
    assert warns(answer(config, "--card", "p100"), "19.6 GiB")


@pytest.mark.parametrize(
    "content, name, command",
    [
        (b"_BASE_: base.yaml\nMODEL:\n  MASK_ON: True\n", "Detectron2", "-- python"),
        (b"MODEL:\n  BACKBONE:\n    CONV_BODY: R-50\n", "maskrcnn-benchmark", "-- python"),
        (b"RESNETS:\n  IMAGENET_PRETRAINED_WEIGHTS: a.pth\n", "Detectron.pytorch", "-- python"),
        (b"GGUF\x03" + bytes(40), "GGUF", "ophunt explain"),
        (b"\x10" + bytes(7) + b'{"__metadata__":' + bytes(9), "safetensors", "-- python"),
    ],
)
def test_a_near_miss_is_named_with_the_command_that_serves(tmp_path, content, name, command):
    message = refusal(write(tmp_path, "file", content))
    assert name in message and command in message


def test_external_weights_may_have_two_dots_in_their_name(tmp_path):
    path = onnx_models.perceptron(tmp_path, batch=2)
    run = [path, "--train", "--cpu", "--iters", 1]
    inside = answer(*run)["iterations"][0]["loss"]
    onnx.save(onnx.load(str(path)), str(path), save_as_external_data=True, location="v1..data")
    assert answer(*run)["iterations"][0]["loss"] == inside
    assert "inputs" in refusal(*run, "-o", tmp_path / "v1..data")


@needs_standin
def test_a_measured_verdict_has_the_context_of_its_figures():
    gpu = {"SKIP_MATH": 1, "CONTEXT_MIB": 900}
    run = answer("small-convnet", "--gpu", 0, "--memory", "700M", standin=gpu)
    assert (run["verdict"], run["peak"]["context_bytes"]) == ("fits", 500 * MIB)


@needs_standin
def test_anothers_memory_is_not_called_our_context():
    gpu = {"SKIP_MATH": 1, "OTHERS_MIB": 3000, "CONTAINER": 1}
    in_container = answer("small-convnet", "--gpu", 0, standin=gpu)
    assert in_container["card"]["others_bytes"] == 3000 * MIB
    assert in_container["peak"]["context_bytes"] < 600 * MIB
    sliced = {"SKIP_MATH": 1, "MIG_SLICES": 7}
    assert "unknown" in ophunt("devices", standin=sliced).stdout
    run = answer("small-convnet", "--gpu", 0, standin=sliced)
    assert 0 < run["peak"]["context_bytes"] < 600 * MIB
    assert any("unknown" in line for line in run["assumptions"])


@needs_standin
def test_gpus_on_nvlink_belong_together():
    gpus = {"SKIP_MATH": 1, "GPUS": 4, "NVLINK": 1}
    assert not answer("small-convnet", "--gpus", 2, "--gpu", "0,3", standin=gpus)["warnings"]
    assert answer("devices", standin=gpus)["sets"] == [[0, 1, 2, 3]]


@needs_standin
@pytest.mark.parametrize(
    "fault, cause",
    [({"LAUNCH_ERROR": 222}, "driver is too old"), ({"LAUNCH_ERROR": 209}, "no code for the card")]
    + [({"CUDNN_ERROR": status}, "installation") for status in (3005, 3009)],
)
def test_errors_are_named_for_their_cause(fault, cause):
    assert cause in ophunt("small-convnet", "--gpu", 0, standin=fault, status=3).stderr
