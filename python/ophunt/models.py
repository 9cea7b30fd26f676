"""The program's modules and optimizers: their names, and the tensors that they own."""

from __future__ import annotations

import weakref
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Iterable, Iterator, NamedTuple

import torch

from ophunt import operators, private
from ophunt.recording import Facts, Kind, Recording, dtype_name

OWNED = (Kind.PARAMETER, Kind.BUFFER, Kind.GRADIENT, Kind.OPTIMIZER_STATE)
_NESTING = 3  # levels of lists and dictionaries in which tensors are looked for
_FUSABLE = ("Adam", "AdamW", "SGD")


class Label(NamedTuple):
    """What is known about the block at an address, from a tensor in it."""

    address: int
    size: int
    kind: Kind
    layout: int
    module: int


def tensors_in(value: Any, depth: int = _NESTING) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item, depth - 1)


def weights_of(module: Any) -> Iterator[Any]:
    """Programs override parameters(), with other arguments and results."""
    return (weight for part in module.modules() for weight in private.own_weights(part))


def bytes_of(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def address_of(tensor: Any) -> int:
    """Of its block on the GPU, or 0. Asking for its storage would give that one more owner."""
    tensor = private.local_part(tensor)
    with private.without_subclass_hooks():
        if not tensor.is_cuda or tensor.layout != torch.strided:
            return 0
        try:
            return max(0, int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()))
        except RuntimeError:  # a subclass with no storage, or a tensor under vmap
            return 0


def repeated_blocks(model: Any) -> list[tuple[str, Any]]:
    """The paths and modules of the class that is best to checkpoint.

    It has parts, stands in a container beside another of its class, and holds the most weights.
    """
    found: dict[type, dict[str, Any]] = defaultdict(dict)
    for path, container in model.named_modules():
        if not isinstance(
            container, (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)
        ):
            continue
        classes = Counter(map(type, container.children()))
        for name, child in container.named_children():
            callable_whole = type(child).forward is not torch.nn.Module.forward
            if classes[type(child)] > 1 and callable_whole and any(True for _ in child.children()):
                found[type(child)][f"{path}.{name}".lstrip(".")] = child

    def outermost(blocks: dict[str, Any]) -> list[tuple[str, Any]]:
        prefixes = tuple(f"{path}." for path in blocks)
        return [(path, block) for path, block in blocks.items() if not path.startswith(prefixes)]

    def weights(blocks: list[tuple[str, Any]]) -> int:
        return sum(weight.numel() for _, block in blocks for weight in weights_of(block))

    return max(map(outermost, found.values()), key=weights, default=[])


def with_own_checkpointing(model: Any) -> Any:
    """The model of transformers inside `model` that can checkpoint its blocks, or None."""
    for module in model.modules():
        if hasattr(type(module), "gradient_checkpointing_enable"):
            return module if module.supports_gradient_checkpointing else None
    return None


def can_fuse(optimizer_class: type) -> bool:
    return any(optimizer_class is getattr(torch.optim, name) for name in _FUSABLE)


class Models:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.names: dict[int, tuple[int, int]] = {0: (0, 0)}  # by number: path and class, strings
        self._numbers: dict[tuple[int, int], int] = {(0, 0): 0}
        # These go by id(), since a module can define its own equality.
        self._number_of: dict[int, int] = {}
        self._parents: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._tops: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        torch.nn.modules.module.register_module_module_registration_hook(self._adopt)

    def _adopt(self, parent: Any, name: str, child: Any) -> None:
        if not torch.compiler.is_compiling():
            self._parents[id(child)] = parent

    def top_of(self, module: Any) -> Any:
        """The whole model. Its parts are called directly by methods such as generate()."""
        seen = {id(module)}
        while (parent := self._parents.get(id(module))) is not None and id(parent) not in seen:
            if not any(child is module for child in parent.children()):
                break
            seen.add(id(parent))
            module = parent
        return module

    def meet(self, module: Any) -> None:
        top = self.top_of(module)
        self._tops[id(top)] = top
        strings = self._recording.strings
        for path, part in top.named_modules():
            class_name = type(part).__name__
            name = strings[path or class_name], strings[class_name]
            number = self._numbers.setdefault(name, len(self._numbers))
            self.names[number] = name
            self._number_of[id(part)] = number
            self._known[id(part)] = part

    def knows(self, module: Any) -> bool:
        return id(module) in self._known

    def number(self, module: Any) -> int:
        if not self.knows(module):
            self.meet(module)
        return self._number_of[id(module)]

    def range_of(self, module: Any) -> Any:
        return private.Range(f"{operators.MODULE_MARK}{self.number(module)}")

    def label(self, tensor: Any, kind: Kind, module: int = 0) -> Label:
        local = private.local_part(tensor)
        shape = () if local.is_nested else local.shape
        layout = self._recording.layout(shape, local.dtype)
        return Label(address_of(local), bytes_of(local), kind, layout, module)

    def _owned(self) -> Iterator[tuple[Any, Kind, int]]:
        owners: dict[int, int] = {}
        for top in list(self._tops.values()):
            for part in top.modules():
                number = self._number_of.get(id(part), 0)
                for buffer in private.own_buffers(part):
                    yield buffer, Kind.BUFFER, number
                for weight in private.own_weights(part):
                    owners[id(weight)] = number
                    yield from _with_gradient(weight, number)
        for optimizer in list(self.optimizers):
            for weight in (
                weight for group in optimizer.param_groups for weight in group["params"]
            ):
                if id(weight) not in owners:
                    yield from _with_gradient(weight, 0)
                for state in tensors_in(optimizer.state.get(weight)):
                    yield state, Kind.OPTIMIZER_STATE, owners.get(id(weight), 0)

    def labels(self, kinds: Iterable[Kind]) -> list[Label]:
        return [self.label(*owned) for owned in self._owned() if owned[1] in kinds]

    def weigh(self, facts: Facts) -> None:
        """Raises the facts' sizes to what is on the GPUs now."""
        sizes: dict[tuple[int, Kind], int] = Counter()
        trainable: dict[int, int] = Counter()
        dtypes: Counter[object] = Counter()
        seen = set()
        for tensor, kind, _ in self._owned():
            local = private.local_part(tensor)
            if not address_of(local) or local.data_ptr() in seen:
                continue
            seen.add(local.data_ptr())
            gpu, size = local.device.index, bytes_of(local)
            sizes[gpu, kind] += size
            if kind == Kind.PARAMETER:
                dtypes[local.dtype] += size
                trainable[gpu] += size if tensor.requires_grad else 0

        def most(wanted: Kind) -> int:
            return max((size for (_, kind), size in sizes.items() if kind == wanted), default=0)

        if dtypes and most(Kind.PARAMETER) >= facts.parameter_bytes:
            facts.parameter_bytes = most(Kind.PARAMETER)
            facts.parameter_dtype = dtype_name(dtypes.most_common(1)[0][0])
        facts.trainable_bytes = max([facts.trainable_bytes, *trainable.values()])
        facts.gradient_bytes = max(facts.gradient_bytes, most(Kind.GRADIENT))
        facts.optimizer_bytes = max(facts.optimizer_bytes, most(Kind.OPTIMIZER_STATE))


def _with_gradient(weight: Any, module: int) -> Iterator[tuple[Any, Kind, int]]:
    if torch.nn.parameter.is_lazy(weight):
        return
    yield weight, Kind.PARAMETER, module
    if weight.is_leaf and weight.grad is not None:
        yield weight.grad, Kind.GRADIENT, module
