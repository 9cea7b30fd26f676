"""PyTorch's memory snapshots: real ones, and small ones whose right figures are plain."""

import csv
import os
import pickle

import pytest
from program import EXTERNAL, GIB, MIB, answer, needs_external, ophunt, refusal, write
from snapshots import TORCH, Device, at, fragmented, frame, in_module, save, snapshot

RECORDED = [
    "at_oom_history_format",
    "expandable_bf16",
    "growing_cache",
    "kv_cache_no_trace",
    "no_history",
    "oom_expandable_three_devices",
    "small_cold_start",
    "training_step",
    "two_streams_released_segments",
    "windows_paths",
]


def peaks(figures):
    return tuple(figures[f"{name}_bytes"] for name in ("tensor", "allocated", "reserved"))


def lines(holders):
    return [(holder["file"], holder["line"], holder["bytes"]) for holder in holders]


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


@needs_external
@pytest.mark.parametrize("name", RECORDED)
def test_a_real_snapshot_gives_its_peaks_its_failure_and_its_top_line(name):
    text = (EXTERNAL / "snapshots/SOURCES.tsv").read_text().splitlines()
    table = csv.DictReader((line for line in text if line[0] != "#"), delimiter="\t")
    rows = {int(row["device"]): row for row in table if row["file"] == f"{name}.pickle"}
    result = answer(EXTERNAL / f"snapshots/{name}.pickle")
    for gpu, row in rows.items():
        expected = tuple(
            int(row[f"peak_{name}"]) for name in ("requested", "allocated", "reserved")
        )
        assert peaks(result["gpus"][gpu]) == expected
    row = rows[result["peak"]["gpu"]]
    assert peaks(result["peak"]) == peaks(result["gpus"][result["peak"]["gpu"]])
    assert result["source"] == "measured"
    if row["oom_request"] == "-":
        assert (result["verdict"], result["failure"]) == (None, None)
    else:
        assert result["verdict"] == "oom"
        assert result["failure"]["requested_bytes"] == int(row["oom_request"].split()[0])
    top = [(f"{file}:{line}", size) for file, line, size in lines(result["holders"]) if file][:1]
    assert top == (
        [] if row["top_line"] == "-" else [(row["top_line"], int(row["top_line_bytes"]))]
    )
    unnamed = sum(size for file, _, size in lines(result["holders"]) if not file)
    assert unnamed == int(row["bytes_without_line"])
    assert not warned(result, "does not agree")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_peak_is_found_with_its_holders_in_every_protocol(tmp_path, protocol):
    device = Device()
    device.reserve(0, 2 * MIB)
    device.allocate(0, 4, at(3))
    device.take(30 * MIB, in_module(7))
    device.free(device.take(50 * MIB, in_module(8)))
    result = answer(save(tmp_path, device, protocol=protocol), status=0)
    assert peaks(result["peak"]) == (80 * MIB + 4, 80 * MIB + 512, 82 * MIB)
    expected = [("model.py", 8, 50 * MIB), ("model.py", 7, 30 * MIB), ("train.py", 3, 4)]
    assert lines(result["holders"]) == expected
    assert (result["holders"][0]["type"], result["holders"][0]["phase"]) == ("linear", "forward")
    assert (result["source"], result["verdict"], result["warnings"]) == ("measured", None, [])


def test_a_tail_too_short_to_split_counts_as_allocated(tmp_path):
    device = Device()
    device.reserve(0, 20 * MIB)
    device.allocate(0, 9 * MIB)
    device.allocate(9 * MIB, 10 * MIB)
    device.free(0)
    device.free(9 * MIB)
    assert peaks(answer(save(tmp_path, device))["peak"]) == (19 * MIB, 20 * MIB, 20 * MIB)


@pytest.mark.parametrize("expandable", [False, True])
def test_a_warm_start_counts_what_was_held_before(tmp_path, expandable):
    device = Device(expandable=expandable)
    device.take(40 * MIB, at(1))
    early = device.take(100 * MIB, at(2))
    device.forget_history()
    device.take(20 * MIB, at(3))
    device.free(early)
    device.release(early)
    result = answer(save(tmp_path, device))
    assert peaks(result["peak"]) == (160 * MIB,) * 3
    expected = [(None, None, 100 * MIB), ("train.py", 1, 40 * MIB), ("train.py", 3, 20 * MIB)]
    assert lines(result["holders"]) == expected
    assert result["warnings"] == []


