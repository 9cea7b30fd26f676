"""Groups the program's beats (forward passes, backward passes, updates) into steps.

A step ends when each optimizer has made its update. Where none does, it ends when an outermost
forward pass is repeated, unless a backward pass or an update is still to come.
"""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Callable, Hashable, NamedTuple

import torch

from ophunt import facts, frames, garbage, gates
from ophunt.attribution import NO_LINE, Context, Line
from ophunt.journal import Journal
from ophunt.meter import Meter
from ophunt.models import Models, bytes_of, tensors_in, weights_of
from ophunt.recording import Action, Kind, Loop, Phase, Recording, Site, Step, Trend, add_once
from ophunt.trend import Series, Totals

# How often a forward pass may repeat before it is taken that nothing more is to come.
_MOST_VIEWS = 64  # with no backward pass
_MOST_ACCUMULATED = 1024  # with no update
_MOST_UNROLLED = 4096  # on its own output
_WEIGHED_STEPS = 2
_GROWTH_SHOWS = (4, 8)  # steps


class Root(NamedTuple):
    """A call of an outermost module."""

    module: Hashable
    training: bool
    with_grad: bool
    line: Line


@dataclass
class Track:
    """A loop of the recording, with what is needed to judge it."""

    index: int
    loop: Loop
    roots: set[Root] = field(default_factory=set)
    series: Series = field(default_factory=Series)
    inspected: bool = False


@dataclass
class _OpenStep:
    entry: Step = field(default_factory=Step)
    roots: Counter[Root] = field(default_factory=Counter)  # in order
    graphs: dict[Root, int] = field(default_factory=dict)  # sites of those that built one
    updates: Counter[int] = field(default_factory=Counter)  # by the optimizer's id
    backward_line: Line = NO_LINE
    input_bytes: int = 0
    unrolled: bool = False

    @property
    def first(self) -> Root | None:
        return next(iter(self.roots), None)

    @property
    def key(self) -> Hashable:
        if self.entry.backward_passes or self.updates:
            return next((root for root in self.roots if root.with_grad), None), self.backward_line
        return self.first


