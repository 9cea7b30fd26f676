"""Trains a Hugging Face model, or generates with it, from its config.json and with no weights."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

ARGUMENTS: list[str] = []  # before those of the command line
STEPS = 3  # the first has no optimizer state yet
NEW_TOKENS = 8  # the end of a sequence; the rest is its prompt, which takes more memory


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:ORG/NAME, a folder, or a config.json")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seq", type=int, default=512, help="tokens in each sequence")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--quantize", choices=["nf4"])
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--lora", type=int, metavar="RANK")
    parser.add_argument("--optimizer", choices=["adam", "momentum", "sgd"], default="adam")
    parser.add_argument("--shard", action="store_true", help="with FSDP, under torchrun")
    return parser.parse_args([*ARGUMENTS, *sys.argv[1:]])


def fetch_config(name: str) -> str:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        return cached if isinstance(cached, str) else str(hf_hub_download(name, "config.json"))
    except errors.GatedRepoError:
        sys.exit(f"{name} is gated: accept its licence on the Hub, and set HF_TOKEN")
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        sys.exit(f"the Hub has no public model {name}: check the name, or set HF_TOKEN")
    except errors.LocalEntryNotFoundError:
        sys.exit(f"{name} cannot be fetched from the Hub: download its config.json, and give that")
    except errors.EntryNotFoundError:
        sys.exit(f"{name} has no config.json: for an adapter or a GGUF file, name its base model")


def read_config(model: str) -> Any:
    path = Path(fetch_config(model[len("hf:") :]) if model.startswith("hf:") else model)
    path = path / "config.json" if path.is_dir() else path
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        sys.exit(
            f"{path.name} is not JSON ({error}): correct it there, or save the raw file and not "
            "the page that shows it"
        )
    kind = settings.get("model_type") if isinstance(settings, dict) else None
    if not isinstance(kind, str):
        sys.exit(f"{path.name} has no model_type, so it is not from Transformers: give a program")
    if kind not in transformers.CONFIG_MAPPING:
        sys.exit(
            f"transformers {transformers.__version__} does not know the model_type {kind!r}: "
            "upgrade it, or give ophunt a program of your own that loads the model"
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(settings))
        try:
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except (ImportError, OSError):  # no fault of the file
            raise
        except Exception as error:  # its checks of the values raise many kinds
            cause = " ".join(str(error).split())
            sys.exit(f"transformers refuses {path.name} ({cause}): correct that value")


def take_stored_quantization(config: Any, args: argparse.Namespace) -> None:
    stored = vars(config).pop("quantization_config", None)
    if not stored or args.quantize or args.dtype:
        return
    if not stored.get("load_in_4bit"):
        sys.exit(
            f"its weights are quantized with {stored.get('quant_method')}, which only its own "
            "kernels can run: give --quantize nf4 for 4 bits, or --dtype for unquantized weights"
        )
    args.quantize = "nf4"


def model_class(config: Any) -> Any:
    names = config.architectures or []
    for name in names:
        if hasattr(transformers, name):
            return getattr(transformers, name)
    heads = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    usual = (heads if type(config) in heads else transformers.MODEL_MAPPING)[type(config)]
    if names:  # the usual class may lack a tower or a head of this one, and wrongly fit
        sys.exit(
            f"transformers {transformers.__version__} has no class for the architectures "
            f"{json.dumps(names)}: give a program that loads the model, or a copy of its "
            f'config.json with ["{usual.__name__}"] there, to count that in its place'
        )
    return usual


def quantize(model: Any, dtype: torch.dtype) -> None:
    """The linear layers, except the head, become ones that are packed on their way to the GPU."""
    import bitsandbytes as bnb

    head = model.get_output_embeddings()
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, transformers.pytorch_utils.Conv1D):
                weight = layer.weight.data.T.contiguous()
            elif type(layer) is torch.nn.Linear and layer is not head:
                weight = layer.weight.data
            else:
                continue
            settings = {"quant_type": "nf4", "compress_statistics": False}
            outputs, inputs = weight.shape
            packed = bnb.nn.Linear4bit(inputs, outputs, False, dtype, device="meta", **settings)
            packed.weight = bnb.nn.Params4bit(weight, False, module=packed, **settings)
            packed.bias = layer.bias
            setattr(parent, name, packed)
    model.is_loaded_in_4bit = True


def add_adapters(model: Any, args: argparse.Namespace) -> Any:
    import peft

    if args.quantize:
        model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    return peft.get_peft_model(model, peft.LoraConfig(r=args.lora, target_modules="all-linear"))


def shard(model: Any) -> None:
    from torch.distributed.fsdp import fully_shard

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
    blocks = set(model._no_split_modules or [])
    for module in reversed(list(model.modules())):
        if type(module).__name__ in blocks:
            fully_shard(module)
    fully_shard(model)


def build(config: Any, args: argparse.Namespace) -> Any:
    stored = getattr(config, "dtype", None) or vars(config).get("torch_dtype") or torch.float32
    dtype = getattr(torch, args.dtype) if args.dtype else stored
    # A head that is tied to the embeddings is first made apart, which a loaded model's never is.
    is_tied = getattr(config, "tie_word_embeddings", False)
    with torch.device("cpu" if args.quantize or args.shard or is_tied else "cuda"):
        model = model_class(config)._from_config(config, torch_dtype=dtype)
    if args.quantize:
        quantize(model, dtype)
    if not args.shard:
        model.to("cuda")
    if args.lora:
        model = add_adapters(model, args)
    if args.shard:
        shard(model)
    return model.train(args.train)


def random_inputs(model: Any, batch: int, length: int) -> dict[str, torch.Tensor]:
    config, name = model.config, model.main_input_name
    if name == "input_ids":
        words = config.get_text_config().vocab_size
        tokens = torch.randint(words // 4, words // 2, (batch, length), device="cuda")
        if isinstance(getattr(config, "eos_token_id", None), int):  # classifiers look for it
            tokens[:, -1] = config.eos_token_id
        return {name: tokens}
    if name == "pixel_values":
        side = getattr(config, "image_size", 224)
        shape = [getattr(config, "num_channels", 3), side, side]
    elif name == "input_features" and hasattr(config, "num_mel_bins"):
        shape = [config.num_mel_bins, 2 * config.max_source_positions]
    else:
        sys.exit(f"the model takes {name}, of a shape that config.json does not give")
    return {name: torch.randn(batch, *shape, device="cuda", dtype=model.dtype)}


def random_labels(model: Any, inputs: torch.Tensor, length: int) -> dict[str, torch.Tensor]:
    """Nothing for a model without a head that predicts tokens: a stand-in loss takes as much."""
    if model.get_output_embeddings() is None:
        return {}
    if inputs.is_floating_point():
        length = min(length, getattr(model.config, "max_target_positions", length))
        return {"labels": torch.ones(len(inputs), length, dtype=torch.long, device="cuda")}
    return {"labels": inputs}


def loss_of(output: Any) -> Any:
    return output["loss"] if "loss" in output else output[0].float().mean()


def train(model: Any, args: argparse.Namespace) -> None:
    model.config.get_text_config().use_cache = False
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if args.optimizer == "adam":
        optimizer = torch.optim.AdamW(weights, lr=1e-5)
    else:
        optimizer = torch.optim.SGD(weights, momentum=0.9 if args.optimizer == "momentum" else 0)
    for _ in range(STEPS):
        inputs = random_inputs(model, args.batch, args.seq)
        labels = random_labels(model, inputs[model.main_input_name], args.seq)
        loss = loss_of(model(**inputs, **labels))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()  # type: ignore[misc]
def generate(model: Any, args: argparse.Namespace) -> None:
    if not model.can_generate() or type(model).__name__.endswith("ForMaskedLM"):
        model(**random_inputs(model, args.batch, args.seq))
        return
    new = min(NEW_TOKENS, args.seq)
    inputs = random_inputs(model, args.batch, max(args.seq - new, 1))
    if "input_ids" in inputs:
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        model.generation_config.eos_token_id = None
    model.generate(**inputs, max_new_tokens=new, use_cache=True)


def main() -> None:
    args = parse_arguments()
    args.train = args.train or bool(args.lora)
    transformers.logging.set_verbosity_error()
    config = read_config(args.model)
    take_stored_quantization(config, args)
    if args.quantize and args.train and not args.lora:
        sys.exit("quantized weights cannot be trained: add --lora RANK")
    model = build(config, args)
    if args.train:
        train(model, args)
    else:
        generate(model, args)


if __name__ == "__main__":
    main()
