"""Hugging Face's Trainer and Lightning have loops of their own, which can be asked to end."""

from __future__ import annotations

from typing import Any

from ophunt import frames, imports, private
from ophunt.loaders import Loaders
from ophunt.recording import Facts, Framework
from ophunt.watch import Experience, Watch

LIGHTNING_TRAINERS = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")


class Frameworks:
    def __init__(self, facts: Facts, loaders: Loaders) -> None:
        self._facts = facts
        self._loaders = loaders
        self._watch: Watch | None = None
        self._lightning: Any = None  # its Trainer, during fit()
        self._model: Any = None  # the Trainer's, during train()
        self._turn_began = 0
        self._evaluated = False
        loaders.framework_trains = self._trains
        imports.when_imported("transformers.trainer_callback", self._watch_trainer)
        for name in LIGHTNING_TRAINERS:
            imports.when_imported(
                name, lambda module: private.replace(module.Trainer, "fit", self._fit)
            )

    def _trains(self) -> bool:
        if self._lightning:
            return bool(self._lightning.training)
        return self._model is not None and bool(self._model.training)

    def _is_ripe(self, left: int | None) -> bool:
        """After each update."""
        if not (shortener := self._loaders.shortener):
            return False
        shortener.note_steering()
        began, self._turn_began = self._turn_began, len(shortener.pace.beats)
        self._watch = self._watch or Watch(shortener.pace, Experience())
        ripe = self._watch.is_ripe(left, surveyed=bool(shortener.draws))
        if not ripe or left == 0 or any(each.feeds_since(began) for each in shortener.unsurveyed):
            return False
        return not shortener.bring_forward(self._watch, began, left, varies=False)

    def _cut(self, left: int | None) -> None:
        if self._loaders.shortener and self._watch:
            self._loaders.shortener.cut(self._watch, left, frames.users_line())
        self._watch = None

    # The Trainer

    def _watch_trainer(self, module: Any) -> None:
        private.replace(module.CallbackHandler, "on_train_begin", self._begin_training)
        private.replace(module.CallbackHandler, "on_step_end", self._end_trainer_step)
        private.replace(module.CallbackHandler, "on_train_end", self._end_training)

    def _begin_training(self, notify: Any, handler: Any, *args: Any, **kwargs: Any) -> Any:
        self._facts.framework = Framework.TRAINER
        self._model, self._watch, self._evaluated = handler.model, None, False
        return notify(handler, *args, **kwargs)

    def _end_training(self, notify: Any, *args: Any, **kwargs: Any) -> Any:
        self._model = None
        return notify(*args, **kwargs)

    def _end_trainer_step(
        self, notify: Any, handler: Any, args: Any, state: Any, *rest: Any, **kwargs: Any
    ) -> Any:
        control = notify(handler, args, state, *rest, **kwargs)
        left = max(0, state.max_steps - state.global_step)
        if self._is_ripe(left):
            if self._evaluated or not _will_evaluate(args, state):
                self._cut(left)
                control.should_training_stop = True
            else:
                control.should_evaluate = True
        self._evaluated |= control.should_evaluate
        return control

    # Lightning

    def _fit(self, fit: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        self._facts.framework = Framework.LIGHTNING
        self._lightning, self._watch = trainer, None
        try:
            return fit(trainer, *args, **kwargs)
        finally:
            self._lightning = None

    def after_step(self, updated: bool) -> None:
        trainer = self._lightning
        if not updated or not trainer or trainer.should_stop:
            return
        left = _lightning_steps_left(trainer)
        if self._is_ripe(left):
            self._cut(left)
            trainer.should_stop = True  # it validates first, if this is an epoch for that
            if _lightning_will_validate(trainer):
                trainer.check_val_every_n_epoch = 1
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = None


def _will_evaluate(args: Any, state: Any) -> bool:
    strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
    return bool(
        strategy == "epoch" or (strategy == "steps" and state.eval_steps <= state.max_steps)
    )


def _lightning_will_validate(trainer: Any) -> bool:
    """In a later epoch."""
    every, epochs = trainer.check_val_every_n_epoch, trainer.max_epochs or -1
    return bool(every and (epochs < 0 or every <= epochs))


def _lightning_steps_left(trainer: Any) -> int | None:
    limits = [trainer.max_steps] if trainer.max_steps > 0 else []
    if (trainer.max_epochs or 0) > 0 and trainer.num_training_batches != float("inf"):
        in_epoch = -(-trainer.num_training_batches // trainer.accumulate_grad_batches)
        limits.append(in_epoch * trainer.max_epochs * len(trainer.optimizers))
    return max(0, min(limits) - trainer.global_step - 1) if limits else None