def test_a_block_that_waits_for_another_stream_is_not_allocated(tmp_path):
    device = Device()
    first = device.take(100 * MIB, at(1), stream=0x55AA0000)
    device.free(first, actions=["free_requested"])
    device.take(60 * MIB, at(2))
    device.log("free_completed", first, 100 * MIB, 0x55AA0000)
    assert peaks(answer(save(tmp_path, device))["peak"]) == (100 * MIB, 100 * MIB, 160 * MIB)


@pytest.mark.parametrize("kept", ["free_requested", "free_completed"])
def test_a_history_that_skips_an_action_gives_the_same_peak(tmp_path, kept):
    device = Device()
    for _ in range(3):
        device.free(device.take(100 * MIB), actions=[kept])
    assert answer(save(tmp_path, device))["peak"]["tensor_bytes"] == 100 * MIB


def test_a_history_that_contradicts_the_final_state_is_warned_of(tmp_path):
    device = Device()
    device.free(device.take(100 * MIB), actions=[])
    assert warned(answer(save(tmp_path, device)), "does not agree")


def test_the_failed_request_is_found_on_its_device(tmp_path):
    roomy, full = Device(0), Device(2)
    roomy.take(100 * MIB, at(1))
    full.take(900 * MIB, at(2))
    full.fail(300 * MIB, 50 * MIB, in_module(12))
    path = save(tmp_path, roomy, full)
    result = answer(path, status=1)
    failure = result["failure"]
    assert (result["verdict"], result["source"]) == ("oom", "measured")
    assert (failure["gpu"], failure["requested_bytes"]) == (2, 300 * MIB)
    assert (failure["file"], failure["line"]) == ("model.py", 12)
    assert lines(failure["holders"]) == [("train.py", 2, 900 * MIB)]
    assert "model.py:12" in ophunt(path).stdout


def test_a_failure_in_the_backward_thread_gets_the_line_that_called_it(tmp_path):
    device = Device()
    device.take(20 * MIB, [frame(f"{TORCH}/_tensor.py", 600, "backward"), *at(52)])
    device.fail(300 * MIB, 0)
    failure = answer(save(tmp_path, device))["failure"]
    assert (failure["file"], failure["line"], failure["phase"]) == ("train.py", 52, "backward")


def old_layout(device):
    content = snapshot(device)
    for block in (block for segment in content["segments"] for block in segment["blocks"]):
        request = {"addr": block.pop("address"), "real_size": block.pop("requested_size")}
        block["history"] = [{**request, "frames": block.pop("frames")}]
    return content


@pytest.mark.parametrize("layout", [snapshot, old_layout, Device.state])
def test_without_a_history_the_final_state_is_all_and_says_so(tmp_path, layout):
    device = Device()
    device.reserve(0, 20 * MIB)
    device.allocate(4 * MIB, 3_000_000, at(9))
    device.forget_history()
    result = answer(save(tmp_path, content=layout(device)))
    assert peaks(result["peak"]) == (3_000_000, 3_000_320, 20 * MIB)
    assert lines(result["holders"]) == [("train.py", 9, 3_000_000)]
    assert warned(result, "_record_memory_history")


@pytest.mark.parametrize(
    "inner",
    [
        "/usr/lib/python3.11/copy.py",
        "/usr/local/lib/python3.10/dist-packages/peft/layer.py",
        "C:\\Users\\ada\\AppData\\Local\\Programs\\Python\\Python311\\Lib\\copy.py",
        "C:\\env\\Lib\\site-packages\\torch\\functional.py",
        "/opt/pytorch/torch/nn/functional.py",
        "/tmp/torchinductor_ada/ab/cabc.py",
        "/src/Python/ceval.c",
        "/usr/bin/python3.11",
        "/opt/conda/bin/python",
        "/lib/x86_64-linux-gnu/libc.so.6",
        "<frozen runpy>",
        "<string>",
    ],
)
def test_the_site_is_the_innermost_frame_of_the_user(tmp_path, inner):
    device = Device()
    device.take(20 * MIB, [frame(inner, 5, "f"), *at(7, "D:\\work\\net.py"), *at(9)])
    assert lines(answer(save(tmp_path, device))["holders"]) == [("net.py", 7, 20 * MIB)]


