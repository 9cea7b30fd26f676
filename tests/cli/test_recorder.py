"""What the recorder writes. Expected sizes are those of the tensors; counters are PyTorch's own."""

import json
import subprocess
import textwrap

import pytest
from program import MIB, write
from recorder import Recorded, Recorder, enum_name, environment, virtual_gpu
from torch_programs import starts_torch, torch_python

pytestmark = starts_torch
FLOAT = 4


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    recorder = Recorder(tmp_path_factory.mktemp("recorder"))
    yield recorder.run
    recorder.close()


def assert_whole(run):
    """The events alone give PyTorch's counters."""
    assert run.replay() == (run.counters.peak_requested_bytes, run.counters.reserved_bytes)


# Attribution

CONVNET = """
    import json, torch
    from torch import nn
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(True), nn.Flatten(),
                          nn.Linear(16 * 30 * 30, 10)).cuda()
    for step in range(4):
        with torch.autocast("cuda"):
            loss = model(torch.randn(8, 3, 32, 32, device="cuda")).sum() + model[4].weight.norm()
        loss.backward()
    stats = torch.cuda.memory_stats()
    print(json.dumps({name: stats[name] for name in stats if ".all." in name}))
"""


def test_recording_changes_no_counter(record):
    command = [torch_python(), "-c", textwrap.dedent(CONVNET)]
    plain = subprocess.run(command, env=virtual_gpu(), capture_output=True, check=True).stdout
    run = record(CONVNET)
    assert json.loads(run.output) == json.loads(plain)
    assert (run.ending, run.facts.autocast, run.facts.batch_norm) == ("FINISHED", "float16", True)
    assert_whole(run)


def test_each_block_has_its_operator_module_line_phase_and_kind(record):
    run = record(
        """
        model = mlp(100)
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
        for step in range(6):
            x = torch.randn(7, 64, device="cuda")
            optimizer.zero_grad()
            y = model(x)
            y.sum().backward()
            optimizer.step()
        """,
        ITERS="all",
    )
    forward, update = run.line("model(x)"), run.line("optimizer.step")
    weight, *others = run.blocks(100 * 64 * FLOAT)
    assert (weight[0][1], weight[0][3], weight[1]) == ("0", "SETUP", "PARAMETER")
    gradient = (("AddmmBackward0", "0", forward, "BACKWARD"), "GRADIENT", "float32")
    assert others.count(gradient) == 6
    assert [site[1:] for site, kind, _ in others if kind == "OPTIMIZER_STATE"] == [
        ("0", update, "UPDATE")
    ]
    hidden = run.blocks(7 * 100 * FLOAT)
    for op, module in ("linear", "0"), ("relu", "1"):
        assert hidden.count(((op, module, forward, "FORWARD"), "ACTIVATION", "float32")) == 6
    inputs = run.blocks(7 * 64 * FLOAT)
    assert [(site[0], site[2], kind) for site, kind, _ in inputs] == [
        ("randn", run.line("randn"), "INPUT")
    ] * 6
    assert {kind for _, kind, _ in run.blocks(max(run.sizes))} == {"WORKSPACE"}
    assert run.facts.parameter_bytes == run.facts.optimizer_bytes == (65 * 100 + 101 * 8) * FLOAT


def test_a_move_to_the_gpu_is_named_after_the_profiler_has_rested(record):
    run = record("""
        batch()
        torch.utils.swap_tensors(torch.ones(1), torch.ones(1))  # stops it, as a long set-up does
        model = nn.Linear(64, 123).to("cuda")
        optimizer = adam(model)
        for x in DataLoader(torch.zeros(6, 64)):
            train(model, optimizer, x.to("cuda"))
        for x in DataLoader(torch.zeros(777, 64), 777):
            model(x.to("cuda"))
        """)
    assert [run.blocks(rows * 64 * FLOAT)[0][0][0] for rows in (123, 777)] == ["to", "to"]


