"""`ophunt diff`. Expected sizes follow from the shapes of the nets and programs."""

import copy
import csv
import json
import resource
import zipfile

import pytest
from program import DATA, GIB, MIB, REFERENCE, answer, ophunt, refusal, unsanitized, write
from snapshots import Device, at, save
from test_input_files import SAVED

RELEASED = DATA / "bundle-format-1.zip"  # small-convnet --train --batch 4096, by version 0.1.0
PROGRAM = DATA / "bundle-format-2.zip"
CONV1 = 32 * 64 * 64 * 4  # bytes of that blob for each image


def stored(folder, name, *arguments):
    ophunt(*arguments, "--no-remedies", "--format", "json", "-o", folder / name)
    return folder / name


def changes(found, grouping):
    return {row["name"]: row["change_bytes"] for row in found[f"by_{grouping}"]}


def report_in(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read("report.json"))


def compare(folder, old, new, *options, **settings):
    files = write(folder, "old", json.dumps(old)), write(folder, "new", json.dumps(new))
    return answer("diff", *files, *options, **settings)


def of_peak(device_bytes, **more):
    return {"schema": 1, "peak": {"device_bytes": device_bytes}, **more}


def test_a_larger_batch_of_a_net(tmp_path):
    old = stored(tmp_path, "old.json", "small-convnet", "--batch", 8)
    new = stored(tmp_path, "new.json", "small-convnet", "--batch", 108)
    found = answer("diff", old, new, status=1)
    assert (found["verdict"], found["warnings"]) == ("grew", [])
    assert (
        changes(found, "tensor")["conv1"] == changes(found, "operator")["SpatialBN"] == 100 * CONV1
    )
    assert changes(found, "kind")["input"] == 100 * 3 * 64 * 64 * 4
    assert "parameter" not in changes(found, "kind") and found["by_line"] == []
    grown = found["new"]["tensor_bytes"] - found["old"]["tensor_bytes"]
    assert sum(changes(found, "operator").values()) == sum(changes(found, "kind").values()) == grown
    assert "The peak shrank" in ophunt("diff", new, old, status=0).stdout
    assert ophunt("diff", old, old, status=0).stdout.startswith("The peak is the same")


def test_modules_of_an_onnx_model_with_their_layers_added_up(tmp_path):
    model = REFERENCE / "pytorch/onnx/resnet18.onnx"
    old, new = (
        stored(tmp_path, str(n), model, "--train", "--input", f"{n}x3x224x224") for n in (32, 64)
    )
    by_module = changes(answer("diff", old, new, status=1), "module")
    assert by_module["conv1"] == 32 * 64 * 112 * 112 * 4
    assert by_module["layer1/layer1.*/conv1"] == 2 * 32 * 64 * 56 * 56 * 4


def test_a_released_bundle_against_a_new_report(tmp_path):
    run = "small-convnet", "--train", "--card", "1060-3gb", "--batch"
    same = answer("diff", RELEASED, stored(tmp_path, "same", *run, 4096), status=0)
    assert same["by_operator"] == same["by_tensor"] == same["by_kind"] == []
    found = answer("diff", RELEASED, stored(tmp_path, "more", *run, 5096), status=1)
    assert changes(found, "tensor")["conv1"] == changes(found, "operator")["Conv"] == 1000 * CONV1
    assert "did not say what held the peak" in found["warnings"][0]
    assert answer("diff", RELEASED, PROGRAM)["by_kind"]


def snapshot_report(folder, name, sizes_by_line):
    device = Device()
    for line, mib in sizes_by_line.items():
        device.take(mib * MIB, at(line))
    return stored(folder, name, save(folder, device))


@pytest.mark.parametrize(
    "new, expected",
    [
        ({10: 100, 11: 260, 12: 300}, {"train.py:11": 60}),
        ({15: 100, 16: 260, 17: 300}, {"train.py:16": 60}),
        ({10: 200, 11: 400, 12: 600}, {"train.py:10": 100, "train.py:11": 200, "train.py:12": 300}),
        ({10: 100, 11: 60, 12: 200, 13: 300}, {"train.py:11": 60}),
        ({10: 160, 11: 200, 12: 300, 13: 40}, {"train.py:10": 60, "train.py:13": 40}),
        ({10: 100, 12: 560}, {"train.py:11": -200, "train.py:12": 260}),
    ],
    ids=["one grew", "moved", "all doubled", "inserted", "grew and added", "removed"],
)
def test_lines_are_followed_through_an_edit(tmp_path, new, expected):
    old = snapshot_report(tmp_path, "old", {10: 100, 11: 200, 12: 300})
    found = answer("diff", old, snapshot_report(tmp_path, "new", new), status=1)
    assert changes(found, "line") == {line: mib * MIB for line, mib in expected.items()}


