import pickle
import zipfile

import pytest
from onnx_models import perceptron
from program import BUILD, answer, ophunt, peak, refusal, write
from text_nets import CONFIG, INIT, INPUT, LIVE_BYTES, NET, chain

SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
    "comments": lambda text: ("# mine\n" + text.replace("\n", "  # so\n", 1)).encode(),
    "tabs": lambda text: text.replace("\n  ", "\n\t").replace(": ", ":\t").encode(),
    "one tab": lambda text: text.replace("\n  ", "\n\t", 1).encode(),
    "fence": lambda text: f"Here it is:\n```text\n{text}```\nThanks!\n".encode(),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0\u00a0").encode(),
}
LOG = """RuntimeError: CUDA out of memory.
  Tried to allocate 2.00 GiB (GPU 1; 8.00 GiB total capacity)
"""


@pytest.fixture
def net(tmp_path):
    write(tmp_path, "init_net.pbtxt", INIT)
    return write(tmp_path, "net.pbtxt", NET)


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_net_as_people_save_it(tmp_path, saved):
    files = write(tmp_path, "a", saved(NET)), write(tmp_path, "b", saved(INIT))
    assert peak("live_bytes", *files, *INPUT) == LIVE_BYTES


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_config_as_people_save_it(tmp_path, saved):
    result = answer(write(tmp_path, "a", saved(CONFIG)))
    assert result["inputs"]["gpu_0/data"] == [2, 3, 512, 864]
    assert result["peak"] == answer(write(tmp_path, "b", CONFIG))["peak"]


@pytest.mark.parametrize("saved", [SAVED[name] for name in SAVED if name != "comments"])
def test_a_log_as_people_save_it(tmp_path, saved):
    found = answer("explain", write(tmp_path, "a", saved(LOG)))
    assert (found["gpu"], found["requested_bytes"], found["capacity_bytes"]) == (1, 2**31, 2**33)


def test_weights_that_are_made_up_are_named_when_they_are_computed_with(net):
    def says_so(*options):
        return any("made up" in line for line in answer(net, *INPUT, *options)["assumptions"])

    assert not says_so("--cpu")
    net.with_name("init_net.pbtxt").unlink()
    weights = "--input", "w=8x3x3x3"
    assert says_so("--cpu", *weights) and not says_so(*weights)


@pytest.mark.parametrize("size", ["11G", "11 GB", "11gib", "11264MiB", "11,264 MiB", "11811160064"])
def test_sizes_as_people_type_them(size):
    assert answer("small-convnet", "--memory", size)["card"]["bytes"] == 11 * 2**30


@pytest.mark.parametrize("shape", ["2,3,10,10", "[2, 3, 10, 10]", "(2,3,10,10)", "data=2×3×10×10"])
def test_shapes_as_people_type_them(net, shape):
    assert peak("live_bytes", net, "--input", shape) == LIVE_BYTES


@pytest.mark.parametrize("card", ["1080ti", "GTX 1080 Ti", "NVIDIA GeForce GTX 1080Ti", "1080-ti"])
def test_cards_as_people_type_them(card):
    assert answer("small-convnet", "--card", card)["card"]["name"] == "GTX 1080 Ti"


@pytest.mark.parametrize(
    "content, named",
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        ("<!DOCTYPE html>\n<html><body>op { }</body></html>", "HTML page"),
        (pickle.dumps({"blobs": {}}, protocol=2), "pickle"),
        ('layer { name: "a" type: "Convolution" }', "Caffe prototxt"),
        ('node { name: "x" op: "Placeholder" }', "TensorFlow"),
        (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "TensorFlow"),
        ("", "empty"),
        (LOG, "ophunt explain"),
    ],
)
def test_near_misses_are_named(tmp_path, content, named):
    message = refusal(write(tmp_path, "net.pb", content))
    assert named in message and "net.pb" in message


def test_a_checkpoint_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pth", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    assert "checkpoint" in refusal(tmp_path / "model.pth")


def test_net_and_init_swapped(net):
    assert "swap" in refusal(net.with_name("init_net.pbtxt"), net, *INPUT)


@pytest.mark.parametrize(
    "words, meant",
    [("--crad 1080ti", "--card"), ("--card 1008ti", "1080ti"), ("--input dta=1x3x8x8", "data")],
)
def test_did_you_mean(words, meant):
    assert f"did you mean {meant}" in refusal("small-convnet", *words.split()).replace("'", "")


def test_an_ambiguous_card_lists_its_matches():
    message = refusal("small-convnet", "--card", "a100")
    assert "40GB" in message and "80GB" in message


def test_a_missing_shape_names_the_option(net):
    assert "--input data=" in refusal(net)


def test_shapes_that_disagree_name_the_operator(net):
    assert "operator 0, Conv" in refusal(net, "--input", "2x4x10x10")


def test_a_size_that_overflows(net):
    assert "overflows" in refusal(net, "--input", "4000000000x3x4000000000x4000000000")


def test_a_syntax_error_names_its_line(tmp_path):
    assert "line 3" in refusal(write(tmp_path, "a", NET.replace('type: "Relu"', "type: }")))


def test_unknown_operators_are_listed_and_never_counted_as_zero(tmp_path):
    text = chain(1, "Mine") + 'op { input: "b1" output: "b2" type: "Yours" }'
    run = [write(tmp_path, "a", text), "--input", "b0=10"]
    message = refusal(*run)
    assert all(word in message for word in ("Mine", "Yours", "--input b1=", "--input b2="))
    assert peak("live_bytes", *run, "--input", "b1=100", "--input", "b2=1000") == 4440


def test_an_unsupported_argument_is_not_ignored(net):
    net.write_text(NET.replace('"Relu"', '"Relu" arg { name: "slope" f: 0.5 }'))
    assert "slope" in refusal(net, *INPUT)


@pytest.mark.parametrize("model", [lambda _: BUILD / "net.pb", perceptron])
def test_a_file_that_is_cut_short(tmp_path, model):
    content = model(tmp_path).read_bytes()
    for length in len(content) // 3, len(content) - 1:
        assert "cut.pb" in refusal(write(tmp_path, "cut.pb", content[:length]))


@pytest.mark.parametrize("name", ["small-convnet", "cbnet-dual-x152", "rfcn-leak", "ce2p"])
def test_a_written_net_needs_what_the_bundled_one_does(tmp_path, name):
    ophunt("nets", name, "-o", tmp_path / "net.pb")
    assert answer(tmp_path / "net.pb")["peak"] == answer(name)["peak"]
