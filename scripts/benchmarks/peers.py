"""The same task in ophunt and in a peer, for the peers whose interpreters were named."""

from __future__ import annotations

from .measure import PEERS, REFERENCE, Bench, header, row, run


def mem_tracker(bench: Bench) -> None:
    model = REFERENCE / "pytorch/onnx/resnet152.onnx"
    ours = theirs = float("inf")
    for _ in range(3):  # in turns, so that both meet the machine's slow and fast spells
        ours = min(ours, bench.seconds(bench.ophunt, model, "--train", "--input", "32x3x224x224"))
        theirs = min(theirs, bench.seconds(bench.torch_python, PEERS / "mem_tracker.py", runs=1))
    row(
        "predict ResNet-152 training at batch 32",
        f"{ours * 1000:.1f} ms",
        f"MemTracker, {theirs:.1f} s",
        f"{theirs / ours:,.0f} times as fast",
    )


def caffe2(bench: Bench) -> None:
    folder, count = REFERENCE / "caffe2/nets/resnet50_train", 10
    first, more = (
        bench.seconds(bench.ophunt, folder / "net.pb", "--cpu", "--iters", iterations, runs=3)
        for iterations in (1, 1 + count)
    )
    ours = (more - first) / count
    theirs = float(
        run(bench.caffe2_python, PEERS / "caffe2_iteration.py", folder, count).split()[-1]
    )
    row(
        "one ResNet-50 training iteration at batch 2, `--cpu`",
        f"{ours:.2f} s",
        f"Caffe2, {theirs:.2f} s",
        f"{ours / theirs:.2f} times as long",
    )


def tables(bench: Bench) -> None:
    if bench.torch_python or bench.caffe2_python:
        header("task", "ophunt", "peer", "ratio")
    if bench.torch_python:
        mem_tracker(bench)
    if bench.caffe2_python:
        caffe2(bench)
