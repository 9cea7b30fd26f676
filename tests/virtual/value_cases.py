"""Values on the virtual GPU. What is exact is compared with PyTorch on the CPU."""

import copy
import threading

import torch
import torch.nn.functional as F
from ophunt import values
from ophunt.values import sizes
from torch import nn
from torch.utils.checkpoint import checkpoint

GPU = "cuda"


def activations(*shape):
    return torch.ones(*shape, 8, device=GPU).matmul(torch.ones(8, device=GPU))


def same_as_on_cpu(function):
    expected, got = function("cpu"), function(GPU)
    assert len(expected) == len(got)
    for position, (want, have) in enumerate(zip(expected, got)):
        assert have.is_cuda, position
        torch.testing.assert_close(have.cpu(), want, msg=f"result {position}: {have} != {want}")
        assert values.reads_made_up() == 0, position


def case_whole_numbers_and_masks():
    def compute(device):
        tokens = torch.tensor([[5, 9, 0, 0], [7, 3, 8, 0]]).to(device)
        mask = tokens != 0
        positions = mask.long().cumsum(-1) - 1
        positions.masked_fill_(~mask, 1)
        return (
            positions,
            tokens[mask],
            mask.nonzero(),
            tokens.masked_select(mask),
            torch.cat([tokens, tokens % 4], 1).t().contiguous(),
            F.pad(tokens, (0, 1), value=-100)[..., 1:],
            F.one_hot(tokens).sum((0, 1)),
            torch.where(mask, tokens, -1).sort(descending=True).values,
            tokens.flatten().bincount(),
            torch.arange(3, device=device).repeat_interleave(tokens[0, :3]),
            *tokens.unique(return_counts=True, return_inverse=True),
            tokens.unique(dim=0),
            tokens.flatten().unique_consecutive(),
            torch.isin(tokens, torch.tensor([3, 9], device=device)),
            torch.ones(4, 4, dtype=torch.bool, device=device).tril().repeat(2, 1),
            2 - tokens // 2 & 3,
            *tokens.cummax(1),
            torch.stack(torch.meshgrid(tokens[0], tokens[1], indexing="ij")),
        )

    same_as_on_cpu(compute)


def case_small_floats():
    def compute(device):
        betas = torch.linspace(1e-4, 2e-2, 100, device=device)
        kept = (1 - betas).cumprod(0)
        half = torch.full((), 3.0, dtype=torch.float16, device=device)
        return (
            kept.sqrt(),
            (kept < 0.5).nonzero(),
            half * 2.5,
            half % 2,
            kept.max().long(),
            1 / kept,
        )

    same_as_on_cpu(compute)


def case_writes_in_place_and_in_parts():
    def compute(device):
        counts = torch.zeros(6, dtype=torch.long, device=device)
        counts[1:3] += 2
        counts.index_put_((torch.tensor([0, 0, 5], device=device),), counts[1] + 0, accumulate=True)
        counts[counts == 0] = torch.tensor([7, 8], device=device)
        parts = torch.empty(2, 3, dtype=torch.long, device=device)
        parts[0], parts[1] = counts[:3], counts[3:]
        steps = [torch.zeros((), device=device) for _ in range(2)]
        for _ in range(3):
            torch._foreach_add_(steps, 1)
        out = torch.empty(0, dtype=torch.long, device=device)
        torch.add(counts, 1, out=out)
        return counts, parts, torch.stack(steps), out, copy.deepcopy(counts)

    same_as_on_cpu(compute)


def case_a_large_constant_mask_is_known():
    mask = torch.ones(4096, 4096, dtype=torch.bool, device=GPU)
    assert mask.all().item() and not (~mask).any().item()
    assert values.reads_made_up() == 0


def case_a_sparse_tensor_keeps_its_elements():
    def compute(device):
        edges = torch.tensor([[2, 0, 2, 1, 0], [1, 3, 1, 1, 0]], device=device)
        return (torch.sparse_coo_tensor(edges, torch.ones(5, device=device)).coalesce().indices(),)

    same_as_on_cpu(compute)


def case_equality():
    numbers, x = torch.arange(6, device=GPU), activations(6)
    assert torch.equal(numbers, numbers + 0) and torch.equal(x, x)
    assert not torch.equal(numbers[:3], numbers[3:]) and not torch.equal(numbers, numbers[1:])
    assert not torch.equal(x, x + 1)  # branch


def case_values_do_not_outlive_an_unseen_write():
    total = torch.zeros(1, 1, device=GPU)
    total.addmm_(activations(1, 4), activations(4, 1))
    if total > 0:  # branch
        return


def case_a_reused_address_has_no_values():
    first = torch.arange(4, device=GPU)
    address = first.data_ptr()
    del first
    second = torch.empty(4, dtype=torch.long, device=GPU)
    assert second.data_ptr() == address
    second.nonzero()  # size


def case_other_threads_have_values():
    got = []
    thread = threading.Thread(target=lambda: got.append(torch.arange(5, device=GPU).sum().item()))
    thread.start()
    thread.join()
    assert got == [10]


def case_a_default_device_and_inference_mode():
    with torch.device(GPU), torch.inference_mode():
        counter = torch.arange(3)
        counter += 1
    assert (counter * 2).tolist() == [2, 4, 6]


def case_random_draws_are_real_and_follow_the_gpus_seed():
    def draw():
        torch.manual_seed(3)
        return torch.randperm(50, device=GPU).tolist(), torch.rand(9, device=GPU).tolist()

    order, shares = draw()
    after = torch.rand(1)
    assert sorted(order) == list(range(50)) != order
    assert len(set(shares)) == 9 and all(0 <= share < 1 for share in shares)
    assert draw() == (order, shares)
    torch.manual_seed(3)
    assert torch.rand(1) == after


