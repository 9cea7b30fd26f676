"""`ophunt shrink` on a chain of equal layers, whose least recomputation is known."""

from __future__ import annotations

import json
import math
import subprocess
from pathlib import Path

BLOCK = 64 * 2**20  # one activation, or one gradient
SHAPE = "1x16x1024x1024"
BUSY_BLOCKS = 3  # a layer's input, and the gradients on both sides of it


def net_text(layers: int) -> str:
    fill = 'type: "XavierFill" arg { name: "shape" ints: [16, 16, 1, 1] }'
    conv = 'type: "Conv" arg { name: "kernel" i: 1 }'
    lines = [f'op {{ output: "w{i}" {fill} }}' for i in range(layers)]
    lines += [
        f'op {{ input: "x{i}" input: "w{i}" output: "x{i + 1}" {conv} }}' for i in range(layers)
    ]
    lines.append(f'op {{ input: "x{layers}" output: "loss" type: "AveragedLoss" }}')
    return "\n".join(lines)


def fewest_repeats(layers: int, blocks: int) -> int:
    """Griewank and Walther, "Algorithm 799: Revolve" (2000): C(s + r, s) steps in r passes."""
    slots = blocks - BUSY_BLOCKS + 1  # the input is a checkpoint that costs nothing
    passes = 1
    while math.comb(slots + passes, slots) < layers:
        passes += 1
    return passes * layers - math.comb(slots + passes, slots + 1) - (layers - 1)


def repeats(ophunt: Path, layers: int, blocks: int, folder: Path) -> int:
    """With room for that many blocks besides the input, and half a block for the weights."""
    (folder / "chain.pbtxt").write_text(net_text(layers))
    memory = int((blocks + 1.5) * BLOCK / 0.9)
    command = [ophunt, "shrink", folder / "chain.pbtxt", "--input", f"x0={SHAPE}", "--train"]
    command += ["--workspace", "0", "--context", "0", "--memory", str(memory)]
    command += ["-o", folder / "small.pb", "--format", "json"]
    result = json.loads(
        subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    )
    if result["verdict"] != "fits":
        raise SystemExit(f"{layers} layers do not fit {blocks} blocks")
    return int(result["changes"]["recomputed"])
