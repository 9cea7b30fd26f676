"""Ends loops early once they have shown all that they will, so that what follows is reached."""

from __future__ import annotations

import contextlib
import weakref
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, Callable, Hashable

from ophunt import draws, dynamo, frames, gates
from ophunt.counters import Counters
from ophunt.gates import Place, Where
from ophunt.models import tensors_in
from ophunt.pace import Pace
from ophunt.recording import Ending, Loop, Trend
from ophunt.survey import Findings, Size, Survey, size_of
from ophunt.watch import Experience, Watch

NEARLY_DONE = 2  # turns: a loop with no more left is finished
_MOST_MILESTONES = 16
_TURNS_AT_A_BOUND = 3  # it is met, then passed, and then what that began takes effect
_MOST_MODELS = 32  # of a loop that builds one in each turn
# A loop in a library cannot be ended, only the run; so that gets longer.
_UNSTEERED_UPDATES = 256
_UNSTEERED_STEPS = 4096
_UNSTEERED_PASSES = 8


@dataclass
class _Branch:
    """An `if` that depends on a step's number."""

    periodic: bool
    asked_at: int = 0  # beats
    taken: bool = False
    forced: bool = False
    due: bool = False


def shown(where: Where) -> str:
    return f"{frames.public_name(where[0])}:{where[1]}"


