"""Lets callbacks such as EarlyStopping and ModelCheckpoint act on our evaluations.

They act at the end of an epoch or of validation, and a run has one epoch and no validation. So
each evaluation is shown to them as the validation at the end of an epoch.

Lightning has no public way to read or change when such a callback acts, or to make ModelCheckpoint
save. That is why this file uses private names.
"""

import time
from typing import Any

import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, ProgressBar

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.replay import Episode
from dqn_pl.support.errors import InputError, suggestion

# Metrics that are absent until an episode has ended, a row is due, or a return is known.
_LATE_METRICS = {
    "train/score",
    "train/game_steps",
    "train/success",
    "train/epsilon",
    "train/loss",
    "train/q_mean",
    "train/td_error",
    "train/grad_norm",
    "train/dormant_share",
    "train/action_gap",
    "train/top_action_share",
    "train/weight_norm",
    "train/clipped_target_share",
    "eval/predicted_value",
    "eval/realized_return",
}


class _TrainerInEpoch:
    """The Trainer, with evaluations counted as its epochs."""

    def __init__(self, trainer: Any, epoch: int) -> None:
        vars(self).update(_trainer=trainer, current_epoch=epoch)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trainer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._trainer, name, value)


def _monitored(callback: object) -> str | None:
    return callback.monitor if isinstance(callback, EarlyStopping | ModelCheckpoint) else None


def check_monitors(callbacks: list[Any], every_steps: int | None) -> None:
    """Refuses a callback that would wait for evaluations in a run that has none."""
    if every_steps is not None:
        return
    for callback in callbacks:
        name = _monitored(callback)
        saves_by_steps_or_time = (
            isinstance(callback, ModelCheckpoint) and not callback.every_n_epochs
        )
        if name and (name.startswith("eval/") or not saves_by_steps_or_time):
            raise InputError(
                f"{type(callback).__name__} looks at {name} after each evaluation, and this run"
                " has none. Set eval.every_steps."
            )


class EvaluationAsValidation(StepCallback):
    def __init__(self) -> None:
        self._evaluations = 0
        self._shown_at = 0  # the step of the last evaluation that the callbacks have seen
        self._metrics: dict[str, Any] = {}

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        check_monitors(trainer.callbacks, pl_module.config.eval.every_steps)
        trainer.callback_metrics.update(self._metrics)
        self._metrics = trainer.callback_metrics
        self._evaluator = next(c for c in trainer.callbacks if isinstance(c, Evaluator))
        self._timed = [c for c in trainer.checkpoint_callbacks if _interval(c)]
        # They must not act when the real epoch ends: the newest score is of earlier weights.
        for callback in trainer.callbacks:
            if isinstance(callback, EarlyStopping):
                callback._check_on_train_epoch_end = False
            elif _monitored(callback):
                callback._save_on_train_epoch_end = False

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        steps = module.clock.steps
        if self._evaluator.done_at == steps and self._shown_at < steps:
            self._shown_at = steps
            self._evaluations += 1
            self._show_evaluation(module)
        for callback in self._timed:
            _save_if_it_is_time(callback, module)

    def _show_evaluation(self, module: DQNModule) -> None:
        trainer: Any = _TrainerInEpoch(module.trainer, self._evaluations - 1)
        for callback in trainer.callbacks:
            if not isinstance(callback, ProgressBar) and _has_its_metric(callback, module):
                callback.on_validation_end(trainer, module)
                if isinstance(callback, ModelCheckpoint):  # it acts on just one of these two hooks
                    callback.on_train_epoch_end(trainer, module)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        for callback in trainer.checkpoint_callbacks:
            if _monitored(callback) and callback.save_last is True:
                callback._save_last_checkpoint(trainer, callback._monitor_candidates(trainer))

    def state_dict(self) -> dict[str, Any]:
        metrics = {name: torch.as_tensor(value).cpu() for name, value in self._metrics.items()}
        return {"evaluations": self._evaluations, "shown_at": self._shown_at, "metrics": metrics}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._evaluations, self._shown_at = state_dict["evaluations"], state_dict["shown_at"]
        self._metrics = state_dict["metrics"]


def _interval(callback: object) -> float:
    interval = getattr(callback, "_train_time_interval", None)
    return float(interval.total_seconds()) if interval else 0.0


def _save_if_it_is_time(callback: Any, module: DQNModule) -> None:
    """Lightning ignores a ModelCheckpoint's train_time_interval under manual optimisation."""
    if time.monotonic() - callback._last_time_checked < _interval(callback):
        return
    callback._last_time_checked = time.monotonic()
    if _has_its_metric(callback, module, may_come_later=True):
        metrics = callback._monitor_candidates(module.trainer)
        callback._save_topk_checkpoint(module.trainer, metrics)
        callback._save_last_checkpoint(module.trainer, metrics)


def _has_its_metric(callback: Any, module: DQNModule, may_come_later: bool = False) -> bool:
    """Refuses a metric that will never come, such as a misspelt one."""
    name, known = _monitored(callback), {*module.trainer.callback_metrics, "epoch", "step"}
    if name is None or name in known:
        return True
    may_come_later |= name in _LATE_METRICS or not module.clock.updates
    if getattr(callback, "strict", True) and not may_come_later:
        raise InputError(
            f"{type(callback).__name__} monitors {name}, which this run does not log."
            f"{suggestion(name, known) or ' The score is eval/score_mean.'}"
        )
    return False
