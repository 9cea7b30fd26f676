"""Prints the allocator's events for a few training steps, with and without the values layer."""

import itertools
import json
import os
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))


def train():
    table = nn.Embedding(500, 64).cuda()
    block = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda()
    image = nn.Sequential(nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU(True), nn.MaxPool2d(2))
    image.to("cuda", memory_format=torch.channels_last)
    scale = nn.Parameter(torch.ones(64, device="cuda"))
    weights = [*table.parameters(), *block.parameters(), *image.parameters(), scale]
    optimizers = torch.optim.AdamW(weights), torch.optim.SGD(weights, momentum=0.9, foreach=False)
    for step in range(4):
        tokens = torch.randint(500, (8, 32)).cuda()
        positions = torch.arange(32, device="cuda")
        with torch.autocast("cuda", torch.bfloat16, enabled=step > 1):
            states = table(tokens) * scale + image(torch.rand(8, 3, 16, 16).cuda()).mean()
            states = checkpoint(block, states, positions > positions[:, None], use_reentrant=False)
            states = block(states) * scale + states % 2 + 2**states
            loss = nn.functional.cross_entropy((states @ table.weight.T).transpose(1, 2), tokens)
        (loss + (scale - 1).square().sum() + scale.sum()).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizers[step % 2].step()
        optimizers[step % 2].zero_grad(set_to_none=step != 1)
        loss.item(), states.detach().transpose(0, 1).cpu(), tokens.to("cpu", torch.int32)


def in_order(trace):
    """Frees in a row are sorted: autocast drops its cache in the order of host addresses."""
    events = [(event["action"], event["size"]) for event in trace]
    runs = itertools.groupby(events, key=lambda event: event[0].startswith("free"))
    return [event for are_frees, run in runs for event in (sorted(run) if are_frees else run)]


def events(has_values):
    reader, writer = os.pipe()
    if not os.fork():
        if has_values:
            from ophunt import host, values

            values.install(upper=True)
            host.install()
        torch.cuda.memory._record_memory_history(context=None)
        train()
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        with open(writer, "w") as pipe:
            json.dump(in_order(trace), pipe)
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        return json.load(pipe)


print(json.dumps({"bare": events(has_values=False), "with values": events(has_values=True)}))
