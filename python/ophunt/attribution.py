"""Gives each request its site, layout and kind.

The allocator's history has the user's line. The profiler has the operator, module and shape, but
costs many times what the program does, so it sees only the first laps of a loop. Later laps take
those from an earlier one that made the same requests.
"""

from __future__ import annotations

from typing import Hashable, NamedTuple, Sequence

from ophunt import frames, operators, private
from ophunt.models import Models
from ophunt.recording import Kind, Phase, Recording, Site

Line = tuple[int, int]  # a file, as a string of the recording, and a line
NO_LINE = (0, 0)
_PATTERNS_FOR_A_KEY = 6
_KINDS = {
    Phase.SETUP: Kind.OTHER,
    Phase.FORWARD: Kind.ACTIVATION,
    Phase.BACKWARD: Kind.TEMPORARY,
    Phase.UPDATE: Kind.TEMPORARY,
}


class Context(NamedTuple):
    """What the program is doing."""

    phase: Phase = Phase.SETUP
    with_grad: bool = False
    in_eval: bool = False
    line: Line = NO_LINE  # for requests with no line of their own


class Origin(NamedTuple):
    site: int
    layout: int
    kind: Kind
    call: int


class _Lap(NamedTuple):
    """Columns, with an entry for each request."""

    marks: list[int]  # the line of the innermost frame, in any file; 0 without a stack
    sizes: list[int]
    lines: list[Line | None]
    requests: list[operators.Request | None]


def _agreeing(lap: _Lap, pattern: _Lap, places: Sequence[int]) -> int:
    """For how many of `places` in a row the two make the same request."""
    for count, at in enumerate(places):
        same_size = lap.sizes[at] == pattern.sizes[at]
        if lap.marks[at] != pattern.marks[at] or not (lap.marks[at] or same_size):
            return count
    return len(places)


def _overlap(lap: _Lap, pattern: _Lap) -> tuple[int, int]:
    """How many requests at the start, and how many at the end, are the pattern's."""
    common = min(len(lap.marks), len(pattern.marks))
    if lap.marks == pattern.marks or not any(lap.marks):
        return common, 0
    start = _agreeing(lap, pattern, range(common))
    return start, _agreeing(lap, pattern, range(-1, start - common - 1, -1))


class Attribution:
    def __init__(self, recording: Recording, models: Models) -> None:
        self._recording = recording
        self._models = models
        self._patterns: dict[Hashable, list[_Lap]] = {}
        self._files: dict[str, int] = {}  # the user's: strings. Else 0, and -1 for our own
        self._calls = 0
        self.complete = True  # whether the last lap's operators were all known

    def _file(self, name: str) -> int:
        ours = -1 if frames.is_ours(name) else 0
        self._files[name] = self._recording.file(name) if frames.IS_USERS[name] else ours
        return self._files[name]

    def _read_stacks(self, entries: list[private.Entry]) -> tuple[list[int], list[Line | None]]:
        marks, lines, files = [], [], self._files
        for entry in entries:
            mark, line = 0, None
            for frame in entry.get("frames", ()):
                name = frame["filename"]
                file = files[name] if name in files else self._file(name)
                if file >= 0:
                    mark = mark or frame["line"]
                    if file:
                        line = file, frame["line"]
                        break
            marks.append(mark)
            lines.append(line)
        return marks, lines

    def _read(self, entries: list[private.Entry], profile: operators.Profile | None) -> _Lap:
        marks, lines = self._read_stacks(entries)
        sizes = [entry["size"] for entry in entries]
        if not profile:
            return _Lap(marks, sizes, lines, [None] * len(entries))
        # Backwards, since the profiler may have started late.
        addresses = (operators.FAILED if e["action"] == "oom" else e["addr"] for e in entries[::-1])
        requests = [profile.take(address) for address in addresses][::-1]
        for request, line in zip(requests, lines):
            if request and line:
                request.call.line = line
        latest = None
        for call in profile.forward_calls:  # one that allocates nothing is near the one before
            latest = call.line = call.line or latest
        return _Lap(marks, sizes, lines, requests)

    def _complete(self, lap: _Lap, patterns: list[_Lap]) -> set[int]:
        """Fills in what the profiler did not see. Returns where the pattern's shape is wrong."""
        resized: set[int] = set()
        if not patterns or all(lap.requests):
            return resized
        pattern = max(
            reversed(patterns),
            key=lambda each: (len(each.sizes) == len(lap.sizes), sum(_overlap(lap, each))),
        )
        start, end = _overlap(lap, pattern)
        for at in (*range(start), *range(-end, 0)):
            if lap.requests[at] is None:
                lap.requests[at] = pattern.requests[at]
                if lap.sizes[at] != pattern.sizes[at]:
                    resized.add(at % len(lap.sizes))
        return resized

    def _site(self, call: operators.Call | None, line: Line | None, context: Context) -> int:
        strings = self._recording.strings
        if call:
            line = line or (call.forward or call).line
        file, number = line or context.line
        module, module_type = self._models.names[call.module if call else 0]
        site = Site(
            op=strings[call.op] if call else 0,
            module=module,
            module_type=module_type,
            file=file,
            line=number,
            phase=context.phase,
            with_grad=context.with_grad,
            in_eval=context.in_eval,
            custom_function=strings[call.custom_function] if call else 0,
        )
        return self._recording.sites[site]

    def origins(
        self,
        key: Hashable,
        entries: list[private.Entry],
        contexts: list[Context],
        profile: operators.Profile | None,
    ) -> list[Origin]:
        lap = self._read(entries, profile)
        patterns = self._patterns.setdefault(key, [])
        resized = self._complete(lap, patterns)
        if profile and not resized:
            patterns[:] = [*patterns[1 - _PATTERNS_FOR_A_KEY :], lap]
        self.complete = all(lap.requests)

        origins, site, previous = [], 0, None
        for at, (request, line, context) in enumerate(zip(lap.requests, lap.lines, contexts)):
            call = request.call if request else None
            if (call, line, context) != previous:
                previous = call, line, context
                site = self._site(call, line, context)
                self._calls += 1
            shaped = request and at not in resized and request.operand
            layout = self._recording.layout(*shaped) if shaped else 0
            kind = Kind.WORKSPACE if request and request.freed_in_call else _KINDS[context.phase]
            origins.append(Origin(site, layout, kind, self._calls if call else 0))
        return origins
