import getpass
import json
import resource
import socket
import zipfile

import pytest
from onnx_models import perceptron
from program import DATA, MIB, answer, needs_standin, ophunt, refusal, write

FAILING = [
    "small-convnet --train --batch 4096 --card 1060-3gb",
    "cbnet-dual-x152 --card 1080ti",
    "deeplab-resnet --memory 8GiB",
    "rfcn-leak --card p40",
    "rfcn --memory 2GiB",
    "ce2p --gpus 4 --card 1080ti",
    "fcn-segmentation --no-cudnn --memory 7GiB",
]
ENTRIES = {"manifest.json", "net.pb", "ops.csv", "repro.pbtxt"}
ENTRIES |= {"report.md", "report.json", "report.html"}


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes):
    entries = {**entries_of(path), **changes}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


@pytest.fixture
def bundle(tmp_path):
    ophunt(*FAILING[0].split(), "--report", tmp_path / "r.zip", status=1)
    return tmp_path / "r.zip"


@pytest.mark.parametrize("run", FAILING)
def test_replay_and_repro_fail_in_the_same_way(tmp_path, run):
    failure = answer(*run.split(), "--report", tmp_path / "r.zip", status=1)["failure"]
    assert (tmp_path / "r.zip").stat().st_size < 1e6
    replayed = answer("replay", "r.zip", cwd=tmp_path, status=1)
    assert (replayed["failure"], replayed["differences"]) == (failure, [])
    entries = entries_of(tmp_path / "r.zip")
    assert set(entries) == ENTRIES
    repro = write(tmp_path, "repro.pbtxt", entries["repro.pbtxt"])
    smallest = answer(repro, *run.split()[-2:], status=1)["failure"]
    for field in "type", "requested_bytes":
        assert smallest[field] == failure[field]


def test_replay_on_another_card_shows_what_differs(bundle):
    differences = answer("replay", bundle, "--card", "a100-80gb", status=0)["differences"]
    assert {"field": "verdict", "then": "oom", "now": "fits"} in differences


@needs_standin
def test_replay_on_a_gpu(bundle):
    gpu = {"SKIP_MATH": 1, "MIB": 3000}
    assert answer("replay", bundle, "--gpu", 0, standin=gpu, status=1)["source"] == "measured"


def test_no_weight_name_or_path_goes_in(tmp_path):
    folder = tmp_path / "secret-project"
    folder.mkdir()
    model = perceptron(folder)
    ophunt(model, "--batch", 60000, "--memory", "600MiB", "--report", folder / "r.zip", status=1)
    weights = model.read_bytes()[1000:1016]
    private = [weights, b"secret-project", f"/{getpass.getuser()}/".encode()]
    private += [socket.gethostname().encode()] * (len(socket.gethostname()) > 8)
    for name, content in entries_of(folder / "r.zip").items():
        assert not any(text in content for text in private), name
    assert answer("replay", folder / "r.zip", status=1)["differences"] == []


@pytest.mark.parametrize("stored", sorted(DATA.glob("bundle-format-*.zip")), ids=lambda p: p.name)
def test_bundles_of_every_format_still_open(stored):
    then = json.loads(entries_of(stored)["report.json"])
    now = answer("replay", stored, status=1)
    assert now["inputs"] == then["inputs"] and now["verdict"] == then["verdict"]
    assert now["peak"]["live_bytes"] == then["peak"]["live_bytes"]


def test_the_current_format_has_a_stored_example(bundle):
    version = json.loads(entries_of(bundle)["manifest.json"])["format"]
    assert (DATA / f"bundle-format-{version}.zip").exists()


def test_a_later_format_asks_for_a_later_ophunt(bundle):
    rewrite(bundle, {"manifest.json": '{"format": 999}'})
    assert "999" in refusal("replay", bundle)


def test_replay_follows_no_path_and_writes_no_file(bundle, tmp_path):
    limit = ["--card", "1060-3gb", "-o", str(tmp_path / "planted"), "--config", "c.yaml"]
    rewrite(bundle, {"manifest.json": json.dumps({"format": 1, "limit": limit}), "../up": "x"})
    (tmp_path / "empty").mkdir()
    ophunt("replay", bundle, cwd=tmp_path / "empty", status=1)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "r.zip"]


def test_replay_caps_what_it_unpacks(bundle):
    rewrite(bundle, {"net.pb": bytes(300 * MIB)})
    assert "net.pb" in refusal("replay", bundle)


def test_a_damaged_bundle_is_named(bundle):
    bundle.write_bytes(bundle.read_bytes()[:-100])
    assert "cut short" in refusal("replay", bundle)


@pytest.mark.parametrize("option", ["--report", "-o"])
def test_a_full_disk_keeps_the_old_file(tmp_path, option):
    old = write(tmp_path, "r.zip", "old")
    done = ophunt("cbnet-dual-x152", option, old, limits={resource.RLIMIT_FSIZE: 1000}, status=2)
    assert "r.zip" in done.stderr
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"


def test_a_recording_opens_outside_its_bundle(tmp_path):
    """The fuzzer reaches the reader of recordings this way."""
    bundle = DATA / "bundle-format-2.zip"
    with zipfile.ZipFile(bundle) as archive:
        stored = json.loads(archive.read("report.json"))
        found = answer(write(tmp_path, "any", archive.read("recording.pb")))
    assert found["failure"]["requested_bytes"] == stored["failure"]["requested_bytes"]
