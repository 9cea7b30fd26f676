"""The answers for the nets of the founding reports."""

from __future__ import annotations

from .measure import EXTERNAL, Bench, header


def tables(bench: Bench) -> None:
    header("prediction", "ms", "MB")
    nets: dict[str, object] = {"bundled": "cbnet-dual-x152"}
    if EXTERNAL.is_dir():
        nets["net.pbtxt"] = EXTERNAL / "detectron/cbnet-dual-x152/net.pbtxt"
    card = ["--card", "1080ti"]
    for name, net in nets.items():
        bench.ophunt_row(f"CBNet ({name}), `--no-remedies`", net, *card, "--no-remedies")
        bench.ophunt_row(f"CBNet ({name}), with remedies", net, *card)
        bench.ophunt_row(f"CBNet ({name}), `fit`", "fit", net, *card)
    bench.ophunt_row("`deeplab-resnet --memory 8GiB`", "deeplab-resnet", "--memory", "8GiB")
    bench.ophunt_row("`fit ce2p --gpus 4`", "fit", "ce2p", "--gpus", 4, *card)
