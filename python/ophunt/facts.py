"""Notes what the program does, for the search for leaks and remedies."""

from __future__ import annotations

import gc
from typing import Any, Iterable, Iterator

import torch

from ophunt import models, private
from ophunt.recording import Action, Facts, Kind, Recording, Repeated, add_once, dtype_name

_SHARDERS = ("FullyShardedDataParallel", "FSDPModule", "ZeroRedundancyOptimizer")


def note_sharding(facts: Facts, parts: Iterable[object]) -> None:
    """Of modules or optimizers."""
    classes = {base.__name__ for each in set(map(type, parts)) for base in each.__mro__}
    facts.sharded |= not classes.isdisjoint(_SHARDERS)


def note_call(facts: Facts, module: Any) -> None:
    if torch.is_autocast_enabled("cuda"):
        facts.autocast = dtype_name(torch.get_autocast_dtype("cuda"))
    if private.in_backward():
        facts.checkpointing = True
    if isinstance(module, private.BatchNorm) and module.training:
        facts.batch_norm = True


def note_model(facts: Facts, model: Any) -> None:
    """The first model with repeated blocks that builds a graph is the one to checkpoint."""
    if facts.repeated or not (blocks := models.repeated_blocks(model)):
        return
    first = blocks[0][1]
    facts.repeated.append(Repeated(type(first).__name__, [path for path, _ in blocks]))
    facts.transformers_model = models.with_own_checkpointing(model) is not None
    facts.blocks_have_switch = hasattr(first, "gradient_checkpointing")


def note_optimizer(facts: Facts, optimizer: Any) -> None:
    note_sharding(facts, [optimizer])
    fused = all(group.get("fused") for group in optimizer.param_groups)
    facts.fused_optimizer = fused and (facts.fused_optimizer or not facts.optimizers)
    facts.can_fuse_optimizer |= not fused and models.can_fuse(type(optimizer))
    add_once(facts.optimizers, type(optimizer).__name__)


def instances_of(classes: Any) -> Iterator[Any]:
    # Not isinstance(), which asks each object for its __class__ and so wakes lazy proxies.
    return (each for each in gc.get_objects() if issubclass(type(each), classes))


def _first_block_of_last_step(recording: Recording) -> int:
    steps = 0
    for action, subject in zip(
        reversed(recording.events.actions), reversed(recording.events.subjects)
    ):
        steps += action == Action.STEP
        if steps > 1 and action == Action.ALLOCATE:
            return subject + 1
    return 0


def find_keepers(recording: Recording, live: dict[int, int]) -> None:
    """Looks for what keeps tensors of earlier steps alive. `live` has the blocks by address."""
    blocks, facts = recording.blocks, recording.facts
    recent = _first_block_of_last_step(recording)

    def note(tensor: Any, sites: list[int]) -> None:
        block = live.get(models.address_of(tensor), recent)
        if block < recent and blocks.kinds[block] not in (Kind.PARAMETER, Kind.BUFFER):
            add_once(sites, blocks.sites[block])

    for keeper in instances_of((torch.Tensor, private.CustomContext)):
        if isinstance(keeper, private.CustomContext):
            for tensor in models.tensors_in(vars(keeper)):
                note(tensor, facts.stored_on_ctx)
        elif keeper.grad_fn is not None:
            note(keeper, facts.kept_with_graph)
