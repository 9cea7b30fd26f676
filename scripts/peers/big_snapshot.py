"""Writes a memory snapshot of a training run that leaks: big_snapshot.py FILE STEPS.

Like those of real runs, each event has its own list of 60 frames, and the frames are shared.
"""

from __future__ import annotations

import pickle
import sys

MIB = 2**20
LAYERS, DEPTH = 200, 60
BLOCK = 12 * MIB
TORCH = "/opt/env/lib/python3.12/site-packages/torch"

Record = dict[str, object]


def frame(filename: str, line: int, name: str) -> Record:
    return {"filename": filename, "line": line, "name": name}


def make_stacks(marker: Record) -> list[list[Record]]:
    """One for each layer, which all pass through `marker`."""
    native = [frame("??", 0, f"at::native::function_{i}(at::Tensor const&)") for i in range(600)]
    return [
        [native[(7 * layer + 11 * i) % len(native)] for i in range(DEPTH - 3)]
        + [frame("/project/model.py", layer + 1, "forward"), marker]
        + [frame("/project/train.py", 40, "main")]
        for layer in range(LAYERS)
    ]


def make_snapshot(steps: int) -> Record:
    forward = make_stacks(frame(f"{TORCH}/nn/modules/module.py", 1750, "_call_impl"))
    backward = make_stacks(frame("??", 0, "torch::autograd::Engine::evaluate_function()"))
    events: list[Record] = []
    segments: list[Record] = []

    def log(action: str, slot: int, stack: list[Record]) -> None:
        place = {"addr": 2**46 + slot * BLOCK, "size": BLOCK, "stream": 0}
        events.append(
            {"action": action, **place, "time_us": 2**50 + len(events), "frames": stack[:]}
        )

    def allocate(slot: int, stack: list[Record], state: str = "inactive") -> None:
        if slot == len(segments):
            block = {"size": BLOCK, "requested_size": BLOCK, "state": state, "frames": stack}
            place = {"device": 0, "address": 2**46 + slot * BLOCK, "total_size": BLOCK}
            segments.append({**place, "stream": 0, "segment_type": "large", "blocks": [block]})
            log("segment_alloc", slot, stack)
        log("alloc", slot, stack)

    def free(slot: int, stack: list[Record]) -> None:
        log("free_requested", slot, stack)
        log("free_completed", slot, stack)

    for step in range(steps):
        for layer in range(LAYERS):
            allocate(layer, forward[layer])
        for layer in reversed(range(LAYERS)):
            allocate(LAYERS, backward[layer])
            free(layer, backward[layer])
            free(LAYERS, backward[layer])
        allocate(LAYERS + 1 + step, forward[0], "active_allocated")
    return {"segments": segments, "device_traces": [events]}


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as file:
        pickle.dump(make_snapshot(int(sys.argv[2])), file, protocol=4)