def case_a_checkpoint_takes_the_same_branches_again():
    def block(x):
        return x[torch.rand(len(x), device=GPU) < 0.5].sin().sum()

    x = activations(64).requires_grad_()
    checkpoint(block, x, use_reentrant=False).backward()
    assert x.grad.shape == x.shape


def case_logging_is_no_branch():
    logits = activations(16, 10)
    labels = torch.randint(10, (16,), device=GPU)
    loss = F.cross_entropy(logits, labels)
    history, correct = [], 0
    for step in range(3):
        history.append(loss.item())
        correct += int((logits.argmax(1) == labels).sum())
        if step % 2 == 0 and history:
            print(f"{loss:.3f} {float(loss)} {sum(history) / len(history)} {correct}", loss, logits)
    print(logits.cpu().numpy().mean(), logits.tolist(), loss.cpu().item())
    assert values.reads_made_up() > 0


def case_branches_are_reported_where_they_are_taken():
    def evaluate():
        total = 0.0
        total += activations(4).mean().item()
        return total / 2

    loss, best = activations(4).mean(), 1.0
    if loss > 0.1:  # branch
        pass
    number = loss.item()
    print(number)
    if number < best:  # branch
        pass
    score = evaluate()
    best = score if score < best else best  # branch
    if activations(4).cpu().sum() > 0:  # branch
        pass
    if max(activations(4).tolist()) > 0:  # branch
        pass


def case_sizes_are_reported_and_at_their_most():
    x = activations(1000, 3000)
    assert x[x > 0].shape == (3_000_000,)  # size
    assert x[0][~(x[0] > 0)].shape == (3000,)  # size
    assert x[0].unique().shape == (3000,)  # size
    row = x[0].cpu()
    assert row[row < 0].shape == (3000,)  # size
    count = (x[0] > 0).sum().item()
    made = torch.zeros(count, device=GPU)  # size
    assert made.shape == (3000,)
    assert len(torch.zeros(int(x[0, 0].ceil().item()))) > 0  # size
    assert x[: (x[:, 0] > 0).sum()].shape == x.shape  # size


def case_sizes_at_their_least():
    sizes.choose_end(upper=False)
    x = activations(100, 30)
    assert x[x > 0].shape == (1,)  # size
    assert x.unique().shape == (1,)  # size
    assert torch.zeros(int((x > 0).sum())).shape == (1,)  # size


def case_experts_share_the_tokens():
    tokens, experts, chosen = 64, 8, 2
    picks = activations(tokens, experts).topk(chosen).indices
    for mask in F.one_hot(picks, experts).permute(2, 1, 0):
        assert len(torch.where(mask)[0]) == tokens * chosen // experts  # size


def case_guards_let_the_run_go_on():
    def is_healthy(tensor):
        return not (tensor > 1e4).any()

    x = activations(3000, 3000)
    loss, reached = x.mean(), 0
    for _ in range(2):
        if torch.isnan(x).any() or torch.isinf(loss) or loss != loss:  # branch
            continue
        if not torch.isfinite(x).all():  # branch
            continue
        if (x < 0).any():  # branch
            raise ValueError
        if loss < 100:  # branch
            break
        if not is_healthy(x):  # branch
            break
        assert (x.sum(1) == 1).all()  # branch
        reached += 1
    assert reached == 2
    torch.distributions.Categorical(probs=x[:4].softmax(-1)).sample()
    nn.init.trunc_normal_(x)
    torch.linalg.cholesky(x[:4, :4])


def case_early_stopping_sees_progress():
    losses = [activations(4).mean().item() for _ in range(50)]
    assert losses == sorted(set(losses), reverse=True) and losses[-1] > 0


def case_waiting_for_convergence_ends():
    x, rounds = activations(4), 0
    while (x.abs() > 1e-9).any():  # branch
        rounds += 1
    while x.norm().item() > 1e-9:  # branch
        rounds += 1
    assert 100 < rounds < 10_000


def case_no_token_ends_a_sequence():
    ends, length = torch.tensor([0, 1, 2, 49], device=GPU), torch.zeros(1, device=GPU)
    done = torch.zeros(1, dtype=torch.bool, device=GPU)
    while True:
        logits = activations(1, 50)
        greedy, sampled = logits.argmax(-1), logits.softmax(-1).multinomial(1)[0]
        length += 1
        done |= torch.isin(greedy, ends) | (sampled == 2) | (length == 20)
        if done.all():  # branch
            break
    assert length.item() == 20


def case_the_scaler_lets_the_optimizer_step():
    model = nn.Linear(8, 8).to(GPU)
    optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler()
    for _ in range(3):
        with torch.autocast(GPU):
            loss = model(activations(4, 8)).mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert optimizer.state[model.weight]["step"] == 3
    assert scaler.get_scale() == 65536


def case_a_gather_gives_every_rank_this_ones_values():
    distributed = torch.distributed
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=3)
    gathered = [None] * 3
    distributed.all_gather_object(gathered, {"steps": 5})
    assert gathered == [{"steps": 5}] * 3
    joined = torch.empty(6, dtype=torch.long, device=GPU)
    distributed.all_gather_into_tensor(joined, torch.tensor([4, 2], device=GPU))
    assert joined.tolist() == [4, 2] * 3


def case_tensor_subclasses_keep_their_type():
    class Tagged(torch.Tensor):
        pass

    tagged = torch.arange(4, device=GPU).as_subclass(Tagged) * 2
    assert type(tagged) is Tagged and tagged.tolist() == [0, 2, 4, 6]
