"""Turns the allocator's history into the recording's events."""

from __future__ import annotations

import heapq
from collections import deque
from operator import itemgetter
from typing import Hashable, NamedTuple

from ophunt import leap, operators
from ophunt.attribution import Attribution, Context, Origin
from ophunt.models import OWNED, Label, Models
from ophunt.private import Entry
from ophunt.recording import Action, Counters, Failure, Kind, Place, Recording, Table

_UNKNOWN = Origin(site=0, layout=0, kind=Kind.OTHER, call=0)


class Note(NamedTuple):
    """Something that the history does not show, and where in it that happened."""

    clock: int
    context: Context | None = None
    labels: list[Label] | None = None
    emptied_cache: bool = False


def history_of(snapshot: Entry) -> list[Entry]:
    """Of all GPUs, in order of time."""
    traces: list[list[Entry]] = []
    for gpu, trace in enumerate(snapshot["device_traces"]):
        for entry in trace:
            entry["gpu"] = gpu
        if trace:
            traces.append(trace)
    return traces[0] if len(traces) == 1 else list(heapq.merge(*traces, key=itemgetter("time_us")))


class Transcript:
    def __init__(self, recording: Recording, models: Models) -> None:
        self._recording = recording
        self._models = models
        self.attribution = Attribution(recording, models)
        self.live: dict[int, int] = {}  # blocks by address
        self.clock = 0  # as the meter's
        self.notes: deque[Note] = deque()
        self.failure_counters: deque[Counters] = deque()
        self._context = Context()
        self._reserve = leap.Reserve()
        self._streams: dict[int, int] = Table(0)
        self._places: dict[tuple[int, int], int] = {}
        self._labelled: list[tuple[int, Label]] = []
        self._survivors: list[int] = []  # the blocks that the last lap left alive

    def _place(self, gpu: int, stream: int) -> int:
        if (gpu, stream) not in self._places:
            self._places[gpu, stream] = self._recording.places[Place(gpu, self._streams[stream])]
        return self._places[gpu, stream]

    def _allocate(self, address: int, size: int, gpu: int, stream: int) -> None:
        blocks = self._recording.blocks
        index = self.live[address] = len(blocks.addresses)
        self._recording.events.add(Action.ALLOCATE, index)
        blocks.addresses.append(address)
        blocks.requested_bytes.append(size)
        blocks.places.append(self._place(gpu, stream))

    def _describe(self, origin: Origin) -> None:
        blocks = self._recording.blocks
        blocks.sites.append(origin.site)
        blocks.layouts.append(origin.layout)
        blocks.kinds.append(origin.kind)
        blocks.calls.append(origin.call)

    def _free(self, address: int) -> None:
        events, block = self._recording.events, self.live.pop(address)
        if events.subjects[-1] == block and events.actions[-1] == Action.DROP:
            events.actions[-1] = Action.FREE
        else:
            events.add(Action.FREE, block)

    def _change_reserve(self, extent: leap.Extent, expandable: bool, taken: bool) -> None:
        segments = self._recording.segments
        self._recording.events.add(Action.TAKE if taken else Action.GIVE_BACK, len(segments.sizes))
        segments.addresses.append(extent.address)
        segments.sizes.append(extent.size)
        segments.places.append(self._place(extent.gpu, extent.stream))
        segments.expandable.append(expandable)
        self._reserve.change(extent, expandable, taken)

    def _fail(self, entry: Entry) -> None:
        failures = self._recording.failures
        self._recording.events.add(Action.FAIL, len(failures))
        failure = Failure(
            place=self._place(entry["gpu"], entry["stream"]),
            requested_bytes=entry["size"],
            free_bytes=entry["device_free"],
            site=0,
            survived=True,
            counters=self.failure_counters.popleft() if self.failure_counters else Counters(),
        )
        failures.append(failure)

    def _read_notes(self) -> None:
        while self.notes and self.notes[0].clock <= self.clock:
            note = self.notes.popleft()
            self._context = note.context or self._context
            if note.emptied_cache:
                self._recording.events.add(Action.EMPTY_CACHE)
            for label in note.labels or ():
                if label.address in self.live:
                    self._labelled.append((self.live[label.address], label))

    def _apply_labels(self) -> None:
        blocks = self._recording.blocks
        sites = list(self._recording.sites) if self._labelled else []
        for block, label in self._labelled:
            if label.kind == Kind.INPUT and blocks.kinds[block] in OWNED:
                continue
            blocks.kinds[block] = label.kind
            if label.size != blocks.requested_bytes[block]:  # a view: the block holds others too
                continue
            blocks.layouts[block] = label.layout
            site = blocks.sites[block]
            if label.module and site < len(sites) and not sites[site].module:
                module, module_type = self._models.names[label.module]
                named = sites[site]._replace(module=module, module_type=module_type)
                blocks.sites[block] = self._recording.sites[named]
        self._labelled.clear()

    def write(self, key: Hashable, history: list[Entry], profile: operators.Profile | None) -> None:
        recording, notes, live = self._recording, self.notes, self.live
        first_block, first_failure = len(recording.blocks.addresses), len(recording.failures)
        requests, contexts = [], []
        for entry in history:
            action = entry["action"]
            if action == "free_completed":
                self._free(entry["addr"])
                continue
            if notes and notes[0].clock <= self.clock:
                self._read_notes()
            if action == "free_requested":
                self.clock += 1
                recording.events.add(Action.DROP, live[entry["addr"]])
            elif action == "alloc" or action == "oom":
                requests.append(entry)
                contexts.append(self._context)
                if action == "oom":
                    self._fail(entry)
                else:
                    self.clock += 1
                    self._allocate(entry["addr"], entry["size"], entry["gpu"], entry["stream"])
            elif action in leap.SEGMENT_ACTIONS:
                self._change_reserve(leap.extent_of(entry), *leap.SEGMENT_ACTIONS[action])
        self._read_notes()

        failures = iter(recording.failures[first_failure:])
        origins = self.attribution.origins(key, requests, contexts, profile)
        for entry, origin in zip(requests, origins):
            if entry["action"] == "oom":
                next(failures).site = origin.site
            else:
                self._describe(origin)
        self._apply_labels()
        self._survivors = [block for block in live.values() if block >= first_block]

    def skip(self, clock: int) -> None:
        """Passes over a lap whose history has been thrown away."""
        self.clock = clock
        for note in self.notes:
            self._context = note.context or self._context
        self.notes.clear()

    def _like_survivors(self, count: int, size: int) -> Origin:
        """For a block of a skipped lap: that of the nearest in size in a recorded one."""
        blocks = self._recording.blocks
        distances = [abs(blocks.requested_bytes[block] - size) for block in self._survivors]
        least = min(distances, default=0)
        nearest = [block for block, far in zip(self._survivors, distances) if far == least]
        if not nearest:
            return _UNKNOWN
        block = nearest[count % len(nearest)]
        layout = 0 if least else blocks.layouts[block]
        return Origin(blocks.sites[block], layout, Kind(blocks.kinds[block]), call=0)

    def land(self, history: list[Entry], segments: list[Entry]) -> None:
        """Writes the net change of the laps that were skipped before `history`."""
        events, sizes = self._recording.events, self._recording.blocks.requested_bytes
        blocks, reserve = leap.state_before(history, segments)
        events.add(Action.LEAP)
        gone = list(self._reserve.lacking_in(reserve))
        for address, block in list(self.live.items()):
            same = address in blocks and blocks[address].size == sizes[block]
            if not same or any(0 <= address - extent.address < extent.size for extent, _ in gone):
                self._free(address)
        for extent, expandable in gone:
            self._change_reserve(extent, expandable, taken=False)
        for extent, expandable in list(reserve.lacking_in(self._reserve)):
            self._change_reserve(extent, expandable, taken=True)
        for count, extent in enumerate(
            each for each in blocks.values() if each.address not in self.live
        ):
            self._allocate(*extent)
            self._describe(self._like_survivors(count, extent.size))
        events.add(Action.LAND)
