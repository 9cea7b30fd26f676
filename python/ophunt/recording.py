"""The recording, as in protos/recording.proto. Each class lists its fields in that file's order."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field, fields, is_dataclass
from enum import IntEnum
from typing import Any, Hashable, NamedTuple

from ophunt import frames, wire

FORMAT = 1


class Phase(IntEnum):
    SETUP = 0
    FORWARD = 1
    BACKWARD = 2
    UPDATE = 3


class Action(IntEnum):
    ALLOCATE = 0
    FREE = 1
    TAKE = 2
    GIVE_BACK = 3
    EMPTY_CACHE = 4
    FAIL = 5
    STEP = 6
    LEAP = 7
    LAND = 8
    DROP = 9


class Kind(IntEnum):
    OTHER = 0
    PARAMETER = 1
    BUFFER = 2
    GRADIENT = 3
    OPTIMIZER_STATE = 4
    INPUT = 5
    ACTIVATION = 6
    TEMPORARY = 7
    WORKSPACE = 8


class Trend(IntEnum):
    UNKNOWN = 0
    STEADY = 1
    VARYING = 2
    GROWING = 3
    SWELLING = 4


class Ending(IntEnum):
    UNFINISHED = 0
    FINISHED = 1
    SETTLED = 2
    GROWING = 3
    OUT_OF_MEMORY = 4
    STEP_LIMIT = 5
    TIME_LIMIT = 6
    CRASHED = 7
    NO_GPU_USE = 8
    CPU_ONLY_TORCH = 9
    OLD_TORCH = 10
    UNSUPPORTED = 11


class Framework(IntEnum):
    OWN_LOOP = 0
    TRAINER = 1
    LIGHTNING = 2


class Site(NamedTuple):
    op: int = 0
    module: int = 0
    module_type: int = 0
    file: int = 0
    line: int = 0
    phase: int = Phase.SETUP
    with_grad: bool = False
    in_eval: bool = False
    custom_function: int = 0


class Layout(NamedTuple):
    shape: bytes = b""
    dtype: int = 0


class Place(NamedTuple):
    gpu: int
    stream: int


def _column(code: str) -> Any:
    return field(default_factory=lambda: array(code))


def _list() -> Any:
    return field(default_factory=list)


@dataclass
class Events:
    actions: array[int] = _column("B")
    subjects: array[int] = _column("I")

    def add(self, action: Action, subject: int = 0) -> None:
        self.actions.append(action)
        self.subjects.append(subject)


@dataclass
class Blocks:
    addresses: array[int] = _column("Q")
    requested_bytes: array[int] = _column("Q")
    places: array[int] = _column("I")
    sites: array[int] = _column("I")
    layouts: array[int] = _column("I")
    kinds: array[int] = _column("B")
    calls: array[int] = _column("I")


@dataclass
class Segments:
    addresses: array[int] = _column("Q")
    sizes: array[int] = _column("Q")
    places: array[int] = _column("I")
    expandable: array[int] = _column("B")


class Counters(NamedTuple):
    gpu: int = 0
    allocated_bytes: int = 0
    reserved_bytes: int = 0
    requested_bytes: int = 0
    live_blocks: int = 0
    peak_allocated_bytes: int = 0
    peak_reserved_bytes: int = 0
    peak_requested_bytes: int = 0
    allocations: int = 0
    retries: int = 0


@dataclass
class Failure:
    place: int
    requested_bytes: int
    free_bytes: int
    site: int
    survived: bool
    counters: Counters


@dataclass
class Step:
    loop: int = 0
    number: int = 0
    counters: list[Counters] = _list()
    input: int = 0
    forward_passes: int = 0
    backward_passes: int = 0
    updates: int = 0
    with_grad: bool = False


@dataclass
class Loop:
    site: int = 0
    steps: int = 0
    trend: Trend = Trend.UNKNOWN
    cut: bool = False
    steps_left: int = 0
    over_loader: bool = False
    batches: int = 0
    batches_seen: int = 0
    growth_bytes: int = 0


class Gpu(NamedTuple):
    name: str
    compute_capability: int
    total_bytes: int
    counters: Counters
    outside_bytes: int
    limit_bytes: int


@dataclass
class Versions:
    python: str = ""
    torch: str = ""
    cuda: str = ""
    cudnn: str = ""
    libraries: list[str] = _list()


class Position(NamedTuple):
    file: int
    line: int
    function: int
    users: bool


@dataclass
class Outcome:
    ending: Ending = Ending.UNFINISHED
    steps: int = 0
    optimizer_steps: int = 0
    reached_end: bool = False
    not_reached: list[Position] = _list()
    exception: str = ""
    traceback: list[Position] = _list()
    exit_status: int = 0
    problem: str = ""


class MadeUp(NamedTuple):
    file: int
    line: int
    is_size: bool
    times: int


class Repeated(NamedTuple):
    type: str
    modules: list[str]


@dataclass
class Facts:
    framework: Framework = Framework.OWN_LOOP
    expandable_segments: bool = False
    autocast: str = ""
    checkpointing: bool = False
    optimizers: list[str] = _list()
    fused_optimizer: bool = False
    can_fuse_optimizer: bool = False
    batch: int = 0
    accumulation: int = 0
    repeated: list[Repeated] = _list()
    needless_graphs: list[int] = _list()
    stored_on_ctx: list[int] = _list()
    kept_with_graph: list[int] = _list()
    parameter_bytes: int = 0
    trainable_bytes: int = 0
    gradient_bytes: int = 0
    optimizer_bytes: int = 0
    parameter_dtype: str = ""
    transformers_model: bool = False
    batch_norm: bool = False
    trains: bool = False
    changes: list[str] = _list()
    blocks_have_switch: bool = False
    sharded: bool = False


class Table(dict):  # type: ignore[type-arg]
    """Looking a value up gives its index, and adds it if it is new."""

    def __init__(self, *first: Hashable) -> None:
        super().__init__((value, index) for index, value in enumerate(first))

    def __missing__(self, value: Hashable) -> int:
        self[value] = index = len(self)
        return index


@dataclass
class Recording:
    format: int = FORMAT
    strings: dict[str, int] = field(default_factory=lambda: Table(""))
    sites: dict[Site, int] = field(default_factory=lambda: Table(Site()))
    layouts: dict[Layout, int] = field(default_factory=lambda: Table(Layout()))
    places: dict[Place, int] = field(default_factory=Table)
    events: Events = field(default_factory=Events)
    blocks: Blocks = field(default_factory=Blocks)
    segments: Segments = field(default_factory=Segments)
    failures: list[Failure] = _list()
    steps: list[Step] = _list()
    loops: list[Loop] = _list()
    gpus: list[Gpu] = _list()
    versions: Versions = field(default_factory=Versions)
    outcome: Outcome = field(default_factory=Outcome)
    made_up: list[MadeUp] = _list()
    assumptions: list[str] = _list()
    warnings: list[str] = _list()
    facts: Facts = field(default_factory=Facts)
    virtual_gpu: bool = False
    rank: int = 0
    world_size: int = 0
    allocator_settings: str = ""

    def file(self, path: str) -> int:
        return self.strings[frames.public_name(path)] if path else 0

    def layout(self, shape: Any, dtype: object) -> int:
        return self.layouts[Layout(wire.packed(shape), self.strings[dtype_name(dtype)])]

    def position(self, path: str, line: int, function: str = "") -> Position:
        return Position(self.file(path), line, self.strings[function], frames.IS_USERS[path])

    def warn(self, sentence: str) -> None:
        add_once(self.warnings, sentence)

    def assume(self, sentence: str) -> None:
        add_once(self.assumptions, sentence)

    def encode(self) -> bytes:
        return bytes(_encode(self))


def dtype_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


def add_once(items: list[Any], item: object) -> None:
    if item not in items:
        items.append(item)


def _encode(value: Any) -> Any:
    if is_dataclass(value):
        return wire.message(*(_encode(getattr(value, each.name)) for each in fields(value)))
    if isinstance(value, tuple):
        return wire.message(*map(_encode, value))
    if isinstance(value, (list, dict)):
        return [_encode(item) for item in value]
    return value
