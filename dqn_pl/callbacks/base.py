"""Callbacks that run on the step clock."""

from typing import Any

import lightning

from dqn_pl.algorithm import recording
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.replay import Episode


def never() -> bool:
    """Whether to stop, for a callback that nobody can interrupt."""
    return False


class StepCallback(lightning.Callback):
    """Lightning's hooks follow minibatches, and warm-up has none. This adds one for steps."""

    # Lightning skips a hook that is None, but spends time on one that does nothing.
    on_train_batch_start = on_before_backward = on_after_backward = None  # type: ignore[assignment]
    on_before_optimizer_step = None  # type: ignore[assignment]
    on_train_batch_end: Any = None

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        """Called once every environment has stepped and the updates that were due are made.

        It is also called when training starts, so a resume repeats it for the step that was saved.
        """


class Periodic(StepCallback):
    """Remembers when it last did its work, so that a resume neither repeats nor drops it."""

    def __init__(self) -> None:
        self.done_at = 0

    def is_due(self, module: DQNModule, period: int | None) -> bool:
        return module.clock.steps > self.done_at and module.clock.passed_multiple_of(period)

    def state_dict(self) -> dict[str, Any]:
        return {"done_at": self.done_at}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.done_at = state_dict["done_at"]


def record(module: DQNModule, row: dict[str, Any]) -> None:
    """Sends a row to every logger."""
    recording.record(module.trainer, module.clock, row)
