"""Nets of ten times the operators, which should cost ten times as much."""

from __future__ import annotations

from collections.abc import Callable

from .measure import Bench, header, ratio_row

FIRST_LAYER = """op { output: "w" type: "XavierFill" arg { name: "shape" ints: [64, 64] } }
op { output: "b" type: "XavierFill" arg { name: "shape" ints: 64 } }
op { input: "data" input: "w" input: "b" output: "b0" type: "FC" }
"""


def chain(count: int) -> str:
    return "".join(
        f'op {{ input: "b{i}" output: "b{i + 1}" type: "Relu" }}\n' for i in range(count)
    )


def trained_chain(count: int) -> str:
    return FIRST_LAYER + chain(count)


def fan(count: int) -> str:
    branch = 'op {{ input: "b0" output: "y{0}" type: "Relu" }} external_output: "y{0}"\n'
    return FIRST_LAYER + "".join(map(branch.format, range(count)))


def tenfold(bench: Bench, name: str, text: Callable[[int], str], count: int, options: str) -> None:
    net, costs = bench.scratch / "net.pbtxt", []
    for size in count // 10, count:
        net.write_text(text(size))
        costs.append(bench.ophunt_row(name.format(size), net, *options.split()))
    ratio_row("ten times as many cost", *costs)


def tables(bench: Bench) -> None:
    header("prediction", "ms", "MB")
    tenfold(bench, "a chain of {:,} operators", chain, 200_000, "--input b0=100")
    training = "--input data=8x64 --train"
    name = "a chain of {:,}, `--train --memonger`"
    tenfold(bench, name, trained_chain, 100_000, f"{training} --memonger")
    tenfold(bench, "{:,} outputs, `--train`", fan, 45_000, training)
