"""`ophunt fit` for programs. Each result is checked by plain runs, or by a formula."""

import pytest
from program import GIB, MIB
from torch_programs import OTHER_RELEASE, program_answer, run_program, starts_torch, write_program

pytestmark = starts_torch

ATTENTION = """
    import sys, torch
    batch, length = int(sys.argv[1]), int(sys.argv[2])
    layers = [torch.nn.TransformerEncoderLayer(256, 8, batch_first=True) for _ in range(2)]
    model = torch.nn.Sequential(torch.nn.Embedding(9000, 256), *layers, torch.nn.Linear(256, 9000))
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        for step in range(100):
            tokens = torch.zeros(batch, length, dtype=torch.long, device="cuda")
            torch.nn.functional.cross_entropy(model(tokens).mT, tokens).backward()
            optimizer.step()
            optimizer.zero_grad()
"""
LOADER = """
    import torch
    model = torch.nn.Linear(1, 1, bias=False).cuda()
    data = torch.utils.data.TensorDataset(torch.ones({samples}, 1))
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=16, drop_last={drop_last}):
        with torch.no_grad():
            model(batch.cuda())
        torch.empty(len(batch), 100 * 2**20, dtype=torch.uint8, device="cuda")
"""
CARD = ("--memory", 4 * GIB + 150 * MIB, "--context", 100 * MIB)


def test_the_largest_length_fits_and_its_successor_does_not(tmp_path):
    script, words = write_program(tmp_path, ATTENTION), ["2", "{seq}"]
    fit = program_answer(script, "fit", "--over", "seq", *CARD, arguments=words, status=0)
    assert fit["max_dim"]["name"] == "seq" and fit["max_batch"] is None
    # Fragmentation sets this limit, and the guess misses it in some releases (docs/pytorch.md).
    assert fit["trials"] <= 6 or OTHER_RELEASE
    largest = fit["max_dim"]["value"]
    for length, status in ((largest, 0), (largest + 1, 1)):
        options = ("--dim", f"seq={length}", "--no-remedies", *CARD)
        run_program(script, *options, arguments=words, status=status)


def test_the_largest_batch_in_the_command(tmp_path):
    script = write_program(tmp_path, ATTENTION)
    fit = program_answer(script, "fit", *CARD, arguments=["{batch}", "64"], status=0)
    verdicts = {trial["value"]: trial["verdict"] for trial in fit["tried"]}
    assert (verdicts[fit["max_batch"]], verdicts[fit["max_batch"] + 1]) == ("tight", "oom")
    assert fit["trials"] == len(verdicts) <= 6


@pytest.mark.parametrize(
    "samples, drop_last, largest, warning",
    [
        (400, False, 41, None),
        (20, True, 20, "too little data"),
        (20, False, None, "too little data"),
    ],
)
def test_a_loaders_batch(tmp_path, samples, drop_last, largest, warning):
    script = write_program(tmp_path, LOADER.format(samples=samples, drop_last=drop_last))
    fit = program_answer(script, "fit", *CARD, status=0)
    assert largest in (None, fit["max_batch"])
    assert [warning in text for text in fit["warnings"]] == ([True] if warning else [])


def test_steps_and_sizes_that_the_program_refuses(tmp_path):
    source = """
        import sys, torch
        side = int(sys.argv[1])
        assert side % 16 == 0 and 75 <= side <= 144, "no such side"
        torch.empty(side, side, 2**17, dtype=torch.uint8, device="cuda")
    """
    options = ("fit", "--over", "side", "--step", 16, *CARD)
    fit = program_answer(write_program(tmp_path, source), *options, arguments=["{side}"], status=0)
    assert fit["max_dim"]["value"] == 144 and "no such side" in fit["warnings"][0]


def test_nothing_fits_or_there_is_no_batch(tmp_path):
    source = "import sys, torch\ntorch.empty(int(sys.argv[1]), dtype=torch.uint8, device='cuda')"
    script = write_program(tmp_path, source)
    assert program_answer(script, "fit", *CARD, arguments=[5 * GIB], status=1)["max_batch"] == 0
    assert "{batch}" in run_program(script, "fit", *CARD, arguments=[GIB], status=2).stderr


SHARDED = """
    import torch
    from torch.distributed.fsdp import fully_shard
    torch.distributed.init_process_group("nccl")
    layers = (torch.nn.Linear(4096, 4096, bias=False, device="cuda") for _ in range(32))
    model = fully_shard(torch.nn.Sequential(*map(fully_shard, layers)))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for step in range(2):
        model(torch.ones(8, 4096, device="cuda")).sum().backward()
        optimizer.step()
"""


def test_a_sharded_program_gets_the_fewest_gpus(tmp_path):
    script = write_program(tmp_path, SHARDED)
    options = ("--memory", "3GiB", "--context", 100 * MIB)
    fewest = program_answer(script, *options, "--gpus", 8, status=0)["fewest_gpus"]
    # Weights, gradients and two moments are 8 GiB in all.
    assert 8 / 3 < fewest < 8
    for gpus, is_enough in ((fewest, True), (fewest - 1, False)):
        result = program_answer(script, *options, "--gpus", gpus, "--no-remedies")
        assert (result["verdict"] == "fits") == is_enough
