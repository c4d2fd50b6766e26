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
    recorded once. Only a value that comes with every update is thinned, to `log_every_n_steps`.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._row: dict[str, Any] | None = None  # of the update under way
        self._in_last_update: set[str] = set()
        self._in_step: tuple[int, set[str]] = 0, set()  # the names logged after a step's updates
        self._before_resume: tuple[int, set[str]] = 0, set()

    def add(self, trainer: lightning.Trainer, name: str, value: Any) -> None:
        steps = self._clock.steps
        if self._row is not None:
            self._row[name] = value.detach().clone() if torch.is_tensor(value) else value
        elif steps != self._before_resume[0] or name not in self._before_resume[1]:
            self._in_step = (
                steps,
                {name} | (self._in_step[1] if self._in_step[0] == steps else set()),
            )
            record(trainer, self._clock, {name: float(value)})

    def begin_update(self) -> None:
        self._row = {}

    def end_update(self, trainer: Any) -> None:
        row, self._row = self._row or {}, None
        if row:
            updates, period = self._clock.updates, trainer.log_every_n_steps
            thinned = self._in_last_update
            due = row.keys() if period and updates % period == 0 else row.keys() - thinned
            if due:
                record(trainer, self._clock, {k: float(v) for k, v in row.items() if k in due})
        self._in_last_update = set(row)

    def state_dict(self) -> dict[str, Any]:
        steps, names = self._in_step
        return {"update": sorted(self._in_last_update), "steps": steps, "step": sorted(names)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resume repeats the hooks of the step at which it was saved, but not their rows."""
        self._in_last_update = set(state["update"])
        self._in_step = self._before_resume = state["steps"], set(state["step"])