class Shortener:
    def __init__(self, pace: Pace, stop: Callable[[Ending], None]) -> None:
        self.pace = pace
        self.experience: dict[Hashable, Experience] = defaultdict(Experience)
        self.milestones: dict[Where, set[int]] = defaultdict(set)
        self.has_cut = False
        self.has_cut_growth = False
        self.fetching = 0  # a DataLoader is making a batch
        self.draws = 0  # from DataLoaders
        self.unsurveyed: weakref.WeakSet[Any] = weakref.WeakSet()  # passes over DataLoaders
        self.passes = 0  # since a loop that can be ended took a turn
        self._stop = stop
        self._branches: dict[Where, _Branch] = {}
        self._last_taken: tuple[Where | None, int] = None, 0  # a periodic branch, and the beat
        self._counters = Counters()
        self._first_sized: dict[Where, int] = {}  # the step's number
        self._scheduled_sizes: set[Where] = set()
        self._draws = draws.Draws()
        self._unsteered: Watch | None = None
        self._first_cut: dict[int, Loop] = {}  # by its site
        self._skipped_steps = 0
        self._left_optimizer_idle = False  # noted at each cut: by the end it can have been freed
        pace.after_step.append(self._watch_unsteered)

    @property
    def resting(self) -> bool:
        return self._is_aside or bool(self.pace.updating)

    @property
    def _is_aside(self) -> bool:
        """An update is not: Lightning runs the whole step within it."""
        return self.pace.inside or bool(self.fetching) or dynamo.is_watching()

    def allocations(self) -> int:
        return self.pace.meter.totals().work

    def steer(self, loop: gates.Turns, has_beats: bool) -> Callable[[], Any]:
        return UsersLoop(self, loop, has_beats).draw

    def experience_with(self, data: object, *details: Hashable) -> Experience:
        key = id(data), details
        if key not in self.experience:
            with contextlib.suppress(TypeError):  # a list
                weakref.finalize(data, lambda: self.experience.pop(key, None))
        return self.experience[key]

    def note_steering(self) -> None:
        self._unsteered, self.passes = None, 0

    def _watch_unsteered(self, updated: bool) -> None:
        self._unsteered = watch = self._unsteered or Watch(self.pace, Experience())
        long = watch.series.count >= (_UNSTEERED_UPDATES if updated else _UNSTEERED_STEPS)
        if watch.is_ripe(None) and (long or self.passes >= _UNSTEERED_PASSES):
            self.cut(watch, None, frames.users_line())
            self._stop(self.ending)

    @property
    def ending(self) -> Ending:
        return Ending.GROWING if self.has_cut_growth else Ending.SETTLED

    # What comes late in a loop

    def asked(self, where: Where, periodic: bool) -> None:
        if not self._is_aside:
            self._branches.setdefault(where, _Branch(periodic)).asked_at = len(self.pace.beats)

    def taken(self, where: Where) -> None:
        # Before the first step there is no optimizer's state, so a periodic one must come again.
        if branch := self._branches.get(where):
            branch.taken |= bool(self.pace.recording.steps) or not branch.periodic
            if branch.periodic:
                self._last_taken = where, len(self.pace.beats)

    def due(self, where: Where) -> bool:
        branch = self._branches.get(where)
        if not branch or not branch.due or self._is_aside:
            return False
        branch.due = False
        return True

    def _force_branches(self, since: int) -> bool:
        """Makes each `if step % N == 0` that was passed over since that beat true, once."""
        waiting = [
            branch
            for branch in self._branches.values()
            if branch.periodic and branch.asked_at >= since and not (branch.taken or branch.forced)
        ]
        for branch in waiting:
            branch.forced = branch.due = True
        return bool(waiting)

    def milestone(self, where: Where, value: int) -> None:
        if len(self.milestones[where]) < _MOST_MILESTONES:
            self.milestones[where].add(value)

    def counter(self, place: Place, value: int, bound: float) -> int:
        if self.fetching:
            return value
        beat, step = len(self.pace.beats), self.pace.recording.outcome.steps
        return self._counters.seen(place, value, bound, beat, step, self._skipped_steps)

    def sized(self, where: Where, step: int) -> None:
        if not self.fetching and step > self._first_sized.setdefault(where, step):
            self._scheduled_sizes.add(where)

    def drawing(self, place: Place, function: Any) -> Any:
        """A DataLoader's draws show in its batches, which are surveyed."""
        if self.fetching or not draws.is_generator(function):
            return function
        beat, (branch, taken_at) = len(self.pace.beats), self._last_taken
        return lambda *args, **kwargs: self._draws.draw(
            place, lambda: function(*args, **kwargs), beat, branch if taken_at == beat else None
        )

    def _force_draws(self, since: int) -> bool:
        forced = False
        for site in self._draws.sites.values():
            branch = self._branches[site.branch] if site.branch else None
            if site.signs and (branch.asked_at if branch else site.drawn_at) >= since:
                site.go_to_next_end()
                forced = True
                if branch:
                    branch.due = True
        return forced

    def bring_forward(self, watch: Watch, since: int, steps_left: int | None, varies: bool) -> bool:
        """Whether the loop must go on, for something that it would do later.

        Its last turn began at the beat `since`. `varies`: its largest batches are still to be run.
        """
        recording = self.pace.recording
        if self._force_branches(since):
            return True
        if self._force_draws(since):
            recording.assume("Random numbers in the program's loops were run at their extremes.")
            watch.wait(draws.TURNS_AT_AN_END)
            return True
        # A later step can end the loop, which would then be neither surveyed nor carried on.
        if watch.grows or varies:
            return False
        if not self._counters.advance(since, steps_left, self._skipped_steps):
            return False
        recording.assume("Comparisons with the step's number were run as in later steps.")
        self.has_cut = True
        watch.wait(_TURNS_AT_A_BOUND)
        return True

    # Cuts

    def steps_so_far(self) -> int:
        """With those that were skipped."""
        return self.pace.recording.outcome.steps + self._skipped_steps

    def cut(
        self, watch: Watch, left: int | None, where: Where | None, steps_in_turn: int = 1
    ) -> Loop:
        """Notes that the loop's last `left` turns will not run."""
        pace, recording = self.pace, self.pace.recording
        self.has_cut = watch.experience.settled = True
        self.has_cut_growth |= watch.grows
        self._left_optimizer_idle |= pace.idle_optimizers
        pace.end_whole_step()
        steps_left = min((left or 0) * steps_in_turn, 2**62)
        self._skipped_steps += steps_left
        if watch.grows and watch.course.trend == Trend.SWELLING:
            place = f" at {shown(where)}" if where else ""
            recording.warn(
                f"Tensors were still getting larger when the loop{place} was cut short. "
                "--iters all follows them to the end."
            )
        elif watch.collects(left):
            place = f" at {shown(where)}" if where else ""
            recording.warn(
                f"The loop{place} collects tensors, and was cut short. What is later made of "
                "them, as by torch.cat, is counted only for the turns that ran. "
                "--iters all runs them all."
            )
        if not (track := pace.track):
            return Loop()
        loop = track.loop
        if not loop.cut:
            pace.judge(track)
            loop.cut, loop.steps_left = True, steps_left
            self._first_cut.setdefault(loop.site, loop)
        elif watch.grows and (first := self._first_cut.get(loop.site)):
            # An outer loop: what its inner one leaks is still there in the next turn.
            first.steps_left = first.steps_left + steps_left if left is not None else 0
        return loop

    def warn_of_unseen(
        self, watch: Watch, survey: Survey, where: Where | None, seen: int, of: int | None
    ) -> None:
        if watch.course.trend == Trend.VARYING or survey.unequal:
            place = f" at {shown(where)}" if where else ""
            share = f"{seen} of its {of} turns were" if of else f"{seen} turns were"
            self.pace.recording.warn(
                f"Sizes vary in the loop{place}, and only {share} seen: "
                "a later one can be larger. --iters all runs them all."
            )

    def finish(self) -> None:
        if not self.has_cut:
            return
        recording = self.pace.recording
        recording.assume(
            "Loops were ended once their memory had settled: the turns that were skipped are taken "
            "to be like those that ran. --iters all runs them all."
        )
        for where in sorted(self._scheduled_sizes):
            recording.warn(
                f"The size at {shown(where)} follows the step's number, and steps were skipped: "
                "a later one can be larger. Set it to its largest, or give --iters all."
            )
        if self._left_optimizer_idle and not recording.outcome.optimizer_steps:
            recording.warn(
                "The optimizer had made no update when the loops were cut short, so training is "
                "not counted. Let it start sooner, or give --iters all."
            )
        for where, branch in self._branches.items():
            if branch.forced and branch.taken:
                recording.assume(
                    f"The periodic branch at {shown(where)} was run ahead of its turn."
                )
            elif not branch.taken and not branch.forced:
                recording.outcome.not_reached.append(recording.position(*where))
                recording.warn(
                    "A branch on a step's number was not reached, and what it needs is not "
                    "counted. --iters all shows whether it is ever taken."
                )