def test_files_of_one_name_are_told_apart(tmp_path):
    device = Device()
    device.take(40 * MIB, at(1, "/home/ada/work/vision/model.py"))
    device.take(20 * MIB, at(1, "/home/ada/model.py"))
    holders = answer(save(tmp_path, device))["holders"]
    assert [holder["file"] for holder in holders] == ["vision/model.py", "model.py"]


def training(steps, kept):
    device = Device()
    update = [frame(f"{TORCH}/optim/adam.py", 500, "_multi_tensor_adam"), *at(53)]
    for _ in range(steps):
        activation = device.take(40 * MIB, in_module(7))
        loss = device.take(kept or 20 * MIB, at(51))
        for offset in activation, device.take(20 * MIB), device.take(20 * MIB, update):
            device.free(offset)
        if not kept:
            device.free(loss)
    return device


def test_what_each_step_keeps_is_a_leak(tmp_path):
    growth = answer(save(tmp_path, training(8, kept=24 * MIB)))["growth"]
    assert (growth["bytes_per_iteration"], growth["file"], growth["line"]) == (
        24 * MIB,
        "train.py",
        51,
    )
    assert answer(save(tmp_path, training(8, kept=0)))["growth"] is None


def test_the_layers_of_one_forward_pass_are_no_leak(tmp_path):
    device = Device()
    for _ in range(30):
        device.take(20 * MIB, in_module(7))
    assert answer(save(tmp_path, device))["growth"] is None


def test_outputs_that_an_inference_loop_keeps_are_a_leak(tmp_path):
    device = Device()
    for _ in range(8):
        batch = device.take(20 * MIB, at(49))
        device.take(22 * MIB, in_module(7))
        device.free(batch)
    assert answer(save(tmp_path, device))["growth"]["bytes_per_iteration"] == 22 * MIB


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_global_is_refused_by_name_and_nothing_runs(tmp_path, protocol):
    path = save(tmp_path, fragmented(), protocol=protocol, extra=Runs(tmp_path / "ran"))
    assert "posix.mkdir" in refusal(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("opcode", b"ioRbPQ\x81\x82\x83\x84\x92")
def test_every_opcode_that_calls_or_imports_is_refused(tmp_path, opcode):
    start = b"\x80\x04}\x8c\x08segments"
    assert "global" in refusal(write(tmp_path, "s.pickle", start + bytes([opcode]) + b"\0" * 8))


def test_a_snapshot_that_is_cut_short_says_so(tmp_path):
    whole = save(tmp_path, fragmented()).read_bytes()
    for length in 40, len(whole) // 2, len(whole) - 1:
        assert "cut short" in refusal(write(tmp_path, "part.pickle", whole[:length]))


def looped():
    segments = []
    segments.append(segments)
    return {"segments": segments}


def repeated():
    block = {"size": 0, "state": "inactive"}
    return {"segments": [{"total_size": 0, "blocks": [block] * 10_000}] * 10_000}


def with_event(**fields):
    return {"segments": [], "device_traces": [[{"action": "alloc", "addr": 0, **fields}]]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"segments": [], "device_traces": [[]]}, "empty"),
        ({"segments": 3}, "should be a list"),
        ({"device_traces": []}, "no 'segments'"),
        (looped(), "total_size"),
        (repeated(), "repeats"),
        ({"segments": [{"total_size": 512, "device": 64}]}, "'device'"),
        ({"segments": [{"total_size": 512, "blocks": [{"size": GIB}]}]}, "larger"),
        (with_event(size=-1), "event 0 of device 0"),
        (with_event(size=2**200), "'size'"),
        (with_event(size="512"), "'size'"),
    ],
)
def test_a_malformed_snapshot_gets_its_cause(tmp_path, content, cause):
    assert cause in refusal(save(tmp_path, content=content))


def test_other_pickles_are_still_called_weights(tmp_path):
    assert "weights" in refusal(write(tmp_path, "model.pkl", pickle.dumps({"blobs": {}}, 2)))
