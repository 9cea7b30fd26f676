#!/usr/bin/env python3
"""Writes docs/accuracy.md. Needs a build, and a Python with torchvision and transformers.

The sections on nets also need the reference material.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any, Callable

import on_virtual_gpu
from tables import GIB, HERE, MIB, ROOT, rows_of, table

REFERENCE = Path(os.environ.get("OPHUNT_REFERENCE_DIR", ROOT.parent / "shared"))
EXPORTS = ROOT / "build/exports"


def answer(*arguments: object) -> Any:
    command = [ROOT / "build/ophunt", *arguments, "--format", "json", "--no-remedies"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def error(ours: float, theirs: float) -> str:
    return f"{ours / theirs - 1:+.1%}"


def exported(model: str, shape: str) -> Path:
    path = EXPORTS / f"{model}.onnx"
    if not path.exists():
        EXPORTS.mkdir(exist_ok=True)
        sides = shape.split("x")[1:]
        example = "x".join(["2", *sides]) + ":int64" * (len(sides) == 1)
        script = [sys.executable, f"{HERE.parent}/export_torch.py", "torch_models:build", example]
        subprocess.run([*script, "--arg", f"name={model}", "-o", str(path)], cwd=HERE, check=True)
    return path


def whole_zoo(checkout: Path) -> str:
    errors: list[float] = []
    for row in re.findall(r"<tr>(.*?)</tr>", (checkout / "MODEL_ZOO.md").read_text(), re.S):
        name = re.search(r"/([\w.+-]+)\.yaml", row.replace("%2B", "+"))
        cells = [re.sub("<.*?>", "", cell) for cell in re.findall(r"<td.*?</td>", row, re.S)]
        config = next(checkout.glob(f"configs/**/{name[1]}.yaml"), None) if name else None
        if config and re.fullmatch(r"[\d.]+", cells[4]):
            errors.append(answer(config)["peak"]["tensor_bytes"] / GIB / float(cells[4]) - 1)
    return (
        f"From the config alone, all {len(errors)} rows of the zoo that have one lie between "
        f"{min(errors):+.1%} and {max(errors):+.1%}, and are off by "
        f"{mean(abs(e) for e in errors):.1%} on average."
    )


def zoo(checkout: Path) -> str:
    rows, errors = [], []
    for row in rows_of(REFERENCE / "detectron/zoo/expected.tsv"):
        published = float(row["published_gib"])
        net, config = (
            answer(REFERENCE / "detectron/zoo" / row["net"] / name)["peak"]["tensor_bytes"] / GIB
            for name in ("net.pb", "config.yaml")
        )
        errors.append(abs(net / published - 1))
        rows.append([row["net"], published, error(net, published), error(config, published)])
    summary = f"The real nets are off by {mean(errors):.1%} on average. {whole_zoo(checkout)}"
    return (
        table("model|>published GiB|>from the real net|>from the config", rows) + f"\n\n{summary}"
    )


def least_bytes(run: list[object], near: int, refused: list[str]) -> int:
    """The smallest memory, without a context, whose verdict is none of `refused`."""
    low, high = near // 2, 3 * near
    while high - low > near // 500:
        middle = (low + high) // 2
        fails = answer(*run, "--context", 0, "--memory", middle)["verdict"] in refused
        low, high = (middle, high) if fails else (low, middle)
    return high


def measured() -> str:
    rows = []
    for row in rows_of(HERE / "measured.tsv"):
        run: list[object] = [exported(row["model"], row["input"]), "--input", row["input"]]
        run += ["--card", "h200"]
        run += ["--train", "--optimizer", row["mode"]] * (row["mode"] != "infer")
        run += ["--attention", "fused"] * ("sdpa" in row["model"] or "vit" in row["model"])
        ours = answer(*run)["peak"]
        cells = [row["model"], row["input"], row["mode"]]
        for counter in "allocated_bytes", "reserved_bytes":
            cells += [f"{int(row[counter]) / MIB:,.0f}", error(ours[counter], int(row[counter]))]
        least = int(row["least_bytes"])
        cells.append(f"{least / MIB:,.0f}")
        cells += [error(least_bytes(run, least, no), least) for no in (["oom"], ["oom", "tight"])]
        rows.append(cells)
    header = "model|input|mode|>allocated|>error|>reserved|>error|>least|>tight from|>fits from"
    return table(header, rows)


def live() -> str:
    sys.path.insert(0, str(ROOT / "tests/cli"))
    from recorded_peaks import options_of, peak_of

    worst: dict[str, dict[bool, float]] = {}
    for row in rows_of(REFERENCE / "pytorch/pytorch-peaks.tsv"):
        model = REFERENCE / f"pytorch/onnx/{row['model']}.onnx"
        miss = answer(model, *options_of(row))["peak"]["live_bytes"] / peak_of(row) - 1
        of_model, trains = worst.setdefault(row["model"], {}), row["mode"] != "infer"
        of_model[trains] = max(of_model.get(trains, 0.0), miss, key=abs)
    rows = ([name, f"{miss[True]:+.1%}", f"{miss[False]:+.1%}"] for name, miss in worst.items())
    return table("model|>training|>inference", rows)


def published() -> str:
    rows = []
    for row in rows_of(HERE / "published.tsv"):
        run = [exported(row["model"], row["input"]), "--input", row["input"], "--train"]
        result = answer(*run, "--card", row["card"], *row["options"].split())
        ours, theirs = result["peak"][f"{row['counter']}_bytes"] / MIB, row["mib"].lstrip("~")
        about = [row["source"], row["model"], row["input"], result["card"]["name"], row["counter"]]
        rows.append([*about, row["mib"], f"{ours:.0f}", error(ours, float(theirs))])
    return table("source|model|input|card|counter|>their MiB|>ours|>error", rows)


def sections(page: str) -> dict[str, str]:
    return {text.split("\n")[0]: text for text in re.split("^(?=## )", page, flags=re.M)}


def main() -> None:
    target = ROOT / "docs/accuracy.md"
    makers: dict[str, Callable[[], str]] = {
        "zoo": lambda: zoo(options.detectron),
        "measured": measured,
        "live": live,
        "published": published,
        "twin": on_virtual_gpu.measured,
        "programs": lambda: on_virtual_gpu.published(options.row, target.read_text()),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detectron", type=Path, nargs="?", help="a checkout of Detectron, for zoo")
    parser.add_argument("--only", choices=makers, action="append", help="keep the other sections")
    parser.add_argument("--row", nargs="+", default=[], help="of programs; keep the other rows")
    options = parser.parse_args()
    chosen = options.only or list(makers)
    if "zoo" in chosen and not options.detectron:
        parser.error("give a checkout of facebookresearch/Detectron, or --only")

    machine = (HERE / "measured.tsv").read_text().splitlines()[0].lstrip("# ")
    tables = {name: makers[name]() for name in chosen}
    written = sections(target.read_text())
    page = ""
    for heading, text in sections((HERE / "page.md").read_text()).items():
        is_kept = any(f"{{{name}}}" in text for name in makers.keys() - tables.keys())
        page += written.get(heading, "") if is_kept else text.format(machine=machine, **tables)
    target.write_text(page)


if __name__ == "__main__":
    main()
