"""Keeps the last checkpoint, the best agent and snapshots, and stops the run when asked."""

import time
from typing import Any

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import Periodic
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.replay import Episode
from dqn_pl.runs.checkpoint import HEADER, write_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.support.errors import StopRequestedError
from dqn_pl.support.signals import StopRequest


class Saver(Periodic):
    """Runs after every other callback, so that a save holds all that a step did."""

    def __init__(
        self, run: RunFolder, evaluator: Evaluator, stop: StopRequest, platform: dict[str, Any]
    ) -> None:
        super().__init__()
        self._run, self._evaluator, self._stop, self._platform = run, evaluator, stop, platform
        self._written_best: dict[str, Any] | None = None
        self._saved_time = time.monotonic()
        self._ending_early = False
        self._is_new = not run.last.exists()
        # An extension leaves the finished run's agent in place until it has a result of its own.
        self._writes_best = not run.summary.exists()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._stop.install()  # over Lightning's handler, which exits with 0 and saves nothing
        if self._writes_best and self._evaluator.best is None:
            self._run.best.unlink(missing_ok=True)  # a killed run may have got past its last save

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        # A user's callback wants to end the run. Lightning would leave in mid-step, unsaved.
        if trainer.should_stop:
            self._ending_early, trainer.should_stop = True, False

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        if self._ending_early:
            module.trainer.should_stop = True
        config, now = module.config.checkpoint, module.clock.steps
        best = self._evaluator.best
        if self._writes_best and best is not None and best is not self._written_best:
            write_checkpoint(self._run.best, best)
            self._written_best = best
        if self.is_due(module, config.snapshot_every_steps):
            module.check_finite()
            write_checkpoint(self._run.snapshot(now), module.agent_checkpoint())
        # Read once: a signal that arrives during the save is answered at the next step.
        stopping = self._stop()
        minutes = (time.monotonic() - self._saved_time) / 60
        timed = config.every_minutes is not None and minutes >= config.every_minutes
        at_an_end = self._is_new or now >= module.config.total_steps or module.trainer.should_stop
        if stopping or timed or at_an_end or self.is_due(module, config.every_steps):
            module.check_finite()
            self.done_at, self._is_new = now, False
            module.trainer.save_checkpoint(self._run.last, weights_only=False)
            self._saved_time = time.monotonic()
        if stopping:
            raise StopRequestedError

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[HEADER] = {
            "metrics_bytes": MetricsFile(self._run.metrics).sync(),
            "platform": self._platform,
        }
