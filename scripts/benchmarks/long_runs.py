"""Many GPUs and many iterations, which should cost little more than one."""

from __future__ import annotations

from .measure import REFERENCE, Bench, header


def tables(bench: Bench) -> None:
    header("prediction", "ms", "MB")
    model = REFERENCE / "pytorch/onnx/resnet152.onnx"
    search = ["fit", model, "--input", "1x3x224x224", "--train", "--card", 3090]
    bench.ophunt_row("`fit resnet152.onnx --train --card 3090`", *search)
    for more in "--gpus 8", "--gpus 8 --accumulate 8":
        bench.ophunt_row(f"the same with `{more}`", *search, *more.split())
    command = "deeplab-resnet --card 1080"
    bench.ophunt_row(f"`{command}`", *command.split())
    for more in "--gpus 4", "--iters 20000":
        bench.ophunt_row(f"the same with `{more}`", *command.split(), *more.split())
