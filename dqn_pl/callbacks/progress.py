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


def _time_left(module: DQNModule, speed: float) -> str:
    if not module.clock.updates:  # the speed will fall once learning starts
        return "warming up"
    if not speed:
        return "- left"
    steps_left = max(0, module.config.total_steps - module.clock.steps)
    return f"{terminal.duration(steps_left / speed)} left"


class ProgressDisplay(StepCallback):
    def __init__(self, metrics: TrainingMetrics) -> None:
        self._metrics = metrics
        console = terminal.console()
        self._live = console.is_interactive or console.is_jupyter
        self._seconds_between = 0.5 if self._live else 30.0
        # The time and the step at each recent showing. The speed is that of the last 30 seconds.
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
        if now - self._marks[-1][0] < self._seconds_between and steps < total:
            return
        self._marks.append((now, steps))
        then, steps_then = self._marks[0]
        speed = (steps - steps_then) / max(now - then, 1e-9)
        line = (
            f"{steps:,}/{total:,}  {self._score(module)}  {speed:,.0f} steps/s"
            f"  {_time_left(module, speed)}"
        )
        if self._live:
            self._bar.update(
                self._task, total=total, completed=steps, description=line, refresh=True
            )
        else:
            terminal.say(line)

    def _score(self, module: DQNModule) -> str:
        if module.config.replay.offline:  # it plays no training episodes
            evaluated = module.trainer.callback_metrics.get("eval/score_mean")
            score = None if evaluated is None else float(evaluated)
            return f"last evaluation {terminal.number(score)}"
        scores = self._metrics.recent_scores
        score = statistics.fmean(scores) if scores else None
        return f"score {terminal.number(score)}  ε {module.epsilon:.2f}"

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._stop_bar()
        if games := pl_module.config.eval.final_games:  # they can take many minutes
            terminal.say(f"Playing {terminal.plural(games, 'game')} for the final score.")

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._stop_bar()

    def _stop_bar(self) -> None:
        if self._live:
            self._bar.stop()
