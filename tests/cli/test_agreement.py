"""What must agree, on seeded random nets, sizes and limits."""

import csv
import html
import io
import random

import onnx_models
import pytest
from onnx_models import node
from program import MIB, SANITIZED, answer, needs_standin, ophunt, write

each_seed = pytest.mark.parametrize("seed", range(3 if SANITIZED else 12))


def caffe2_net(folder, draw, widths, side):
    lines, blob, channels = [], "data", 3
    fill = 'op{{output:"{}" type:"XavierFill" arg{{name:"shape" {}}}}}'.format
    for i, width in enumerate(widths):
        lines.append(fill(f"w{i}", f"ints:{width} ints:{channels} ints:3 ints:3"))
        arguments = 'arg{name:"kernel" i:3} arg{name:"pad" i:1}'
        lines.append(f'op{{input:"{blob}" input:"w{i}" output:"c{i}" type:"Conv" {arguments}}}')
        blob, channels = draw.choice([f"c{i}", f"r{i}"]), width
        lines.append(f'op{{input:"c{i}" output:"{blob}" type:"Relu"}}')
    options = draw.choice([[], ["--pool", "thc"], ["--pool", "cub"], ["--no-cudnn"]])
    return [
        write(folder, "net.pbtxt", "\n".join(lines)),
        "--input",
        f"data=1x3x{side}x{side}",
        *options,
    ]


def onnx_net(folder, draw, widths, side):
    nodes, weights, blob, channels = [], {}, "x", 3
    for i, width in enumerate(widths):
        weights[f"{i}.weight"] = (width, channels, 3, 3)
        nodes.append(node("Conv", f"{blob} {i}.weight", f"c{i}", f"/{i}/Conv", pads=[1] * 4))
        nodes.append(node(draw.choice(["Relu", "Tanh"]), f"c{i}", f"r{i}"))
        blob, channels = f"r{i}", width
    options = draw.choice(
        [[], ["--runtime", "pytorch-0.4"], ["--accumulate", 5], ["--optimizer", "adam"]]
    )
    return [onnx_models.save(folder, nodes, ["batch", 3, side, side], weights), *options]


def random_command(folder, seed, gpus=(1, 1, 3)):
    """A net that trains, with a batch, and a limit of 0.6 to 1.4 times what it needs."""
    draw = random.Random(seed)
    widths = [draw.choice([16, 48, 96]) for _ in range(draw.randint(2, 6))]
    net = (caffe2_net, onnx_net)[seed % 2](folder, draw, widths, draw.choice([64, 96, 128]))
    command = [*net, "--train", "--gpus", draw.choice(gpus), "--batch", draw.randint(8, 24)]
    command += ["--context", "64M"]
    need = answer(*command)["peak"]["device_bytes"]
    return [*command, "--memory", int(need * draw.uniform(0.6, 1.4)) // MIB * MIB]


@each_seed
def test_fit_and_direct_runs_on_both_sides(tmp_path, seed):
    command = random_command(tmp_path, seed)
    found = answer("fit", *command)
    for option, key, step in ("--batch", "max_batch", 1), ("--scale", "max_scale", 0.01):
        promised = found[f"at_{key}"]
        at = answer(*command, "--no-remedies", option, found[key])
        beyond = answer(*command, "--no-remedies", option, round(found[key] + step, 2))
        assert (at["verdict"], at["peak"]["device_bytes"]) == (
            promised["verdict"],
            promised["device_bytes"],
        )
        assert (beyond["verdict"], beyond["failure"]["op"]) == ("oom", promised["beyond"]["op"])


@each_seed
def test_remedies_and_their_options(tmp_path, seed):
    command = random_command(tmp_path, seed)
    command += ["--batch", 60]
    remedies = answer(*command, status=1)["remedies"]
    assert remedies
    for remedy in remedies:
        run = answer(*command, *remedy["options"], "--no-remedies")
        assert (run["verdict"], run["peak"]["device_bytes"]) == (
            remedy["verdict"],
            remedy["device_bytes"],
        )


@each_seed
def test_the_verdict_and_its_own_figures(tmp_path, seed):
    run = answer(*random_command(tmp_path, seed))
    peak, card = run["peak"], run["card"]["bytes"]
    figures = [
        peak[f"{name}_bytes"] for name in ("live", "tensor", "allocated", "reserved", "device")
    ]
    assert figures == sorted(figures)
    assert sum(peak["kinds"].values()) == peak["tensor_bytes"]
    assert sum(holder["bytes"] for holder in run["holders"]) == peak["tensor_bytes"]
    assert (
        (run["verdict"] == "oom") == (run["failure"] is not None) == (peak["device_bytes"] > card)
    )
    assert run["verdict"] != "fits" or peak["device_bytes"] <= card - card // 10


@each_seed
def test_the_five_formats(tmp_path, seed):
    command = random_command(tmp_path, seed)
    run = answer(*command)
    texts = {
        form: ophunt(*command, "--format", form).stdout
        for form in ("table", "markdown", "html", "csv")
    }
    headline = texts["table"].split("\n\n")[-1].splitlines()[0]
    assert headline.startswith(
        {"oom": "Out of memory", "tight": "Tight", "fits": "Fits"}[run["verdict"]]
    )
    assert headline in texts["markdown"].replace("\\", "") and headline in html.unescape(
        texts["html"]
    )
    rows = csv.DictReader(io.StringIO(texts["csv"]))
    assert [(row["type"], int(row["device_bytes"])) for row in rows] == [
        (op["type"], op["device_bytes"]) for op in run["ops"]
    ]


@each_seed
def test_a_run_and_its_replay(tmp_path, seed):
    run = answer(*random_command(tmp_path, seed), "--report", tmp_path / "b.zip")
    replay = answer("replay", tmp_path / "b.zip")
    assert replay["differences"] == []
    for field in "verdict", "peak", "failure", "ops", "iterations":
        assert replay[field] == run[field]


@needs_standin
@each_seed
def test_the_stand_in_and_a_prediction(tmp_path, seed):
    command = [*random_command(tmp_path, seed, gpus=[1]), "--card", "1080ti", "--no-remedies"]
    predicted, measured = answer(*command), answer(*command, "--gpu", 0, standin={"SKIP_MATH": 1})
    assert measured["peak"]["live_bytes"] == predicted["peak"]["live_bytes"]
    assert (measured["verdict"] == "oom") == (predicted["verdict"] == "oom")
