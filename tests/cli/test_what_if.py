"""A recording on another card, or with other options of the allocator."""

import pytest
from program import EXTERNAL, GIB, MIB, answer, needs_external, ophunt, refusal
from snapshots import Device, at, fragmented, frame, save

EXPANDABLE = ("--with", "expandable-segments")


def room(size):
    return "--memory", size, "--context", 0


def cached():
    """Leaves 600 MiB idle, and then needs 700."""
    device = Device()
    device.free(device.take(600 * MIB, at(1)))
    device.take(700 * MIB, at(2))
    return device


def test_another_card_is_a_prediction(tmp_path):
    path = save(tmp_path, cached())
    results = [answer(path, *room(size * MIB)) for size in (2000, 1000, 698)]
    assert [result["verdict"] for result in results] == ["fits", "tight", "oom"]
    assert {result["source"] for result in results} == {"predicted"}
    assert [result["peak"]["reserved_bytes"] // MIB for result in results] == [1300, 700, 1300]
    assert (results[2]["failure"]["line"], results[2]["failure"]["requested_bytes"]) == (
        2,
        700 * MIB,
    )


def test_a_run_that_ended_at_its_failure_is_never_said_to_fit(tmp_path):
    path = save(tmp_path, fragmented())
    for options in room(80 * GIB), (*room(80 * GIB), *EXPANDABLE), EXPANDABLE:
        result = answer(path, *options, status=0)
        assert result["verdict"] in ("tight", None) and result["smallest_card"] is None
        assert any("not known" in warning for warning in result["warnings"])
        assert "fits" not in ophunt(path, *options).stdout.lower()


def test_expandable_segments_are_offered_for_fragmentation(tmp_path):
    path = save(tmp_path, fragmented())
    (remedy,) = answer(path, status=1)["remedies"]
    assert (tuple(remedy["options"]), remedy["verdict"]) == (EXPANDABLE, "tight")
    text = ophunt(path).stdout
    assert "fragmentation" in text and "gets past it" in text and "fits" not in text
    assert answer(path, *room(GIB))["verdict"] == "oom"
    assert answer(path, *room(GIB), *EXPANDABLE)["verdict"] == "tight"


def test_expandable_segments_do_not_help_a_full_card(tmp_path):
    device = Device()
    device.take(1000 * MIB)
    device.fail(200 * MIB, 24 * MIB)
    path = save(tmp_path, device)
    assert answer(path)["remedies"] == []
    assert answer(path, *EXPANDABLE)["verdict"] == "oom"


def test_a_warm_start_keeps_its_pinned_segments(tmp_path):
    device = fragmented()
    device.forget_history()
    device.take(200 * MIB, at(3))
    path = save(tmp_path, device)
    assert answer(path, *room(1100 * MIB))["verdict"] == "oom"
    packed = answer(path, *room(900 * MIB))
    assert packed["verdict"] == "tight" and any(
        "packed anew" in line for line in packed["warnings"]
    )
    assert answer(path, *room(90 * MIB))["verdict"] == "oom"


@pytest.mark.parametrize(("emptied", "reserved"), [(True, 700), (False, 1300)])
def test_only_the_programs_own_empty_cache_is_repeated(tmp_path, emptied, reserved):
    device = Device()
    device.free(device.take(600 * MIB, at(1)))
    device.release(
        0,
        [frame("/env/site-packages/torch/cuda/memory.py", 9, "empty_cache")] if emptied else at(2),
    )
    device.take(700 * MIB, at(2))
    result = answer(save(tmp_path, device), *room(4 * GIB), "--with", "max-split-size=2GiB")
    assert result["peak"]["reserved_bytes"] == reserved * MIB


def test_what_needs_the_program_itself_is_refused(tmp_path):
    path = save(tmp_path, cached())
    assert "-- python" in refusal(path, "--with", "autocast")
    assert "-- python" in refusal("fit", path, "--card", "t4")
    assert "128MiB" in refusal(path, "--with", "max-split-size=128")
    assert "--batch" in ophunt(path, "--batch", 2).stderr


@needs_external
@pytest.mark.parametrize(
    "name",
    [
        "expandable_bf16",
        "growing_cache",
        "oom_expandable_three_devices",
        "small_cold_start",
        "training_step",
        "two_streams_released_segments",
        "windows_paths",
    ],
)
def test_the_model_reserves_what_real_gpus_did(name):
    path = EXTERNAL / f"snapshots/{name}.pickle"
    # No block is that large, so this changes nothing, but it makes the model do the work.
    modelled, measured = answer(path, "--with", "max-split-size=1024GiB"), answer(path)
    assert (modelled["source"], modelled["verdict"]) == ("predicted", measured["verdict"])
    if measured["failure"]:
        assert modelled["failure"] == measured["failure"]
    else:
        assert modelled["peak"]["reserved_bytes"] == measured["peak"]["reserved_bytes"]
