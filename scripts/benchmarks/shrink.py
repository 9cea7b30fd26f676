"""How fast `ophunt shrink` solves CBNet, and how near it comes to the least recomputation."""

from __future__ import annotations

import json

import shrink_chain

from .measure import EXTERNAL, Bench, header, row, run

CHAINS = [(32, 12), (32, 6), (100, 20), (100, 8), (400, 40), (400, 12)]  # layers, blocks of memory


def cbnet(bench: Bench) -> None:
    header("CBNet on", "ms", "MB", "needs", "extra compute")
    real = EXTERNAL / "detectron/cbnet-dual-x152/net.pbtxt"
    for card in "GTX 1080 Ti", "GTX 1060 6GB":
        command = [bench.ophunt, "shrink", real if real.exists() else "cbnet-dual-x152"]
        command += ["--card", card, "-o", bench.scratch / "small.pb", "--format", "json"]
        result = json.loads(run(*command))
        row(
            f"a {card}: {result['verdict']}",
            f"{bench.seconds(*command) * 1000:,.1f}",
            f"{bench.megabytes(*command):,.0f}",
            f"{result['after']['device_bytes'] / 2**30:.1f} GiB",
            f"{result['extra_compute']:.1%}",
        )


def chains(bench: Bench) -> None:
    header("a chain of", "layers run again", "the optimum", "above it")
    for layers, blocks in CHAINS:
        ours = shrink_chain.repeats(bench.ophunt, layers, blocks, bench.scratch)
        best = shrink_chain.fewest_repeats(layers, blocks)
        row(
            f"{layers} layers, with room for {blocks} tensors", ours, best, f"{ours / best - 1:.1%}"
        )


def tables(bench: Bench) -> None:
    cbnet(bench)
    chains(bench)
