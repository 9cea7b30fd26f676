"""Reads a row of the reference material's pytorch-peaks.tsv."""


def options_of(row):
    batch, side, model = row["batch"], row["side"], row["model"]
    shape = f"{batch}x{side}" if model == "transformer_lm" else f"{batch}x3x{side}x{side}"
    options = ["--input", shape, "--attention", "fused" if row["attention"] == "fused" else "math"]
    if row["mode"] == "infer":
        return options
    options += ["--train", "--optimizer", "adam" if row["mode"] == "adam" else "momentum"]
    options += ["--keep-grads"] * (row["mode"] == "sgd_keepgrad")
    options += ["--loss-at", "input"] * (model == "ce2p")
    return options + ["--freeze", "*bn*", "--freeze", "*downsample.1*"] * ("deeplab" in model)


def peak_of(row):
    return int(row["peak"] if row["real_peak"] == "-" else row["real_peak"])
