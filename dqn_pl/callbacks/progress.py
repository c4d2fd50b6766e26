"""One progress bar in a terminal, and plain lines anywhere else."""

import statistics
import time
from collections import deque
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.callbacks.metrics import TrainingMetrics
from dqn_pl.replay import Episode
from dqn_pl.support import terminal


class ProgressDisplay(StepCallback):
    def __init__(self, metrics: TrainingMetrics) -> None:
        self._metrics = metrics
        console = terminal.console()
        self._live = console.is_interactive or console.is_jupyter
        self._pause = 0.5 if self._live else 30.0
        self._marks: deque[tuple[float, int]] = deque(maxlen=60 if self._live else 2)
        columns = BarColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, auto_refresh=False)
        self._task = self._bar.add_task("")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._marks.append((time.monotonic(), pl_module.clock.steps))
        if self._live:
            self._bar.start()

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        now, steps, total = time.monotonic(), module.clock.steps, module.config.total_steps
        if now - self._marks[-1][0] < self._pause and steps < total:
            return
        self._marks.append((now, steps))
        since, steps_then = self._marks[0]
        speed = (steps - steps_then) / max(now - since, 1e-9)
        scores = self._metrics.recent_scores
        score = terminal.number(statistics.fmean(scores) if scores else None)
        left = terminal.duration(max(0, total - steps) / speed) if speed else "-"
        playing = f"score {score}  ε {module.epsilon:.2f}"
        if module.config.replay.offline:
            scored = module.trainer.callback_metrics.get("eval/score_mean")
            playing = (
                f"last evaluation {terminal.number(scored if scored is None else float(scored))}"
            )
        line = (
            f"{steps:,}/{total:,}  {playing}  {speed:,.0f} steps/s"
            f"  {f'{left} left' if module.clock.updates else 'warming up'}"
        )
        if self._live:
            self._bar.update(
                self._task, total=total, completed=steps, description=line, refresh=True
            )
        else:
            terminal.say(line)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._stop_bar()
        if games := pl_module.config.eval.final_games:  # which can take many minutes
            terminal.say(f"Playing {terminal.plural(games, 'game')} for the final score.")

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._stop_bar()

    def _stop_bar(self) -> None:
        if self._live:
            self._bar.stop()
