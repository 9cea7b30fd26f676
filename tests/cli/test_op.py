"""`ophunt op`, its sweeps, and --time."""

import csv

import pytest
from browser import needs_browser, page_after_scripts
from program import MIB, answer, needs_standin, ophunt, refusal, unsanitized

FLOAT = 4


def shapes(*arguments, **options):
    blobs = answer("op", *arguments, **options)["blobs"]
    return {blob["name"]: blob["shape"] for blob in blobs}


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (
            "Conv --input 2x8x20x20 --arg kernel=5 --arg stride=2 --arg dim_out=16",
            {"W": [16, 8, 5, 5], "b": [16], "Y": [2, 16, 8, 8]},
        ),
        (
            "Conv --input 2x8x20x20 --arg kernel=3 --arg group=4 --arg pads=1,1,1,1",
            {"W": [8, 2, 3, 3], "Y": [2, 8, 20, 20]},
        ),
        (
            "Conv --input 2x8x20x20 --arg kernel_shape=5,3 --runtime pytorch",
            {"W": [8, 8, 5, 3], "Y": [2, 8, 16, 18]},
        ),
        (
            "Conv --input 2x8x20x20 --arg kernel=5 --runtime pytorch",
            {"W": [8, 8, 5, 5], "Y": [2, 8, 16, 16]},
        ),
        (
            "ConvTranspose --input 1x8x5x5 --arg kernel=2 --arg stride=2 --arg dim_out=3",
            {"W": [8, 3, 2, 2], "Y": [1, 3, 10, 10]},
        ),
        ("FC --input 4x3x5x5 --arg dim_out=10", {"W": [10, 75], "Y": [4, 10]}),
        ("AffineChannel --input 1x1024x50x84", {"scale": [1024], "bias": [1024]}),
        ("MatMul --input 3x7 --input 7x2", {"X1": [7, 2], "Y": [3, 2]}),
    ],
)
def test_weights_follow_from_the_input_and_the_arguments(arguments, expected):
    found = shapes(*arguments.split())
    assert {name: found[name] for name in expected} == expected


def test_training_adds_the_gradients_of_input_and_weights():
    run = answer("op", "FC", "--input", "4x6", "--arg", "dim_out=10", "--train")
    assert run["ops"][-1]["type"] == "FCGradient"
    x, w, b, y = 4 * 6, 10 * 6, 10, 4 * 10
    assert run["peak"]["live_bytes"] == FLOAT * 2 * (x + w + b + y)


@needs_standin
@pytest.mark.parametrize("train", [[], ["--train"]], ids=["forward", "train"])
@pytest.mark.parametrize(
    "kind, shape",
    [("AffineChannel", "1x1024x50x84"), ("Conv", "1x8x20x20"), ("SpatialBN", "2x64x20x20")],
)
def test_the_stand_in_measures_what_is_predicted(kind, shape, train):
    command = ["op", kind, "--input", shape, *train]
    measured = answer(*command, "--gpu", 0, standin={})
    assert measured["source"] == "measured"
    assert measured["peak"]["live_bytes"] == answer(*command)["peak"]["live_bytes"]


@unsanitized
def test_every_operator_gets_an_answer_or_a_reason():
    listing = ophunt("ops", "--format", "csv").stdout
    kinds = {row["Name"] for row in csv.DictReader(listing.splitlines())}
    answered = 0
    for kind in kinds:
        done = ophunt("op", kind, "--input", "2x4x6x6", "--cpu", status=(0, 2))
        answered += done.returncode == 0
        assert done.returncode == 0 or kind in done.stderr
    assert answered > 100


def test_a_sweep_finds_the_batch_that_fills_the_card():
    # X and Y take 2 MiB each for an image, so 100 MiB hold 25 images.
    command = ["op", "Sigmoid", "--input", "1x2x512x512", "--memory", "100MiB", "--context", 0]
    swept = answer(*command, "--sweep", "batch")
    assert [point["value"] for point in swept["sweep"]] == [1, 2, 4, 8, 16, 32]
    assert all(point["device_bytes"] == 4 * MIB * point["value"] for point in swept["sweep"])
    assert swept["full_at"] == 26
    ophunt(*command, "--batch", 25, status=0)
    ophunt(*command, "--batch", 26, status=1)


def test_a_sweep_over_an_argument_or_the_scale():
    command = ["op", "MaxPool", "--input", "1x1x100x100"]
    swept = answer(*command, "--arg", "stride=1", "--sweep", "kernel=1:3")
    sizes = [point["tensor_bytes"] for point in swept["sweep"]]
    assert sizes == [FLOAT * (100**2 + side**2) for side in (100, 99, 98)]
    swept = answer("op", "Tanh", "--input", "1x1x100x100", "--sweep", "scale=2:2")
    assert [point["tensor_bytes"] for point in swept["sweep"]] == [2 * FLOAT * 200**2]


@needs_browser
def test_the_page_of_a_sweep_has_its_charts(tmp_path):
    command = ["op", "Relu", "--input", "1x8x8x8", "--sweep", "batch=1:3", "--cpu", "--time"]
    page = page_after_scripts(tmp_path, *command)
    assert page.count("<svg") == 4 and "Time for each batch" in page
    assert ">Kernel</th>" in page


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("Conv", "give its first input's shape"),
        ("Convv --input 1x2x3x3", "Conv"),
        ("Conv --input 8", "at least 3 axes"),
        ("Relu --input 8 --arg colour=red", "colour"),
        ("Relu --input 8 --arg kernel", "NAME=VALUE"),
        ("Relu --input 8 --sweep kernel=7:1", "--sweep kernel=7:1"),
        ("Shape --input 8 --train", "no gradient"),
        ("Relu --input 8 --cpu --time --iters 1", "--iters 2 or more"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    assert cause in refusal("op", *arguments.split())


def test_an_operator_replays_from_its_bundle(tmp_path):
    bundle = tmp_path / "op.zip"
    first = answer("op", "Conv", "--input", "2x8x20x20", "--train", "--report", bundle)
    again = answer("replay", bundle)
    assert again["differences"] == [] and again["peak"] == first["peak"]


@needs_standin
def test_time_is_the_device_s_clock_and_names_the_kernel():
    # The stand-in's clock moves by a millisecond for each event.
    rows = answer("small-convnet", "--batch", 1, "--gpu", 0, "--time", standin={})["ops"]
    assert [row["seconds"] for row in rows] == pytest.approx([0.001] * len(rows))
    kernels = {row["type"]: row["kernel"] for row in rows}
    assert kernels["Conv"].startswith("cuDNN") and kernels["FC"].startswith("cuBLAS")
    assert kernels["AffineChannel"] == "ophunt"


@pytest.mark.parametrize(
    "form, mark",
    [("table", " ms"), ("markdown", " ms"), ("html", " ms"), ("csv", ",seconds")],
)
def test_time_is_in_every_format_only_when_asked_for(form, mark):
    command = ["op", "Relu", "--input", "2x8", "--cpu", "--format", form]
    assert mark in ophunt(*command, "--time").stdout.split("<script")[0]
    assert mark not in ophunt(*command).stdout.split("<script")[0]


def test_a_prediction_says_that_it_cannot_be_timed():
    done = ophunt("small-convnet", "--time")
    assert "--time" in done.stderr and " ms" not in done.stdout
