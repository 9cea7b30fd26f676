#!/usr/bin/env python3
"""Writes a PyTorch model as an ONNX file for ophunt: in training mode, without weights.

example: export_torch.py torchvision.models:resnet50 2x3x224x224 -o resnet50.onnx
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib
import inspect
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OPSET = 17
NEWER_EXPORTERS_OPSET = 18
SIDES = {4: ["height", "width"], 5: ["depth", "height", "width"]}


class UsageError(Exception):
    pass


def build_model(factory: str, keywords: list[str]) -> Any:
    import torch

    module, _, name = factory.partition(":")
    sys.path.insert(0, os.getcwd())
    try:
        make = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot find {factory} ({error}); write package.module:name") from error
    arguments = {}
    for keyword in keywords:
        key, _, text = keyword.partition("=")
        try:
            arguments[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            arguments[key] = text
    model = make(**arguments)
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"{factory} gave a {type(model).__name__}, not a torch.nn.Module")
    return model


def example_input(text: str) -> Any:
    """From "2x3x224x224" or "2x128:int64". Integers are ones: valid as tokens and as masks."""
    import torch

    sizes, _, type_name = text.partition(":")
    dtype = getattr(torch, type_name or "float32", None)
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", sizes) or not isinstance(dtype, torch.dtype):
        raise UsageError(f"'{text}' is not a shape; write 2x3x224x224 or 2x128:int64")
    shape = [int(size) for size in re.split("[x,]", sizes)]
    return (torch.randn if dtype.is_floating_point else torch.ones)(shape, dtype=dtype)


def named_axes(example: Any, sizes: dict[str, int]) -> dict[int, str]:
    """Names an image's sides, or the length of a sequence of tokens, and records their sizes."""
    axes = {}
    if example.dim() == 2 and not example.is_floating_point():
        axes[1] = "length"
    axes.update(enumerate(SIDES.get(example.dim(), []), start=2))
    for axis in axes:
        while sizes.setdefault(axes[axis], example.shape[axis]) != example.shape[axis]:
            axes[axis] += "_"
    return axes


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """The exporter warns of every traced branch, and prints the whole graph when it fails."""
    sys.stdout.flush()
    standard_output = os.dup(1)
    with open(os.devnull, "w") as nowhere, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(standard_output, 1)
            os.close(standard_output)


def input_names(examples: list[Any]) -> list[str]:
    return ["input"] + [f"input{i}" for i in range(1, len(examples))]


def trace(model: Any, examples: list[Any], axes: list[dict[int, str]], weights: bool) -> Any:
    """By the TorchScript exporter, which keeps more of what PyTorch runs in one piece."""
    import onnx
    import torch

    names = input_names(examples)
    takes_dynamo = "dynamo" in inspect.signature(torch.onnx.export).parameters
    stream = io.BytesIO()
    torch.onnx.export(
        model,
        tuple(examples),
        stream,
        input_names=names,
        dynamic_axes=dict(zip(names, axes)),
        training=torch.onnx.TrainingMode.PRESERVE,
        do_constant_folding=False,
        export_params=weights,
        opset_version=OPSET,
        **({"dynamo": False} if takes_dynamo else {}),
    )
    return onnx.load_from_string(stream.getvalue())


