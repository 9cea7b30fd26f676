"""Programs on several virtual GPUs: as rank 0 of many, or as one process with many devices."""

import json
from pathlib import Path

import pytest
from program import MIB, REFERENCE, ophunt, table
from torch_programs import as_measured, run_program, starts_torch, torch_python, write_program

pytestmark = starts_torch
WHOLE = "--card", "l40s", "--iters", "all", "--no-remedies"
WEIGHTS = 4 * 2048 * 2048 * 4

PARALLEL = """
    import gc, json, os, torch, torch.distributed as dist
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    def net():
        return nn.Sequential(*(nn.Linear(2048, 2048, bias=False) for _ in range(4))).cuda()

    def adam_state_bytes(model):
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.ones(8, 2048, device="cuda")).sum().backward()
        gc.collect()  # else the last model may be freed during the step
        before = torch.cuda.memory_allocated()
        optimizer.step()
        return torch.cuda.memory_allocated() - before

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl", device_id=device)
    world = dist.get_world_size()
    mesh = init_device_mesh("cuda", (2, world // 2), mesh_dim_names=("copies", "shards"))
    on_host, on_gpu = [None] * world, [None] * world
    dist.all_gather_object(on_host, "x", group=dist.new_group(backend="gloo"))
    dist.all_gather_object(on_gpu, "y")
    print(json.dumps({
        "gathered": "".join(on_host + on_gpu),
        "ddp": adam_state_bytes(nn.parallel.DistributedDataParallel(net(), device_ids=[0])),
        "fsdp1": adam_state_bytes(FullyShardedDataParallel(net())),
        "fsdp2": adam_state_bytes(fully_shard(net())),
        "hybrid": adam_state_bytes(fully_shard(net(), mesh=mesh)),
    }))
    dist.destroy_process_group()
"""


def tool(name):
    return Path(torch_python()).with_name(name)


def printed_json(done):
    (line,) = (line for line in done.stderr.splitlines() if line.startswith('{"'))
    return json.loads(line)


def test_each_way_to_shard_divides_the_optimizers_state(tmp_path):
    script = write_program(tmp_path, PARALLEL)
    command = tool("accelerate"), "launch", "--num_processes", 4, script
    done = ophunt(*WHOLE, "--format", "json", "--", *command)
    state = 2 * WEIGHTS
    shares = {"ddp": state, "fsdp1": state // 4, "fsdp2": state // 4, "hybrid": state // 2}
    assert printed_json(done) == {"gathered": "xxxxyyyy", **shares}
    found = json.loads(done.stdout)
    assumptions = " ".join(found["assumptions"])
    # The context, and NCCL's buffers for at least the whole group, which has been closed since.
    assert found["peak"]["device_bytes"] - found["peak"]["reserved_bytes"] >= (400 + 192) * MIB
    assert "rank 0 of 4" in assumptions and "NCCL" in assumptions


@as_measured
@pytest.mark.parametrize(("name", "by_torchrun"), [("par-02", True), ("par-18", False)])
def test_two_gpus_take_what_two_real_ones_took(name, by_torchrun):
    (row,) = (row for row in table("programs/gpu-figures.tsv") if row["id"] == name)
    start = ["--gpus", 2, "--", torch_python()]
    if by_torchrun:
        start = ["--", tool("torchrun"), "--standalone", "--nproc-per-node", 2]
    command = *start, *row["program"].split(), "--warmup", 2, "--steps", 1
    done = ophunt(*WHOLE, *command, cwd=REFERENCE / "programs")
    assert printed_json(done)[row["counter"]] == pytest.approx(int(row["bytes"]), rel=0.005)


def test_spawn_starts_one_rank_and_a_group_may_name_its_port(tmp_path):
    source = """
        import json, torch, torch.distributed as dist

        def work(rank, world):
            dist.init_process_group("gloo", "tcp://localhost:1", rank=rank, world_size=world)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).to(rank))
            model(torch.ones(8, device=rank)).sum().backward()
            print(json.dumps({"rank": rank, "devices": torch.cuda.device_count()}))

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, args=(3,), nprocs=3)
    """
    done = run_program(write_program(tmp_path, source), *WHOLE)
    assert printed_json(done) == {"rank": 0, "devices": 3}


def test_data_parallel_keeps_the_optimizer_on_the_first_device(tmp_path):
    source = """
        import json, torch
        model = torch.nn.DataParallel(torch.nn.Linear(4096, 4096, bias=False).cuda())
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.ones(8, 4096)).sum().backward()
            optimizer.step()
        print(json.dumps({"peaks": [torch.cuda.max_memory_allocated(gpu) for gpu in range(2)]}))
    """
    done = run_program(write_program(tmp_path, source), "--gpus", 2, *WHOLE)
    first, second = printed_json(done)["peaks"]
    weights = 64 * MIB
    assert first >= 4 * weights and weights <= second < 2 * weights


def test_a_device_map_spreads_one_process_over_the_devices(tmp_path):
    source = """
        import json, os, transformers
        sizes = {"hidden_size": 512, "intermediate_size": 512, "num_hidden_layers": 8}
        config = transformers.LlamaConfig(vocab_size=100, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained("model")
        model = transformers.AutoModelForCausalLM.from_pretrained("model", device_map="auto")
        print(json.dumps({"is_a_rank": "RANK" in os.environ}))
    """
    done = run_program(write_program(tmp_path, source), "--gpus", 2, "--format", "json", *WHOLE)
    assert printed_json(done) == {"is_a_rank": False}
    held = [gpu["allocated_bytes"] for gpu in json.loads(done.stdout)["gpus"]]
    weights = 8 * 7 * 512 * 512 * 4
    assert len(held) == 2 and all(weights / 4 < each < weights for each in held)