def test_parts_that_are_called_directly_keep_their_paths(record):
    run = record("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = nn.ModuleList(nn.Linear(64 + i, 65 + i) for i in range(50))
            def predict(self, x):
                for block in self.blocks:
                    x = block(x)
                return x
        with torch.no_grad():
            Net().cuda().predict(batch(3))
        """)
    assert run.ending == "FINISHED"
    assert run.blocks(3 * 114 * FLOAT)[0][0][:2] == ("linear", "blocks.49")


def test_peaks_survive_the_programs_own_instruments(record):
    run = record("""
        torch.cuda.memory._record_memory_history()
        torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.memory._record_memory_history(None)
        model = mlp()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            train(model, adam(model), batch())
        assert "aten::linear" in profile.key_averages().table()
        assert torch.cuda.max_memory_allocated() < 100 << 20
        """)
    assert (run.ending, run.counters.peak_allocated_bytes) == ("FINISHED", 100 * MIB)
    assert_whole(run)


def test_a_block_that_another_stream_uses_is_freed_later(record):
    run = record("""
        side = torch.cuda.Stream()
        x, other = batch(), batch()
        x.record_stream(side)
        del x, other
        with torch.cuda.stream(side):
            y = batch(5)
        """)
    assert [place.stream for place in run.message.places] == [0, 1]
    assert 9 in run.message.events.actions  # DROP


def test_tensors_can_be_swapped_as_fsdp_does(record):
    assert record("x = batch()\ntorch.utils.swap_tensors(x, x + 1)\n").ending == "FINISHED"


def test_nothing_private_is_recorded(record):
    run = record("""
        x = batch()
        raise ValueError("hunter2")
        """)
    assert (run.ending, run.outcome.exception) == ("CRASHED", "ValueError")
    assert run.outcome.traceback[-1].line == 2
    assert "ValueError: hunter2" in run.output and "/ophunt/entry.py" not in run.output
    assert b"hunter2" not in run.message.SerializeToString()
    assert not [text for text in run.message.strings if text.startswith("/")]


# Failures


def test_the_failing_request_is_named(record):
    run = record(
        """
        model = mlp(1 << 16)
        model(batch(1 << 13))
        """,
        VGPU_CAPACITY=1024 * MIB,
    )
    (failure,) = run.message.failures
    assert (run.ending, failure.survived, failure.requested_bytes) == (
        "OUT_OF_MEMORY",
        False,
        FLOAT << 29,
    )
    assert run.site(failure.site) == ("linear", "0", 2, "FORWARD")


def test_a_failure_that_frees_nothing_is_still_in_the_backward_pass(record):
    run = record(
        """
        weight = torch.empty(150 << 20, device="cuda", requires_grad=True)
        seed = torch.ones((), device="cuda")
        weight[0].backward(seed)
        """,
        VGPU_CAPACITY=1024 * MIB,
    )
    (failure,) = run.message.failures
    assert run.site(failure.site)[3] == "BACKWARD"


CATCHING = """
    model = mlp(1 << 16)
    optimizer = adam(model)
    for rows in {sizes}:
        try:
            train(model, optimizer, batch(rows))
        except torch.OutOfMemoryError:
            print("skipped")
"""


@pytest.mark.parametrize(
    "sizes, ending",
    [([8192, 4], "FINISHED"), ([4, 8192], "FINISHED"), ([8192] * 3, "OUT_OF_MEMORY")],
)
def test_a_failure_that_is_caught_counts_only_if_no_step_gets_through(record, sizes, ending):
    assert record(CATCHING.format(sizes=sizes), VGPU_CAPACITY=1024 * MIB).ending == ending


@pytest.mark.parametrize(
    "source, ending",
    [
        ("torch.ones(3).sum()", "NO_GPU_USE"),
        ("x = batch(); sys.exit(3)", "CRASHED"),
        ("x = batch(); sys.exit()", "FINISHED"),
        ("import os; x = batch(); os._exit(0)", "FINISHED"),
        ("try: batch(1 << 30)\nexcept RuntimeError: sys.exit('too large')", "OUT_OF_MEMORY"),
        (
            "import threading; threading.Thread(target=batch, args=[1 << 30]).start()",
            "OUT_OF_MEMORY",
        ),
    ],
)
def test_ways_to_end(record, source, ending):
    assert record(source + "\n", VGPU_CAPACITY=1024 * MIB).ending == ending


def test_a_real_card_stands_in_for_a_smaller_one(record):
    source = "x = torch.empty({} << 20, dtype=torch.uint8, device='cuda')\n"
    card = {
        "VIRTUAL": 0,
        "VGPU_CAPACITY": 4096 * MIB,
        "VGPU_CONTEXT": 300 * MIB,
        "LIMIT": 1000 * MIB,
    }
    fitting = record(source.format(698), **card)
    assert (fitting.ending, fitting.message.gpus[0].outside_bytes) == ("FINISHED", 300 * MIB)
    assert record(source.format(702), **card).ending == "OUT_OF_MEMORY"


def test_the_time_limit(record):
    run = record("import time\nx = batch()\ntime.sleep(100)\n", SECONDS=1)
    assert (run.ending, run.outcome.not_reached[0].line) == ("TIME_LIMIT", 3)


# Stopping

LOOPS = {
    "range": "for step in range(10**12):",
    "while": "while True:",
    "count": "for step in __import__('itertools').count():",
    "loader": "for x in DataLoader(torch.zeros(10**5, 1), batch_size=2):",
    "cycle": "for x in (x for _ in range(10**9) for x in DataLoader(torch.zeros(8, 1))):",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_ends_once_settled_and_what_follows_runs(record, loop):
    run = record(f"""
        model = mlp()
        optimizer = adam(model)
        def fit():
            with torch.enable_grad():
                {LOOPS[loop]}
                    train(model, optimizer, batch())
        fit()
        batch(12345)
        """)
    assert (run.ending, run.outcome.reached_end, run.warnings) == ("SETTLED", True, "")
    assert run.outcome.steps < 50 and 12345 * 64 * FLOAT in run.sizes
    assert_whole(run)


LATE = {
    "periodic": "if step > 0 and step % 5000 == 0: batch(12345)",
    "counter": "if (steps + 1) % 5000 == 0: batch(12345)",
    "milestone": "if step == 70000: batch(12345)",
    "threshold": "batch(12345 if step >= 70000 else 1)",
    "share": "if step == 0.7 * 100000: batch(12345)",
    "stage": "if 40000.5 < step < 70000: batch(12345)",
    "schedule": "if step in (40000, 70000): batch(12345)",
    "counted": "if steps == 70000: batch(12345)",
    "counted threshold": "batch(12345 if 70000 < steps else 1)",
    "last": "batch(max(1, step - 99999 + 12345))",
}


@pytest.mark.parametrize("late", LATE)
def test_what_comes_late_in_a_loop_is_reached(record, late):
    run = record(f"""
        model = mlp()
        optimizer = adam(model)
        for step in range(100000):
            train(model, optimizer, batch())
            steps = step
            {LATE[late]}
        """)
    assert run.ending == "SETTLED" and run.outcome.steps < 100
    assert 12345 * 64 * FLOAT in run.sizes


def test_a_branch_that_is_switched_off_stays_off_and_an_unreached_one_is_named(record):
    run = record("""
        model = mlp()
        optimizer, evaluates, step = adam(model), False, 0
        while True:
            train(model, optimizer, batch())
            step += 1
            if evaluates and step % 100 == 0:
                batch(12345)
            if step > 10**9:
                batch(12345)
        """)
    assert 12345 * 64 * FLOAT not in run.sizes and "was not reached" in run.warnings
    assert [place.line for place in run.outcome.not_reached] == [run.line("step > 10**9")]


@pytest.mark.parametrize(
    "size, is_scheduled",
    [
        ("seq_len = 8 + step // 1000", True),
        ("rows = size_at(step)", True),
        ("dict(size=(8, 8 + step // 1000))", True),
        ("step_size = 0.1 / (1 + step)", False),
        ("total_size = 8 * steps_per_epoch", False),
        ("size = 8 if step >= 0 else undefined_step", False),
    ],
)
def test_a_size_that_follows_the_step_gets_a_warning(record, size, is_scheduled):
    run = record(f"""
        def size_at(number):
            return 8 + number // 1000
        model = mlp()
        optimizer, step, steps_per_epoch = adam(model), 0, 100
        while step < 10**6:
            {size}
            train(model, optimizer, batch())
            step += 1
        """)
    assert (f":{run.line(size)} follows the step's number" in run.warnings) == is_scheduled
    assert enum_name(run.outcome, "ending") == "SETTLED"


def test_training_that_has_not_begun_gets_a_warning(record):
    run = record("""
        model, seen = mlp(), []
        optimizer = adam(model)
        for t in range(10**6):
            with torch.no_grad():
                seen.append(model(batch()).sum().item())
            if len(seen) > 50_000:
                train(model, optimizer, batch())
        """)
    assert run.outcome.optimizer_steps == 0 and "had made no update" in run.warnings


@pytest.mark.parametrize(
    "test, is_reached",
    [
        ("step == 900", True),
        ("step == 15000", True),
        ("step == 90000", False),
        ("i == 900", True),
        ("i == 1500", False),
    ],
)
def test_weights_that_thaw_in_a_late_step_get_their_state_if_that_step_comes(
    record, test, is_reached
):
    run = record(f"""
        model, step = mlp(), 0
        optimizer = adam(model)
        model[0].requires_grad_(False)
        loader = DataLoader(torch.zeros(1000, 64))
        for _ in range(20):
            for i, x in enumerate(loader):
                train(model, optimizer, x.cuda())
                step += 1
                if {test}:
                    model.requires_grad_(True)
        """)
    assert (run.facts.optimizer_bytes == 2 * run.facts.parameter_bytes) == is_reached
    assert bool(run.outcome.not_reached) != is_reached and run.outcome.steps < 300


def test_a_counter_that_waits_for_its_own_comparison_does_not_hang(record):
    run = record("""
        model, step, n = mlp(), 0, 5000
        optimizer = adam(model)
        while step < n:
            if step < n:
                train(model, optimizer, batch())
                step += 1
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", True) and run.outcome.steps < 100


RARE_SIZES = {
    "python": "rows = random.choices([4, 12345], [200, 1])[0]",
    "numpy": "rows = 12345 if numpy.random.rand() < 0.005 else 4",
    "torch": "rows = 4 if torch.randint(200, ()) else 12345",
    "now and then": "if step % 1000 == 0: rows = random.choice([4] * 200 + [12345])",
}


@pytest.mark.parametrize("draw", RARE_SIZES)
def test_a_size_that_is_seldom_drawn_is_run(record, draw):
    run = record(f"""
        import numpy, random
        random.seed(0), numpy.random.seed(1), torch.manual_seed(0)
        model = mlp()
        optimizer = adam(model)
        for step in range(100000):
            {RARE_SIZES[draw]}
            train(model, optimizer, batch(rows))
        """)
    assert 12345 * 64 * FLOAT in run.sizes and run.outcome.steps < 150


@pytest.mark.parametrize("count, is_whole", [(12, True), (500, False)])
def test_a_sweep_builds_each_of_its_models_or_warns(record, count, is_whole):
    run = record(f"""
        for settings in [dict(width=12345 if n == 2 else 16) for n in range({count})][::-1]:
            model = mlp(**settings)
            for step in range(2):
                model(batch()).sum().backward()
        """)
    assert (12345 * 64 * FLOAT in run.sizes) == is_whole
    assert ("builds a model in each turn" in run.warnings) != is_whole


@pytest.mark.parametrize(
    "loop",
    [
        "for x in DataLoader(data, batch_size=None):",
        "for x in DataLoader(data, batch_size=None, num_workers=1):",
        "for i, x in enumerate(data):",
        "for x in (each for each in data):",
        "for step in range(len(data)):\n    x = next(batches)",
    ],
)
def test_one_large_batch_late_in_the_data_is_run(record, loop):
    run = record(
        # On a busy machine, the look ahead would run out of time.
        "sys.modules['ophunt.survey']._SECONDS_IF_EQUAL = 600\n"
        "model = mlp()\n"
        "optimizer = adam(model)\n"
        "data = [torch.zeros(777 if i == 250 else 4, 64) for i in range(300)]\n"
        "batches = iter(DataLoader(data, batch_size=None))\n"
        f"{loop}\n"
        "    train(model, optimizer, x.cuda())\n"
    )
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", True) and run.outcome.steps < 100
    assert ("linear", "0") in [site[:2] for site, _, _ in run.blocks(777 * 256 * FLOAT)]


def test_sizes_that_are_drawn_at_random_get_many_turns_and_a_warning(record):
    run = record("""
        import random
        random.seed(1)
        model = mlp()
        with torch.no_grad():
            while True:
                model(batch(random.randrange(1, 1000)))
        """)
    assert enum_name(run.loops[0], "trend") == "VARYING" and run.outcome.steps > 256
    assert "Sizes vary in the loop at" in run.warnings


def test_accumulation_is_followed_to_the_update(record):
    run = record("""
        model = mlp()
        optimizer = adam(model)
        for i, x in enumerate(DataLoader(torch.zeros(10**5, 64), batch_size=2)):
            model(x.cuda()).sum().backward()
            if i % 50 == 49:
                optimizer.step()
                optimizer.zero_grad()
        """)
    assert (run.ending, run.facts.accumulation, run.facts.batch) == ("SETTLED", 50, 2)
    assert run.facts.optimizer_bytes == 2 * run.facts.parameter_bytes


GAN = """
    maker, critic = nn.Linear(64, 64).cuda(), mlp()
    for_maker, for_critic = adam(maker), adam(critic)
    for step in range(10**6):
        train(critic, for_critic, maker(batch()).detach())
        if step + 1 in range(0, 10**6, {every}):
            train(critic, for_maker, maker(batch()))
"""


def test_a_step_has_an_update_of_each_optimizer(record):
    run = record(GAN.format(every=1), ITERS=3)
    assert (run.ending, [step.updates for step in run.message.steps]) == ("STEP_LIMIT", [2, 2, 2])


def test_an_optimizer_that_seldom_steps_is_waited_for(record):
    run = record(GAN.format(every=50))
    assert (run.ending, run.facts.optimizer_bytes) == ("SETTLED", 2 * run.facts.parameter_bytes)


@pytest.mark.parametrize(
    "body",
    [
        "model(batch()).sum().backward(); model.zero_grad()",
        "(batch() @ weight).sum().backward()",
        "with torch.no_grad(): model(batch())",
        "batch() * 2",
    ],
)
def test_loops_without_an_optimizer_settle(record, body):
    run = record(f"""
        model, weight = mlp(), torch.zeros(64, 8, device="cuda", requires_grad=True)
        while True:
            {body}
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", True)
    assert_whole(run)


def test_a_long_loop_over_weights_is_not_cut(record):
    run = record("""
        weights = []
        for index in range(5000):
            weights.append(torch.empty(1024, device="cuda"))
        """)
    assert (run.ending, run.counters.peak_requested_bytes) == ("FINISHED", 5000 * 1024 * FLOAT)


def test_a_cell_that_is_unrolled_is_no_leak(record):
    run = record("""
        cell = nn.Linear(64, 64).cuda()
        optimizer = adam(cell)
        for step in range(2):
            h = batch()
            for t in range(300):
                h = cell(h)
            h.sum().backward()
            optimizer.step()
        """)
    assert (run.ending, [step.forward_passes for step in run.message.steps]) == (
        "FINISHED",
        [300, 300],
    )


def test_a_loop_in_a_library_is_stopped(record):
    run = record("""
        model = mlp()
        optimizer = adam(model)
        any(train(model, optimizer, batch()) for _ in iter(int, 1))
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", False)
    assert run.outcome.not_reached


def test_a_program_that_breaks_on_a_cut_keeps_its_answer(record):
    run = record("""
        model, outputs = mlp(), []
        with torch.no_grad():
            for x in DataLoader(torch.zeros(1000, 64)):
                outputs.append(model(x.cuda()).shape)
        assert len(outputs) == 1000
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", False)
    assert "AssertionError at" in run.warnings
    assert record(run.source, ITERS="all", DETAIL=0).ending == "FINISHED"


def test_a_model_that_breaks_after_a_cut_is_a_crash(record):
    run = record("""
        model = mlp()
        for step in range(1000):
            model(batch()).sum().backward()
        model(batch().t())
        """)
    assert (run.ending, run.outcome.exception) == ("CRASHED", "RuntimeError")


# Growth


def test_outputs_that_are_kept_with_their_graph(record):
    run = record("""
        model, kept = mlp().eval(), []
        for step in range(10**6):
            kept.append(model(batch()))
        """)
    (loop,) = run.loops
    assert (run.ending, enum_name(loop, "trend"), loop.steps + loop.steps_left) == (
        "GROWING",
        "GROWING",
        10**6,
    )
    assert loop.growth_bytes == 32 * (64 + 256 + 8) * FLOAT  # the input, the ReLU's, the output
    assert [run.site(site)[2] for site in run.facts.needless_graphs] == [3]
    assert ("linear", "2") in [run.site(site)[:2] for site in run.facts.kept_with_graph]


@pytest.mark.parametrize("count, is_whole", [(1500, True), (10**6, False)])
def test_predictions_that_are_joined_after_the_loop(record, count, is_whole):
    run = record(f"""
        model, predictions = mlp(), []
        with torch.no_grad():
            for step in range({count}):
                predictions.append(model(batch(1024)))
        torch.cat(predictions)
        """)
    assert (count * 1024 * 8 * FLOAT in run.sizes) == is_whole
    assert ("torch.cat" in run.warnings) != is_whole


def test_a_tensor_on_ctx(record):
    run = record("""
        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.output = x * 2
                return ctx.output
            @staticmethod
            def backward(ctx, gradient):
                return gradient * 2
        model = mlp()
        for step in range(300):
            loss = Twice.apply(model(batch())).sum()
            loss.backward()
        """)
    assert run.loops[0].growth_bytes == 32 * 8 * FLOAT
    assert [run.site(site)[2] for site in run.facts.stored_on_ctx] == [run.line("x * 2")]


def test_a_warm_up_is_no_growth(record):
    run = record("""
        from collections import deque
        model, recent = mlp(), deque(maxlen=60)
        with torch.no_grad():
            while True:
                recent.append(model(batch(1000)))
        """)
    assert (run.ending, enum_name(run.loops[0], "trend")) == ("SETTLED", "STEADY")
    assert run.counters.peak_requested_bytes > 60 * 1000 * 8 * FLOAT


CACHE = """
    class Decoder(nn.Module):
        def forward(self, token, cache):
            for layer in range(len(cache)):
                cache[layer] = torch.cat([cache[layer], token])
                for _ in range(20):
                    torch.empty_like(token)
    model, cache = Decoder(), [torch.empty(1, 64, device='cuda') for _ in range(4)]
    for position in range(999):
        model(torch.empty(4, 64, device='cuda'), cache)
    del cache
"""


@pytest.mark.parametrize("changes", ["", "expandable-segments"])
def test_a_cache_grows_to_its_limit_and_most_of_its_steps_are_leapt_over(record, changes):
    run = record(CACHE, WITH=changes)
    assert (run.ending, enum_name(run.loops[0], "trend")) == ("FINISHED", "SWELLING")
    assert len(run.message.steps) < 800
    last = run.blocks((1 + 4 * 999) * 64 * FLOAT)
    assert [site for site, _, _ in last] == [("cat", "Decoder", 4, "FORWARD")] * 4
    assert_whole(run)


# Changes


def test_changes_that_find_nothing_to_change_say_so(record):
    run = record("x = batch()\n", WITH="checkpoint fused-optimizer", BATCH=3)
    assert not run.facts.changes and run.warnings.count("changed nothing") == 3


def test_accumulation_shows_its_peak_in_a_program_of_two_steps(record):
    run = record(
        """
        model = mlp()
        optimizer = adam(model)
        for step in range(2):
            optimizer.zero_grad()
            print(model[0].weight.grad is not None, bool(optimizer.state))
            model(batch()).sum().backward()
            optimizer.step()
        """,
        WITH="accumulate=16",
    )
    assert run.output == "False False\nTrue True\n"


def test_batch_sets_the_loaders(record):
    run = record(
        """
        from torch.utils.data import BatchSampler
        data = torch.zeros(40, 64)
        sampler = BatchSampler(range(40), 8, False)
        loaders = DataLoader(data, 8), DataLoader(data, batch_sampler=sampler)
        print([len(next(iter(loader)).cuda()) for loader in loaders])
        """,
        BATCH=5,
    )
    assert (run.output, run.facts.batch) == ("[5, 5]\n", 5)


def test_a_compiled_model_compiles_into_one_graph(record):
    run = record("""
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        model = mlp()
        def twice(x):
            for step in range(2):
                if step % 2 == 0:
                    x = x + 1
            return model(x)
        whole, part = torch.compile(twice, backend=backend), torch.compile(model, backend=backend)
        optimizer = adam(model)
        for step in range(10**6):
            train(whole, optimizer, batch())
            train(part, optimizer, batch())
        print(len(graphs))
        """)
    assert (run.ending, run.output) == ("SETTLED", "2\n")
    assert_whole(run)


# Entry. These need no real PyTorch.


def enter(folder, *command, **variables):
    (folder / "out").mkdir()
    settings = environment(OPHUNT_OUT=folder / "out")
    settings["PYTHONPATH"] += f":{folder / 'site'}"
    return subprocess.run(
        command, cwd=folder, env={**settings, **variables}, capture_output=True, text=True
    )


def pretend_torch(folder, version, cuda):
    (folder / "site").mkdir()
    source = f"__version__ = {version!r}\nclass version: cuda = {cuda!r}\n"
    write(folder / "site", "torch.py", source)


@pytest.mark.parametrize(
    "version, cuda, ending",
    [
        ("2.5.1+cu121", "12.1", "OLD_TORCH"),
        ("2.11.0+cpu", None, "CPU_ONLY_TORCH"),
        ("9.0", "20", "UNSUPPORTED"),
    ],
)
def test_a_pytorch_that_will_not_do_is_found_through_a_shell_and_a_child(
    tmp_path, version, cuda, ending
):
    pretend_torch(tmp_path, version, cuda)
    write(tmp_path, "inner.py", "import torch\nprint('went on')")
    write(
        tmp_path,
        "outer.py",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'inner'])",
    )
    done = enter(tmp_path, "sh", "-c", f"{torch_python()} outer.py")
    (path,) = (tmp_path / "out").glob("*.pb")
    run = Recorded(path)
    assert (run.ending, run.message.versions.torch, done.stdout) == (ending, version, "")


def test_a_python_without_pytorch_is_named(tmp_path):
    done = enter(tmp_path, "/usr/bin/python3", "-c", "import sys; del sys.path[2:]; import torch")
    assert done.returncode == 1 and "No module named 'torch'" in done.stderr
    assert (tmp_path / "out/no-torch").read_text() == "/usr/bin/python3"


PLAIN = """\
"doc"
import sys, pickle, builtins
sys.modules["torch"] = sys  # so that loops are wrapped
class Thing: pass
def count(n):
    while n:
        n -= 1
        if n % 2 == 0: continue
        yield n
    else:
        yield "end"
def find(items):
    i = 0
    while (item := items[i]) != 2:
        i += 1
        for step in range(3):
            if not step % 2 and step < 2: i += 0
            elif step + 1 == 2: break
        else: return "never"
    return i, item
print(__name__, __doc__, __file__, sys.argv, sys.path[0], builtins.customized, list(count(5)))
print(find([0, 1, 2]), type(pickle.loads(pickle.dumps(Thing()))))
for x in 5: pass
"""


@pytest.mark.parametrize("start", [["plain.py"], ["-m", "plain"]])
def test_a_program_runs_as_it_would_without_the_recorder(tmp_path, start):
    (tmp_path / "site").mkdir()
    write(tmp_path / "site", "sitecustomize.py", "import builtins; builtins.customized = True")
    write(tmp_path, "plain.py", PLAIN)
    command = [torch_python(), *start, "a b"]
    plain = subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": "site"}, capture_output=True, text=True
    )
    entered = enter(tmp_path, *command)
    assert plain.returncode == entered.returncode == 1 and plain.stdout == entered.stdout != ""
    assert plain.stderr.splitlines()[-1] == entered.stderr.splitlines()[-1]


# Frameworks


def test_the_trainer_evaluates_and_the_logits_that_it_collects_are_counted(record):
    run = record("""
        from transformers import Trainer, TrainingArguments
        class Net(nn.Sequential):
            def forward(self, x, labels):
                logits = super().forward(x)
                return dict(loss=logits.sum(), logits=logits)
        rows = [dict(x=torch.zeros(64), labels=0)] * 800
        arguments = TrainingArguments(
            "trainer", max_steps=10**5, eval_strategy="steps", eval_steps=5000, save_strategy="no"
        )
        model = Net(nn.Linear(64, 4096))
        Trainer(model, arguments, None, rows, rows, compute_metrics=lambda _: {}).train()
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", True)
    assert enum_name(run.facts, "framework") == "TRAINER" and run.outcome.optimizer_steps < 100
    assert 800 * 4096 * FLOAT in run.sizes


def test_lightning_validates_and_reaches_a_late_step(record):
    run = record("""
        import lightning
        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(64, 100)
            def training_step(self, x):
                if self.global_step > 20000:
                    batch(12345)
                return self.net(x).sum()
            def validation_step(self, x):
                self.net(x)
            def configure_optimizers(self):
                return adam(self)
        data = torch.zeros(4000, 64)
        trainer = lightning.Trainer(
            min_epochs=50, max_epochs=100, num_sanity_val_steps=0, check_val_every_n_epoch=10
        )
        trainer.fit(Net(), DataLoader(data, 8), DataLoader(data, 777))
        """)
    assert (run.ending, run.outcome.reached_end) == ("SETTLED", True)
    assert enum_name(run.facts, "framework") == "LIGHTNING" and run.outcome.optimizer_steps < 100
    assert 12345 * 64 * FLOAT in run.sizes
    assert run.blocks(777 * 100 * FLOAT)[0][0][:2] == ("linear", "net")