class Pace:
    def __init__(
        self, recording: Recording, meter: Meter, models: Models, journal: Journal
    ) -> None:
        self.recording = recording
        self.meter = meter
        self.models = models
        self.journal = journal
        self.beats = gates.beats  # a hash for each, equal where one is repeated
        self.inside = False  # a forward or backward pass
        self.phase = Phase.SETUP
        self.track: Track | None = None  # of the last step
        self.after_step: list[Callable[[bool], None]] = []  # told whether it had an update
        self.around_forward: Callable[..., Any] | None = None
        self._raised = False  # an error for lack of memory has reached the program
        self._served = False  # a forward pass has returned
        self.watchful = False  # inner modules are looked at
        self.in_backward = False
        self.updating = 0
        self.new_models = 0  # how many have been called so far
        self._step = _OpenStep()
        self._before = Totals()
        self._tracks: dict[Hashable, Track] = {}
        self._seen: set[Root] = set()
        self._given_up: set[Root] = set()  # nothing follows these
        self._absent: weakref.WeakSet[Any] = weakref.WeakSet()  # optimizers that no step waits for
        self._updates: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._round_done = False

    def line(self) -> Line:
        place = frames.users_line()
        return (self.recording.file(place[0]), place[1]) if place else NO_LINE

    def _enter(self, context: Context) -> None:
        self.phase = context.phase
        self.journal.set_context(context)

    @garbage.unseen()
    def _label(self, *kinds: Kind) -> None:
        if self.journal.wants_labels:
            self.journal.label(self.models.labels(kinds))

    @garbage.unseen()
    def _weigh(self) -> None:
        self.models.weigh(self.recording.facts)

    # Steps

    @property
    def mid_step(self) -> bool:
        """A backward pass or an update is still to come."""
        step = self._step
        return step.unrolled or any(map(self._waits, step.roots or [None]))

    def _waits(self, root: Root | None) -> bool:
        if root in self._given_up or not self.models.optimizers:
            return False
        if self._step.entry.backward_passes:
            # Gradients in eval() mode, after training, are for saliency or an attack.
            return not root or root.training or not self.recording.outcome.optimizer_steps
        return bool(root and root.training and root in self._step.graphs)

    @property
    def is_starved(self) -> bool:
        """The program has caught its failures, and skipped every batch."""
        trained = bool(self._updates)
        return self._raised and not (trained if self.models.optimizers else self._served)

    @property
    def idle_optimizers(self) -> bool:
        return any(optimizer not in self._updates for optimizer in self.models.optimizers)

    def _repeat_ends_step(self, root: Root, chained: bool) -> bool:
        step = self._step
        backward = step.entry.backward_passes
        step.unrolled = chained and not backward and root not in self._given_up
        if not self.mid_step:
            return True
        most = _MOST_UNROLLED if step.unrolled else _MOST_ACCUMULATED if backward else _MOST_VIEWS
        if step.roots[root] >= most:
            self._given_up.update(step.roots)
        return root in self._given_up

    def _newcomer_ends_step(self, root: Root) -> bool:
        step = self._step
        if step.entry.backward_passes:  # a hand-written update, and then evaluation
            return not self.models.optimizers and not (root.training and root.with_grad)
        track = self._tracks.get(step.first) if step.first else None
        return bool(track and root not in track.roots and not self.mid_step)

    def _track_of(self, step: _OpenStep) -> Track:
        track = self._tracks.get(step.key)
        if not track or track.loop.cut:
            file, line = step.first.line if step.first else step.backward_line or self.line()
            loop = Loop(site=self.recording.sites[Site(file=file, line=line, phase=Phase.FORWARD)])
            track = self._tracks[step.key] = Track(len(self.recording.loops), loop)
            self.recording.loops.append(loop)
        track.roots.update(step.roots)
        return track

    def judge(self, track: Track) -> None:
        course = track.series.course()
        track.loop.trend, track.loop.growth_bytes = course.trend, course.live_bytes
        if course.trend == Trend.GROWING and not track.inspected:
            track.inspected = True
            facts.find_keepers(self.recording, self.journal.transcript.live)
            if self.recording.facts.stored_on_ctx:
                self.recording.assume(
                    "What is stored on ctx is taken to stay. Python's garbage collector "
                    "may free it now and then, at times that cannot be foreseen."
                )

    def judge_all(self) -> None:
        for track in self._tracks.values():
            if not track.loop.cut:
                self.judge(track)

    def note_needless_graphs(self, sure: bool) -> None:
        """`sure` that no backward pass would have followed in this step."""
        if not self._step.entry.backward_passes:
            for root, site in self._step.graphs.items():
                if sure or not root.training:
                    add_once(self.recording.facts.needless_graphs, site)

    @garbage.unseen()
    def end_step(self, last_of_loop: bool = False) -> None:
        step, outcome = self._step, self.recording.outcome
        self.note_needless_graphs(sure=True)
        self._step, self._round_done = _OpenStep(), False
        track = self.track = self._track_of(step)
        if self.journal.end_lap(last_of_loop):
            step.entry.loop, step.entry.number = track.index, outcome.steps
            step.entry.counters = self.meter.counters()
            self.recording.events.add(Action.STEP, len(self.recording.steps))
            self.recording.steps.append(step.entry)
        now = self.meter.totals()
        track.series.add(self._before, now)
        self._before = now
        track.loop.steps += 1
        if track.loop.steps in _GROWTH_SHOWS:
            self.judge(track)
        # A collection by chance would hide a cycle through `ctx`, which can fill the card first.
        if track.loop.steps < _GROWTH_SHOWS[0] or self.recording.facts.stored_on_ctx:
            garbage.put_off_collection()
        outcome.steps += 1
        outcome.optimizer_steps += max(step.updates.values(), default=0)
        if step.updates:
            known = self.recording.facts
            per_update = step.entry.backward_passes // step.entry.updates
            known.accumulation = max(known.accumulation, per_update, 1)
        self._enter(Context(Phase.FORWARD))
        for action in self.after_step:
            action(bool(step.updates))
        self.journal.go_on()

    def end_whole_step(self) -> None:
        """Ends the open step if nothing is missing from it: its loop is over."""
        if self._step.roots and not self.inside and not self.mid_step:
            self.end_step(last_of_loop=True)

    def next_turn(self) -> None:
        """A loop of the program starts a turn: what follows is no longer a hand-written update."""
        if self.phase == Phase.UPDATE and not self.updating:
            self._enter(Context(Phase.FORWARD))

    # Forward passes

    def call_module(self, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
        if self.inside:
            return self._call_watched(call, module, args, kwargs)
        if torch.jit.is_tracing() or not _on_gpu(module, args, kwargs):
            return call(module, *args, **kwargs)
        changed = self.around_forward and self.around_forward(module, (args, kwargs))
        with changed or contextlib.nullcontext():
            return self._call_root(call, module, args, kwargs)

    def _call_watched(self, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
        facts.note_call(self.recording.facts, module)
        if not self.journal.profiling:
            return call(module, *args, **kwargs)
        self.journal.open_ranges += 1
        try:
            with self.models.range_of(module):
                return call(module, *args, **kwargs)
        finally:
            self.journal.open_ranges -= 1

    @garbage.unseen()
    def _begin_forward(self, module: Any, inputs: list[Any]) -> Root:
        # A module without weights is often made anew for each call.
        has_weights = next(weights_of(module), None) is not None
        identity = id(module) if has_weights else type(module)
        if has_weights and not self.models.knows(module):
            self.new_models += 1
        root = Root(identity, module.training, torch.is_grad_enabled(), self.line())
        chained = any(tensor.grad_fn is not None for tensor in inputs)
        if root not in self._step.roots:
            if self._newcomer_ends_step(root):
                self.end_step(last_of_loop=True)
        elif self._repeat_ends_step(root, chained):
            self.end_step()
        elif root == self._step.first and not chained:
            self.journal.end_lap()
            self.journal.go_on()

        step, is_new = self._step, root not in self._seen
        self._seen.add(root)
        self.beats.append(hash(root))
        step.roots[root] += 1
        step.entry.forward_passes += 1
        largest = max(inputs, key=bytes_of, default=None)
        if largest is not None and bytes_of(largest) > step.input_bytes:
            step.input_bytes = bytes_of(largest)
            step.entry.input = self.models.label(largest, Kind.INPUT).layout
        if root == step.first:
            self.journal.begin(root, step.input_bytes)
        if is_new:
            self._meet(module, root)
        elif has_weights and not self.models.knows(module):  # at the address of an earlier one
            self.models.meet(module)
        if self.journal.wants_labels and root == step.first:
            given = [tensor for tensor in inputs if tensor.grad_fn is None]
            self.journal.label([self.models.label(tensor, Kind.INPUT) for tensor in given])
        self.watchful = is_new or self.journal.profiling
        return root

    def _meet(self, module: Any, root: Root) -> None:
        self.journal.profile()
        if not self.models.knows(module):
            self.models.meet(module)
            facts.note_sharding(self.recording.facts, module.modules())
            self._label(Kind.PARAMETER, Kind.BUFFER)
            self._weigh()
        if root.with_grad:
            facts.note_model(self.recording.facts, self.models.top_of(module))

    @garbage.unseen()
    def _note_graph(self, root: Root, module: Any) -> None:
        self._step.entry.with_grad = True
        name, class_name = self.models.names[self.models.number(module)]
        site = Site(
            module=name,
            module_type=class_name,
            file=root.line[0],
            line=root.line[1],
            phase=Phase.FORWARD,
            with_grad=True,
            in_eval=not root.training,
        )
        self._step.graphs[root] = self.recording.sites[site]

    def _call_root(self, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
        root = self._begin_forward(module, _gpu_tensors(args, kwargs))
        self._enter(Context(Phase.FORWARD, root.with_grad, not root.training, root.line))
        if root.with_grad and _needs_grad(module, args, kwargs):
            self._note_graph(root, module)
        self.inside = True
        try:
            result = self._call_watched(call, module, args, kwargs)
        except torch.OutOfMemoryError:
            self._raised = True
            raise
        finally:
            self.inside = False
        self._served = True
        return result

    # Backward passes and updates

    def backward(self, run: Any, *args: Any, **kwargs: Any) -> Any:
        if self.in_backward:
            return run(*args, **kwargs)
        was_inside, step = self.inside, self._step
        line = self.line()
        is_new = not self.recording.facts.trains
        self.recording.facts.trains = True
        self.beats.append(hash(line))
        step.backward_line = step.backward_line if step.entry.backward_passes else line
        step.entry.backward_passes += 1
        step.unrolled = False
        self._enter(Context(Phase.BACKWARD, line=line))
        self.inside = self.in_backward = True
        self.watchful = is_new or self.journal.profiling
        try:
            result = run(*args, **kwargs)
        except torch.OutOfMemoryError:
            self._raised = True
            raise
        finally:
            self.inside, self.in_backward = was_inside, False
        # Not after a failure, which does not move the clock and so would get this phase.
        self._enter(Context(Phase.FORWARD if was_inside else Phase.UPDATE, line=line))
        if not was_inside:
            self._label(Kind.GRADIENT)
            if self.recording.outcome.steps < _WEIGHED_STEPS and step.entry.backward_passes == 1:
                self._weigh()
            alone = not step.roots and not self.models.optimizers
            if alone or (self._round_done and not self.updating):
                self.end_step()
        return result

    def update(self, run: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        earlier = self._updates.get(optimizer, 0)
        if earlier < _WEIGHED_STEPS and not self.in_backward:
            self.journal.profile()
        context = Context(Phase.BACKWARD if self.in_backward else Phase.UPDATE, line=self.line())
        self._enter(context._replace(phase=Phase.UPDATE))
        states = len(getattr(optimizer, "state", ()))
        self.updating += 1
        try:
            result = run(optimizer, *args, **kwargs)
        except torch.OutOfMemoryError:
            self._raised = True
            raise
        finally:
            self.updating -= 1
            self._enter(context)
        self._updates[optimizer] = earlier + 1
        if not earlier:
            facts.note_optimizer(self.recording.facts, optimizer)
        if self.updating:  # by an optimizer that wraps this one, or by a subclass
            self._absent.add(optimizer)
            return result
        self._count_update(optimizer)
        if self.in_backward:
            return result
        has_thawed = len(getattr(optimizer, "state", ())) > states
        if earlier < _WEIGHED_STEPS or has_thawed:
            self._label(Kind.PARAMETER, Kind.GRADIENT, Kind.OPTIMIZER_STATE)
            self._weigh()
        if self._round_done:
            self.end_step()
        return result

    def _count_update(self, optimizer: Any) -> None:
        step = self._step
        self.beats.append(id(optimizer))
        step.entry.updates += 1
        step.updates[id(optimizer)] += 1
        self._absent.discard(optimizer)
        missing = [each for each in self.models.optimizers if id(each) not in step.updates]
        if step.updates[id(optimizer)] > 1:  # the others step less often, or never
            self._absent.update(missing)
        self._round_done = all(each in self._absent for each in missing)


def _gpu_tensors(args: Any, kwargs: Any) -> list[Any]:
    return [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_cuda]


def _on_gpu(module: Any, args: Any, kwargs: Any) -> bool:
    """Image transforms are modules too, but run on the host."""
    weight = next(weights_of(module), None)
    return bool((weight is not None and weight.is_cuda) or _gpu_tensors(args, kwargs))


def _needs_grad(module: Any, args: Any, kwargs: Any) -> bool:
    tensors = (*tensors_in((args, kwargs)),)
    return any(t.requires_grad for t in tensors) or any(w.requires_grad for w in weights_of(module))
