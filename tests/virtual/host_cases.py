"""Large host tensors: free on their way to the GPU, and right wherever the host reads them."""

import copy
import os
import pickle

import safetensors.torch
import torch
from torch import nn

GPU = "cuda"
MIB = 1 << 20
ROWS = 4096  # a square of these in float32 has 64 MiB


def resident_peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


class costs_little:
    def __enter__(self):
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
        self.before = resident_peak()

    def __exit__(self, kind, *_):
        assert kind or resident_peak() - self.before < 128 * MIB, resident_peak() - self.before


def real_data():
    return torch.arange(ROWS * ROWS, dtype=torch.float32).remainder_(251).view(ROWS, ROWS)


def wide_model():
    return nn.Sequential(nn.Embedding(8192, 8192, padding_idx=0), nn.Linear(8192, 8192))


def case_a_model_is_built_converted_copied_and_moved():
    with costs_little():
        model = wide_model()
        nn.init.trunc_normal_(model[1].weight, std=0.02)
        model.scaled = nn.Parameter(torch.randn(8192, 8192) * 0.02)
        model.joined = nn.Parameter(torch.stack([torch.rand(8192, 4096), torch.rand(8192, 4096)]))
        average = copy.deepcopy(model)
        model.half()
        model.to(GPU)
        average.to(GPU)
        torch.zeros(8192, 8192).to(GPU)
    weights = sum(p.numel() for p in model.parameters())
    assert torch.cuda.memory_allocated() == weights * (2 + 4)


def case_random_fills_are_there_when_read():
    def check(tensor, mean, deviation):
        assert abs(tensor.mean() - mean) < 0.02 and abs(tensor.std() - deviation) < 0.02

    check(torch.randn(1500, 1500) * 3 + 1, 1, 3)
    check(torch.rand(1500, 1500).numpy(), 0.5, 12**-0.5)
    check(torch.tensor(torch.randn(300, 300).tolist()), 0, 1)
    check(torch.randn(1000, 1000) @ torch.eye(1000), 0, 1)
    check(pickle.loads(pickle.dumps(torch.randn(1000, 1000))), 0, 1)
    check(torch.randn(1000, 1000).share_memory_(), 0, 1)
    check(torch.from_dlpack(torch.randn(1000, 1000)), 0, 1)
    check(nn.init.trunc_normal_(torch.empty(1000, 1000), a=0, b=9), 0.798, 0.603)  # half-normal
    table = nn.Embedding(1000, 1000, padding_idx=3).weight
    assert not table[3].any() and table[4].all()


def case_copies_equal_their_source_as_it_was():
    source = torch.randn(1500, 1500)
    same, half, joined = source.clone(), source.half(), torch.cat([source, source])
    source.mul_(2)
    assert torch.equal(same * 2, source) and torch.equal(same.half(), half)
    assert torch.equal(joined[1500:], same)


def case_a_seed_repeats_the_fill():
    torch.manual_seed(1)
    first, second = torch.randn(2000, 2000), torch.randn(2000, 2000)
    torch.manual_seed(1)
    again = torch.randn(2000, 2000)
    assert again[-1, -1] == first[-1, -1] and torch.equal(first, again)
    assert not torch.equal(first, second)


def case_a_random_data_set_is_drawn_as_it_is_read():
    with costs_little():
        images = torch.randn(4000, 3, 224, 224)
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images), batch_size=4)
        (batch,) = next(iter(loader))
        assert abs(batch.std() - 1) < 0.02 and torch.equal(batch[3], images[3])


def case_zeros_are_zeros():
    for _ in range(3):
        dirty = torch.ones(100_003)
        del dirty
        assert not torch.zeros(100_003).any()


def case_real_data_in_a_checkpoint_stays_real():
    data = real_data()
    torch.save({"data": data, "step": torch.tensor(7), "ids": torch.arange(100_000)}, "a.pt")
    safetensors.torch.save_file({"data": data}, "a.safetensors")
    for loaded in torch.load("a.pt"), safetensors.torch.load_file("a.safetensors"):
        wide, scaled = loaded["data"].double(), loaded["data"] / 2
        loaded["data"].numpy()[0, 0] = -1
        assert torch.equal(wide, data.double()) and (scaled.numpy() == data.numpy() / 2).all()
    loaded = torch.load("a.pt", map_location=GPU)
    assert loaded["step"].item() == 7 and loaded["ids"].sum().item() == 99_999 * 50_000


def case_a_checkpoint_can_be_saved_over_the_one_that_was_loaded():
    data = real_data()
    torch.save({"data": data}, "last.pt")
    loaded = torch.load("last.pt")
    torch.save({"step": 1}, "last.pt")
    assert torch.equal(loaded["data"], data) and torch.load("last.pt") == {"step": 1}


def case_checkpoints_are_saved_and_loaded_for_nothing():
    with costs_little():
        model = wide_model().to(GPU)
        model.register_buffer("steps", torch.tensor([3, 4], device=GPU))
        torch.save(model.state_dict(), "a.pt")
        safetensors.torch.save_file(model.state_dict(), "a.safetensors", {"format": "pt"})
        with open("a.pt", "rb") as file:
            opened = torch.load(file, map_location="cpu")
        for state in (
            opened,
            torch.load("a.pt"),
            safetensors.torch.load_file("a.safetensors"),
            safetensors.torch.load_file("a.safetensors", device=GPU),
        ):
            fresh = wide_model().bfloat16()
            assert state.pop("steps").tolist() == [3, 4]
            fresh.load_state_dict(state)
            fresh.to(GPU)
    for name in "a.pt", "a.safetensors":
        file = os.stat(name)
        assert file.st_size > 512 * MIB and file.st_blocks * 512 < 8 * MIB, name
