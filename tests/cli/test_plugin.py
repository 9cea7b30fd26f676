"""Operators of the user's own: --plugin and --like."""

import json
import subprocess
import zipfile

import pytest
import text_nets
from program import ROOT, answer, needs_standin, ophunt, refusal, write

EXAMPLE = (ROOT / "docs/examples/plugin/swish.c").read_text()
NET = 'op { input: "x" output: "y" type: "ScaledSwish" arg { name: "beta" f: 2 } }'


def build(folder, old="", new=""):
    """The example, with one piece of its source replaced."""
    assert old in EXAMPLE
    source = write(folder, "plugin.c", EXAMPLE.replace(old, new, 1))
    library = folder / "secret-name.so"
    include = ROOT / "harness/include"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", include, source, "-o", library, "-lm"], check=True
    )
    return library


@pytest.fixture(scope="module")
def swish(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plugin"))


def test_the_example_passes_its_checks_and_is_listed(swish):
    checked = answer("test", "--plugin", swish, "--op", "ScaledSwish", status=0)
    assert checked["passed"] >= 2 and checked["failed"] == 0
    assert "ScaledSwish" in ophunt("ops", "--plugin", swish).stdout


@pytest.mark.parametrize(
    "old, new, finding",
    [
        ("    return 0;\n", "    y[input.count] = 1;\n    return 0;\n", "memory check"),
        ("dx[i] = dy[i] * gate *", "dx[i] = dy[i] *", "gradient check"),
        ("y[i] = x[i] / (1 +", "y[i] = x[i] / (2 +", "should be"),
    ],
    ids=["writes past its output", "wrong gradient", "wrong value"],
)
def test_a_faulty_plug_in_is_caught(tmp_path, old, new, finding):
    done = ophunt("test", "--plugin", build(tmp_path, old, new), "--op", "ScaledSwish", status=1)
    assert finding in done.stdout


@pytest.mark.parametrize(
    "device",
    [[], ["--cpu"], pytest.param(["--gpu", 0], marks=needs_standin)],
    ids=["predicted", "cpu", "gpu"],
)
def test_a_plug_in_trains_on_any_device(swish, device):
    command = ["op", "ScaledSwish", "--plugin", swish, "--input", "4x256", "--train", *device]
    run = answer(*command, standin={} if "--gpu" in device else None)
    assert run["ops"][-1]["type"] == "ScaledSwishGradient"
    assert run["peak"]["live_bytes"] == 4 * (4 * 4 * 256)  # X, Y and their gradients


def test_a_plug_in_s_refusal_reaches_the_user(swish):
    message = refusal("op", "ScaledSwish", "--plugin", swish, "--input", "4:int32")
    assert "the input must be float32" in message


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("OPHUNT_PLUGIN_VERSION", "99", "version 99"),
        ("ophunt_plugin ophunt_plugin_table", "ophunt_plugin other", "ophunt_plugin_table"),
        ("(I0 G0) -> D0", "(input)", "write its gradient like"),
        (".plan = plan,", "", "has no `plan`"),
    ],
)
def test_a_plug_in_that_cannot_be_used_is_refused(tmp_path, old, new, cause):
    assert cause in refusal("ops", "--plugin", build(tmp_path, old, new))


def test_a_file_that_is_no_library_is_refused(tmp_path):
    assert "-shared" in refusal("ops", "--plugin", write(tmp_path, "swish.c", EXAMPLE))


def test_a_bundle_neither_holds_nor_loads_a_plug_in(tmp_path, swish):
    net, bundle = write(tmp_path, "net.pbtxt", NET), tmp_path / "report.zip"
    first = answer(net, "--input", "x=4x256", "--plugin", swish, "--report", bundle)
    with zipfile.ZipFile(bundle) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert not any(b"secret-name" in content for content in members.values())
    assert "ScaledSwish" in refusal("replay", bundle)
    assert answer("replay", bundle, "--plugin", swish)["peak"] == first["peak"]

    # Even a bundle that asks for one does not get it.
    manifest = json.loads(members["manifest.json"])
    members["manifest.json"] = json.dumps({**manifest, "limit": ["--plugin", str(swish)]})
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    refusal("replay", bundle)


AFFINE = """
op { input: "x" input: "s" input: "b" output: "y" type: "MyAffine" arg { name: "mine" i: 1 } }
op { input: "s" input: "dy" output: "dx" type: "MyAffineGradient" }
"""
AFFINE_INPUTS = [f"--input={given}" for given in ("x=2x8x9x9", "dy=2x8x9x9", "s=8", "b=8")]


def test_an_operator_and_its_gradient_behave_like_known_ones(tmp_path):
    own = write(tmp_path, "own.pbtxt", AFFINE)
    plain = AFFINE.replace("MyAffine", "AffineChannel").replace('arg { name: "mine" i: 1 }', "")
    known = answer(write(tmp_path, "known.pbtxt", plain), *AFFINE_INPUTS)
    assert "--like" in refusal(own, *AFFINE_INPUTS)
    run = answer(own, *AFFINE_INPUTS, "--like", "MyAffine=AffineChannel")
    assert run["blobs"] == known["blobs"] and run["peak"] == known["peak"]
    assert [row["type"] for row in run["ops"]] == ["MyAffine", "MyAffineGradient"]
    assert any("MyAffine" in warning for warning in run["warnings"])


def test_a_net_trains_through_a_likeness_and_replays_with_it(tmp_path):
    init = write(tmp_path, "init.pbtxt", text_nets.INIT)
    options = [init, *text_nets.INPUT, "--train", "--batch", 4, "--scale", 2]
    known = answer(write(tmp_path, "known.pbtxt", text_nets.NET), *options)
    own_type = '"MyConv" arg { name: "mine" i: 1 }'
    own = write(tmp_path, "own.pbtxt", text_nets.NET.replace('"Conv"', own_type))
    run = answer(own, *options, "--like", "MyConv=Conv", "--report", tmp_path / "report.zip")
    assert run["peak"] == known["peak"] == answer("replay", tmp_path / "report.zip")["peak"]


@pytest.mark.parametrize(
    "like, cause",
    [
        ("MyAffine", "MyOp=AffineChannel"),
        ("MyAffine=AffineChanel", "AffineChannel"),
        ("MyAfine=AffineChannel", "the net has no operator MyAfine"),
    ],
)
def test_a_likeness_that_cannot_hold_is_refused(tmp_path, like, cause):
    assert cause in refusal(write(tmp_path, "own.pbtxt", AFFINE), *AFFINE_INPUTS, "--like", like)
