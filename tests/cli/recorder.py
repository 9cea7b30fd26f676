"""Runs the recorder without the launcher, and reads what it wrote with Google's protobuf."""

import functools
import itertools
import json
import os
import socket
import subprocess
import tempfile
import textwrap
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from program import BUILD, ROOT
from torch_programs import torch_python

# What each program of `Recorder.run` starts with.
PRELUDE = """
import torch
import torch._dynamo
import runpy
import sys
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

def mlp(width=256):
    return nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 8)).cuda()

def batch(rows=32):
    return torch.randn(rows, 64, device="cuda")

def train(model, optimizer, x):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()

def adam(model):
    return torch.optim.Adam(model.parameters())

runpy.run_module(sys.argv[1], {k: v for k, v in globals().items() if k[0] != "_"})
"""


@functools.lru_cache(maxsize=None)
def recording_class():
    with tempfile.NamedTemporaryFile() as file:
        command = ["protoc-c", f"-o{file.name}", f"-I{ROOT}/protos", "recording.proto"]
        subprocess.run(command, check=True)
        (schema,) = descriptor_pb2.FileDescriptorSet.FromString(file.read()).file
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    descriptor = pool.FindMessageTypeByName("ophunt.Recording")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


def enum_name(message, field):
    kind = message.DESCRIPTOR.fields_by_name[field].enum_type
    return kind.values_by_number[getattr(message, field)].name


def virtual_gpu():
    folder = BUILD / "vgpu"
    return {
        **os.environ,
        "LD_PRELOAD": str(folder / "libophunt-vgpu.so"),
        "LD_LIBRARY_PATH": str(folder),
        "TRITON_LIBCUDA_PATH": str(folder),
        "OMP_NUM_THREADS": "1",
    }


def environment(**variables):
    entry = {"PYTHONPATH": str(BUILD / "python"), "OPHUNT_VIRTUAL": "1"}
    return {**virtual_gpu(), **entry, **{name: str(value) for name, value in variables.items()}}


class Recorded:
    def __init__(self, path, source="", output=""):
        self.message = message = recording_class().FromString(path.read_bytes())
        self.source, self.output = source, output
        self.outcome, self.facts, self.loops = message.outcome, message.facts, message.loops
        self.ending = enum_name(message.outcome, "ending")
        self.warnings = " ".join(message.warnings)
        self.sizes = list(message.blocks.requested_bytes)

    @property
    def counters(self):
        return self.message.gpus[0].counters

    def line(self, mark):
        """The number of the one line of the program that holds this text."""
        (number,) = (n for n, line in enumerate(self.source.splitlines(), 1) if mark in line)
        return number

    def site(self, index):
        """Operator, module, line and phase."""
        site, strings = self.message.sites[index], self.message.strings
        return strings[site.op], strings[site.module], site.line, enum_name(site, "phase")

    def blocks(self, size):
        """Of those with this size: the site, the kind and the dtype."""
        blocks, message = self.message.blocks, self.message
        kinds = blocks.DESCRIPTOR.enum_types_by_name["Kind"].values_by_number
        return [
            (
                self.site(blocks.sites[index]),
                kinds[blocks.kinds[index]].name,
                message.strings[message.layouts[blocks.layouts[index]].dtype],
            )
            for index, each in enumerate(self.sizes)
            if each == size
        ]

    def replay(self):
        """From the events alone: the peak of requested bytes, and what is reserved at the end."""
        events, segments = self.message.events, self.message.segments
        names = events.DESCRIPTOR.enum_types_by_name["Action"].values_by_number
        live, requested, peak, reserved = set(), 0, 0, 0
        for action, subject in zip(events.actions, events.subjects):
            name = names[action].name
            if name == "ALLOCATE":
                live.add(subject)
                requested += self.sizes[subject]
            elif name == "FREE":
                live.remove(subject)
                requested -= self.sizes[subject]
            elif name in ("TAKE", "GIVE_BACK"):
                reserved += segments.sizes[subject] * (1 if name == "TAKE" else -1)
            peak = max(peak, requested)
        return peak, reserved


class Recorder:
    """Its server, which imports PyTorch once for many programs."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._numbers = itertools.count(1)
        (self.folder / "prelude.py").write_text(PRELUDE)
        self._command = [torch_python(), "prelude.py"]
        ours, theirs = socket.socketpair()
        ours.settimeout(300)
        with ours, theirs:
            self._server = subprocess.Popen(
                self._command,
                cwd=folder,
                env=environment(OPHUNT_SERVE=theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
            )
            self._channel = ours.makefile("rw", buffering=1)

    def close(self):
        self._channel.close()
        assert self._server.wait() == 0

    def run(self, source, **settings):
        """`settings` are the OPHUNT_ variables, without that prefix."""
        number = next(self._numbers)
        source = textwrap.dedent(source).lstrip("\n")
        # Only modules that look as if they drive a model get their loops steered.
        (self.folder / f"case{number}.py").write_text(f"{source}# epoch\n")
        out = self.folder / f"out{number}"
        out.mkdir()
        variables = {f"OPHUNT_{name}": str(value) for name, value in settings.items()}
        request = {
            "id": number,
            "argv": [*self._command, f"case{number}"],
            "env": {"OPHUNT_OUT": str(out), **variables},
            "output": str(out / "output"),
        }
        print(json.dumps(request), file=self._channel, flush=True)
        assert json.loads(self._channel.readline())["id"] == number
        output = (out / "output").read_text()
        paths = list(out.glob("*.pb"))
        assert len(paths) == 1, output
        recorded = Recorded(paths[0], source, output)
        assert "recorder failed" not in recorded.outcome.problem, output
        return recorded
