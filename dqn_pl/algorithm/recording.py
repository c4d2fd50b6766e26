"""Sends values to every logger, against agent steps."""

from typing import Any

import lightning
import torch

from dqn_pl.algorithm.clock import Clock


def record(trainer: lightning.Trainer, clock: Clock, row: dict[str, Any]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(clock.counters() | row, step=clock.steps)
    # For callbacks that monitor a metric, such as EarlyStopping.
    trainer.callback_metrics.update({k: torch.tensor(float(v)) for k, v in row.items()})


class LoggedValues:
    """What a user gives to `self.log`.

    Lightning's own would drop a value that is logged now and then, or repeat it. Here each is
    recorded once. A value that comes with every update is averaged over `log_every_n_steps`.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._in_update = False
        self._in_this_update: set[str] = set()
        self._in_last_update: set[str] = set()
        self._unrecorded: dict[str, list[Any]] = {}  # tensors stay on their device until then
        self._step = 0
        self._in_step: set[str] = set()  # the names logged at that step, outside its updates
        self._before_resume: set[str] = set()

    def add(self, trainer: lightning.Trainer, name: str, value: Any) -> None:
        if self._in_update:
            kept = value.detach().clone() if torch.is_tensor(value) else value
            self._unrecorded.setdefault(name, []).append(kept)
            self._in_this_update.add(name)
            return
        if self._step != self._clock.steps:
            self._step, self._in_step, self._before_resume = self._clock.steps, set(), set()
        if name not in self._before_resume:
            self._in_step.add(name)
            record(trainer, self._clock, {name: float(value)})

    def begin_update(self) -> None:
        self._in_update = True

    def end_update(self, trainer: Any) -> None:
        now, before = self._in_this_update, self._in_last_update
        self._in_update, self._in_this_update, self._in_last_update = False, set(), now
        if not self._unrecorded:
            return
        updates, period = self._clock.updates, trainer.log_every_n_steps
        if period and updates % period == 0:
            self._record_means(trainer, list(self._unrecorded))
        else:
            recurring = now if updates == 1 else now & before
            self._record_means(trainer, [n for n in self._unrecorded if n not in recurring])
            if not period:  # Lightning's way to switch such rows off
                self._unrecorded.clear()

    def end_training(self, trainer: lightning.Trainer) -> None:
        self._in_update = False  # Lightning may have left the loop within one
        self._record_means(trainer, list(self._unrecorded))

    def _record_means(self, trainer: lightning.Trainer, names: list[str]) -> None:
        row = {}
        for name in names:
            values = self._unrecorded.pop(name)
            row[name] = sum(map(float, values)) / len(values)
        if row:
            record(trainer, self._clock, row)

    def state_dict(self) -> dict[str, Any]:
        return {
            "update": sorted(self._in_last_update),
            "unrecorded": {name: [*map(float, each)] for name, each in self._unrecorded.items()},
            "steps": self._step,
            "step": sorted(self._in_step),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resume repeats the hooks of the step at which it was saved, but not their rows."""
        self._in_last_update = set(state["update"])
        self._unrecorded = {name: list(each) for name, each in state["unrecorded"].items()}
        self._step = state["steps"]
        self._in_step, self._before_resume = set(state["step"]), set(state["step"])