def _size_of_item(item: Any) -> Size:
    """A number in a list can be a length or a batch size."""
    return Size(item, item) if type(item) is int else size_of(item)


class UsersLoop:
    """Steers one run of a `for` or `while` in the user's code."""

    def __init__(self, shortener: Shortener, loop: gates.Turns, has_beats: bool) -> None:
        self._shortener = shortener
        self._iterator, self._drawn, self._length = loop.iterator, loop.drawn, loop.length()
        self._where, self._variable_matters = loop.where, loop.variable_matters
        self._range = loop.range
        self._turn_began = len(shortener.pace.beats)
        self._watch = Watch(shortener.pace, shortener.experience[loop.where], has_beats)
        self._survey = Survey() if self._length is None else Survey(_size_of_item)
        self._can_survey = self._range is None
        self._from_loader = self._outlasts_pass = False
        self._rest: deque[Any] | None = None  # the last items, once it has been cut
        self._steps_before = shortener.steps_so_far()
        self._steps_in_turn = 1
        self._models_before = shortener.pace.new_models
        self._builds_models = False  # as a sweep does; of its last turn
        shortener.pace.next_turn()

    def _left(self) -> int | None:
        return None if self._length is None else max(0, self._length - self._drawn)

    def _next_item(self) -> Any:
        shortener = self._shortener
        draws, passes, beats = shortener.draws, shortener.passes, len(shortener.pace.beats)
        item = next(self._iterator)
        self._drawn += 1
        self._from_loader = shortener.draws != draws
        self._outlasts_pass |= shortener.passes != passes
        if self._from_loader or len(shortener.pace.beats) != beats or item is None:
            self._can_survey = False
        if self._can_survey:
            self._survey.note(item)
        return item

    def _is_ripe(self) -> bool:
        shortener, pace = self._shortener, self._shortener.pace
        began, self._turn_began = self._turn_began, len(pace.beats)
        if began != self._turn_began:
            pace.next_turn()
            shortener.note_steering()
            steps = shortener.steps_so_far()
            self._steps_in_turn, self._steps_before = max(1, steps - self._steps_before), steps
            self._builds_models = pace.new_models > self._models_before
            self._models_before = pace.new_models
        left = self._left()
        is_ripe = self._watch.is_ripe(left, self._can_survey and self._survey.unequal)
        if self._builds_models and not self._watch.grows:  # each is news, so it never settles
            is_ripe = self._drawn >= _MOST_MODELS and not pace.mid_step
        if not is_ripe or (left is not None and left <= NEARLY_DONE):
            return False
        # A pass over a DataLoader that feeds this loop ends by itself, after its largest batches.
        if self._from_loader and not self._outlasts_pass:
            return False
        if any(each.feeds_since(began) for each in shortener.unsurveyed):
            return False
        steps_left = None if left is None else left * self._steps_in_turn
        return not shortener.bring_forward(self._watch, began, steps_left, self._survey.unequal)

    def _skip_ahead(self, watch: Watch, numbers: range) -> bool:
        """Goes on at the next number that the loop treats differently, or at its last."""
        current, last = numbers[self._drawn - 1], numbers[-1]
        ahead = [
            value for value in self._shortener.milestones[self._where] if current <= value <= last
        ]
        if ahead and numbers.step > 0:
            # One before it, for `step + 1 == N`.
            target = max(self._drawn, (min(ahead) - numbers.start) // numbers.step - 1)
        elif self._variable_matters:
            target = (self._length or 0) - 1
        else:
            return False
        if target > self._drawn:
            self._cut(watch, target - self._drawn)
            self._iterator, self._drawn = iter(numbers[target:]), target
            watch.start_afresh()
        return True

    def _cut(self, watch: Watch, left: int | None, complete: bool = False) -> None:
        self._shortener.cut(watch, left, self._where, self._steps_in_turn)
        self._steps_before = self._shortener.steps_so_far()
        if self._builds_models:
            self._shortener.pace.recording.warn(
                f"The loop at {shown(self._where)} builds a model in each turn, and was cut short: "
                "a later one can be larger. --iters all runs them all."
            )
        if not complete and not self._from_loader:
            self._shortener.warn_of_unseen(
                watch, self._survey, self._where, self._drawn, self._length
            )

    def _look_ahead(self) -> Findings:
        """Batches that are made on the GPU are not collected: that would itself take memory."""
        pace = self._shortener.pace
        work = self._shortener.allocations()
        try:
            first = next(self._iterator)
        except StopIteration:
            return Findings([], 0, complete=True)
        if self._shortener.allocations() != work and any(t.is_cuda for t in tensors_in(first)):
            return Findings([first], 1, complete=False)
        pace.journal.rest()
        pending = [first]
        return self._survey.look_ahead(lambda: pending.pop() if pending else next(self._iterator))

    def _shorten(self, watch: Watch) -> None:
        piles_up = watch.grows and (watch.course.live_blocks or not watch.course.volume)
        if self._range is not None and not piles_up and self._skip_ahead(watch, self._range):
            return
        findings = Findings([], 0, complete=False)
        if self._can_survey and self._survey.has_sizes:
            findings = self._look_ahead()
        left = findings.seen if findings.complete else self._left()
        self._drawn += findings.seen
        self._rest = deque(findings.batches)
        if left != len(self._rest):
            self._cut(watch, left and left - len(self._rest), findings.complete)

    def draw(self) -> Any:
        if self._rest is None and self._is_ripe():
            self._shorten(self._watch)
        if self._rest is None:
            return self._next_item()
        if not self._rest:
            raise StopIteration
        return self._rest.popleft()