def test_a_programs_line_module_and_operator(tmp_path):
    new = report_in(PROGRAM)
    (head,) = (h for h in new["holders"] if (h["module"], h["kind"]) == ("head", "activation"))
    head["bytes"] += GIB
    new["peak"]["device_bytes"] += GIB
    for holder in new["holders"]:
        holder["line"] += 3
    run = "diff", PROGRAM, write(tmp_path, "new", json.dumps(new))
    assert "the line that grew most: train.py:19, by 1.0 GiB" in ophunt(*run, status=1).stdout
    rows = csv.DictReader(ophunt(*run, "--format", "csv").stdout.splitlines())
    assert {(row["by"], row["name"]): int(row["change_bytes"]) for row in rows} == {
        ("peak", "device"): GIB,
        ("operator", "linear"): GIB,
        ("module", "head"): GIB,
        ("line", "train.py:19"): GIB,
    }


@pytest.mark.parametrize(
    "tolerance, most",
    [(None, 20_000), ("5%", 50_000), ("0.5 %", 5000), ("0", 0), ("0%", 0), ("1KiB", 1024)],
)
def test_the_tolerance_is_the_most_that_passes(tmp_path, tolerance, most):
    options = ("--tolerance", tolerance) if tolerance else ()
    compare(tmp_path, of_peak(10**6), of_peak(10**6 + most), *options, status=0)
    compare(tmp_path, of_peak(10**6), of_peak(10**6 + most + 1), *options, status=1)


@pytest.mark.parametrize("tolerance", ["2", "0.02", "-1%", "nan%", "1e9%", "%", "two", ""])
def test_a_doubtful_tolerance_is_refused(tolerance):
    assert "as 2%" in refusal("diff", RELEASED, RELEASED, "--tolerance", tolerance)


def test_a_peak_that_hides_more_does_not_pass(tmp_path):
    old = of_peak(GIB)
    leaky = of_peak(GIB, growth={"bytes_per_iteration": MIB})
    cut_short = copy.deepcopy(old)
    cut_short["peak"].update(device_bytes=MIB, is_lower_bound=True)
    assert compare(tmp_path, old, leaky, status=1)["verdict"] == "leak"
    assert compare(tmp_path, old, cut_short, status=1)["verdict"] == "unknown"
    assert "leaks 1.0 MiB" in compare(tmp_path, leaky, leaky, status=0)["warnings"][0]


def test_other_settings_get_warnings(tmp_path):
    old, new = (stored(tmp_path, card, "small-convnet", "--card", card) for card in ("k80", "4090"))
    warnings = " ".join(answer("diff", old, new)["warnings"])
    assert "is now RTX 4090" in warnings and "The context" in warnings


# The two that are left out would change its strings, or make it no JSON.
@pytest.mark.parametrize("saved", sorted(SAVED.keys() - {"comments", "tabs"}))
def test_a_report_as_people_save_it(tmp_path, saved):
    text = json.dumps(report_in(PROGRAM), indent=2) + "\n"
    found = answer("diff", PROGRAM, write(tmp_path, "new", SAVED[saved](text)), status=0)
    assert (found["change_bytes"], found["by_line"]) == (0, [])


@pytest.mark.parametrize(
    "content, named",
    [
        ("", "empty"),
        ("Operators\n  #  Operator", "line 1 is not JSON"),
        ('{"schema": 1, "peak": {"device_bytes": 1', "not JSON"),
        ('{"schema": 1, "max_batch": 3}', "no peak.device_bytes"),
        ('{"peak": {"device_bytes": -1}}', "no peak.device_bytes"),
        ('{"schema": 2}', "upgrade"),
        ("[" * 5000, "not JSON"),
        (b"\x80\x04\x00\x00\x01\x02", "neither JSON nor a bundle"),
        (RELEASED.read_bytes()[:-100], "cut short"),
    ],
    ids=range(9),
)
def test_what_is_no_report_is_named(tmp_path, content, named):
    message = refusal("diff", RELEASED, write(tmp_path, "second", content))
    assert "second" in message and named in message


def test_fields_of_the_wrong_type_and_names_stay_text(tmp_path):
    holders = [7, {"bytes": "x"}, {"type": "<b>\x1b", "file": "=f", "line": [], "bytes": 2**63 - 1}]
    odd = of_peak(2**63 - 1, holders=holders * 2, blobs=[{"shape": 3}], ops=1, growth=[], card=2)
    old = write(tmp_path, "old", json.dumps(of_peak(0, holders=[], blobs=[])))
    for form in "table", "markdown", "html":
        new = write(tmp_path, "new", json.dumps(odd))
        shown = ophunt("diff", old, new, "--format", form, status=1).stdout
        assert "\x1b" not in shown and ("<b>" in shown) == (form == "table")


@unsanitized
def test_the_largest_reports_fit_in_a_gigabyte(tmp_path):
    def report(values):
        return write(tmp_path, "a", json.dumps(of_peak(1, ops=[{}] * (values // 2))))

    limits = {resource.RLIMIT_AS: 10**9}
    ophunt("diff", report(1_499_000), tmp_path / "a", limits=limits, status=0)
    assert "1,500,000 values" in refusal("diff", report(1_501_000), RELEASED, limits=limits)