def capture(model: Any, examples: list[Any], axes: list[dict[int, str]], weights: bool) -> Any:
    """By the newer exporter. Its optimizer would fold BatchNorm away."""
    import onnxscript.optimizer
    import torch

    # It takes a dimension of 1 to be fixed.
    examples = [torch.cat([x, x]) if len(x) == 1 else x for x in examples]
    program = torch.onnx.export(
        model,
        tuple(examples),
        input_names=input_names(examples),
        dynamic_shapes=tuple(axes),
        opset_version=NEWER_EXPORTERS_OPSET,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    # Folding turns lists of tensors into plain Splits; it must not see, and so fold, the weights.
    learnt = model.state_dict()
    values = {
        v: v.const_value for name, v in program.model.graph.initializers.items() if name in learnt
    }
    for value in values:
        value.const_value = None
    onnxscript.optimizer.fold_constants(program.model)
    for value, content in values.items():
        value.const_value = content
    onnxscript.optimizer.remove_unused_nodes(program.model)
    exported = program.model_proto
    for tensor in exported.graph.initializer:
        if not weights and tensor.name in learnt and learnt[tensor.name].is_floating_point():
            tensor.ClearField("raw_data")
    return exported


def export(exporter: Any, model: Any, examples: list[Any], *, weights: bool, fixed: bool) -> bytes:
    sizes: dict[str, int] = {}
    axes = [{0: "batch", **({} if fixed else named_axes(x, sizes))} for x in examples]
    with quiet():
        exported = exporter(model, examples, axes, weights)
    # The example's sizes become ophunt's defaults for the named dimensions.
    notes = {f"ophunt.dim.{name}": str(size) for name, size in sizes.items()}
    parameters = model.named_parameters(remove_duplicate=False)
    frozen = [name for name, parameter in parameters if not parameter.requires_grad]
    if frozen:
        notes["ophunt.frozen"] = "\n".join(frozen)
    if fuses_attention(model, examples):
        notes["ophunt.attention"] = "fused"
    for key, value in notes.items():
        exported.metadata_props.add(key=key, value=value)
    return bytes(exported.SerializeToString())


def fuses_attention(model: Any, examples: list[Any]) -> bool:
    """Whether every softmax over attention scores is inside scaled_dot_product_attention."""
    import torch

    kinds = set()

    class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            name = getattr(call, "__name__", "")
            if name == "scaled_dot_product_attention":
                kinds.add("fused")
            elif name == "softmax" and args and args[0].dim() > 2:
                kinds.add("spelled out")
            return call(*args, **(kwargs or {}))

    with Watcher():
        model(*examples)
    return kinds == {"fused"}


def export_freely(exporter: Any, model: Any, examples: list[Any], weights: bool) -> bytes:
    """With sides that ophunt can change, if the exporter allows that."""
    try:
        return export(exporter, model, examples, weights=weights, fixed=False)
    except RuntimeError:
        content = export(exporter, model, examples, weights=weights, fixed=True)
        print("The exporter needs a fixed size here: only the batch can change.", file=sys.stderr)
        return content


def export_by_either(model: Any, examples: list[Any], weights: bool) -> bytes:
    """The older exporter lacks RMSNorm, grouped-query attention and more."""
    model(*examples)  # a model that refuses these inputs says so in its own words
    try:
        return export_freely(trace, model, examples, weights)
    except (RuntimeError, AssertionError):
        return export_freely(capture, model, examples, weights)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("factory", help="package.module:name of what returns the model")
    parser.add_argument("shapes", nargs="+", help="one for each input, as 2x128:int64")
    parser.add_argument("-o", "--output", type=Path, default=Path("model.onnx"))
    parser.add_argument("--arg", action="append", default=[], help="KEY=VALUE for the factory")
    parser.add_argument("--eval", action="store_true", help="export in eval mode")
    parser.add_argument("--weights", action="store_true", help="keep the weights' values")
    options = parser.parse_args()
    try:
        examples = [example_input(shape) for shape in options.shapes]
        model = build_model(options.factory, options.arg)
        content = export_by_either(model.train(not options.eval), examples, options.weights)
        options.output.write_bytes(content)
    except ImportError as error:
        parser.error(
            f"{error}; run this where your model runs, after `pip install onnx onnxscript`"
        )
    except (UsageError, OSError) as error:
        parser.error(str(error))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        parser.error(f"PyTorch cannot trace this model with these inputs: {cause}")
    print(f"Wrote {options.output}. Next: ophunt {options.output} --train --card NAME")
    return 0


if __name__ == "__main__":
    sys.exit(main())
