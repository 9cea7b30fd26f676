"""What the allocator held before its history began: where a leap over unrecorded laps lands."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from ophunt.private import Entry

PAGE = 2 << 20  # expandable segments are mapped in multiples of this


class Extent(NamedTuple):
    address: int
    size: int
    gpu: int
    stream: int


class Reserve:
    """The segments that an allocator holds. An expandable one is kept as its pages."""

    def __init__(self) -> None:
        self.segments: set[Extent] = set()
        self.pages: set[Extent] = set()

    def change(self, extent: Extent, expandable: bool, taken: bool) -> None:
        held, parts = (self.pages, _pages(extent)) if expandable else (self.segments, {extent})
        if taken:
            held |= parts
        else:
            held -= parts

    def lacking_in(self, other: Reserve) -> Iterator[tuple[Extent, bool]]:
        """Each with whether it is expandable."""
        yield from ((segment, False) for segment in sorted(self.segments - other.segments))
        yield from ((run, True) for run in _runs(self.pages - other.pages))


def _pages(extent: Extent) -> set[Extent]:
    addresses = range(extent.address, extent.address + extent.size, PAGE)
    return {Extent(address, PAGE, extent.gpu, extent.stream) for address in addresses}


def _runs(pages: Iterable[Extent]) -> list[Extent]:
    runs: list[Extent] = []
    for page in sorted(pages):
        if runs and runs[-1].address + runs[-1].size == page.address:
            runs[-1] = runs[-1]._replace(size=runs[-1].size + PAGE)
        else:
            runs.append(page)
    return runs


# For the history's entries about segments: expandable, and taken.
SEGMENT_ACTIONS = {
    "segment_alloc": (False, True),
    "segment_free": (False, False),
    "segment_map": (True, True),
    "segment_unmap": (True, False),
}


def extent_of(entry: Entry) -> Extent:
    return Extent(entry["addr"], entry["size"], entry["gpu"], entry["stream"])


def state_before(history: list[Entry], segments: list[Entry]) -> tuple[dict[int, Extent], Reserve]:
    """The blocks by address, and the reserve: a snapshot's, with its history undone."""
    blocks, reserve = {}, Reserve()
    for segment in segments:
        gpu, stream, address = segment["device"], segment["stream"], segment["address"]
        whole = Extent(address, segment["total_size"], gpu, stream)
        reserve.change(whole, segment["is_expandable"], taken=True)
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                blocks[address] = Extent(address, block["requested_size"], gpu, stream)
            address += block["size"]
    for entry in reversed(history):
        action = entry["action"]
        if action == "alloc":
            blocks.pop(entry["addr"], None)
        elif action == "free_completed":
            blocks[entry["addr"]] = extent_of(entry)
        elif action in SEGMENT_ACTIONS:
            expandable, taken = SEGMENT_ACTIONS[action]
            reserve.change(extent_of(entry), expandable, not taken)
    return blocks, reserve
