"""Builds a run's parts, joins them, and trains to the summary."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import lightning

from dqn_pl.algorithm import graphs
from dqn_pl.callbacks.annealing import Annealing
from dqn_pl.callbacks.diagnosis import Diagnosis
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.callbacks.metrics import TrainingMetrics
from dqn_pl.callbacks.progress import ProgressDisplay
from dqn_pl.callbacks.saving import Saver
from dqn_pl.callbacks.validation import EvaluationAsValidation, check_monitors
from dqn_pl.callbacks.video import VideoRecorder
from dqn_pl.callbacks.wandb import WandbLogging
from dqn_pl.config import Config
from dqn_pl.envs.generic import BadStepError
from dqn_pl.runs import storage
from dqn_pl.runs.checkpoint import write_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import UserCode
from dqn_pl.support import terminal
from dqn_pl.support.errors import DivergedError, RunError, Stopped, StopRequestedError
from dqn_pl.support.signals import StopRequest
from dqn_pl.training import messages, platform, resources
from dqn_pl.training.checks import build_checked
from dqn_pl.training.data import DQNData, act_as_rank_zero
from dqn_pl.training.loggers import RunLogger, hide_secret_hyperparameters
from dqn_pl.training.start import RunSaves
from dqn_pl.training.summary import summarize
from dqn_pl.training.trainer import build_trainer


class Training:
    """Building it checks everything that can be checked, and writes nothing."""

    def __init__(self, config: Config, run: RunFolder, stop: StopRequest, stack: ExitStack) -> None:
        self._config, self._run, self._stop = config, run, stop
        act_as_rank_zero()
        self.module = build_checked(config)
        hide_secret_hyperparameters(self.module)
        # Checked before the save fills memory, and so without the thread count that it recorded.
        likely = platform.emulator_processes(config, platform.current(self.module, None))
        self._replay_bytes = resources.check_replay_fits(config, run, self.module.online, likely)
        self._saves = RunSaves(self.module, run)
        self._platform = platform.current(self.module, self._saves.header.get("platform"))
        self._evaluator, self._diagnosis = Evaluator(stop), Diagnosis()
        self._saver = Saver(run, self._evaluator, stop, self._platform)
        self._wandb = WandbLogging(config, run, self._saver)
        self._trainer = build_trainer(
            config,
            str(run.path),
            self._callbacks(),
            RunLogger(run, self.module.clock),
            self._saves,
            self._saves.steps,
        )
        callbacks = self._trainer.callbacks  # type: ignore[attr-defined]
        check_monitors(callbacks, config.eval.every_steps)
        self._graphed = graphs.can_capture(self.module, callbacks)
        processes = platform.emulator_processes(config, self._platform)
        self._data = DQNData(config, emulator_processes=processes)
        stack.callback(self._data.teardown, "fit")
        if config.replay.dataset and not self._saves.header:  # now, since the data may be bad
            self._data.begin(self.module, stop)
        # Beside a GPU, the emulators take the run's cores.
        on_gpu = self._platform["hardware"]["device"] != "cpu"
        self.threads = 1 if processes and on_gpu else self._platform["threads"]

    def _callbacks(self) -> list[lightning.Callback]:
        metrics = TrainingMetrics()
        callbacks: list[lightning.Callback] = [self._saves.branch] if self._saves.branch else []
        callbacks += [Annealing(), metrics, self._diagnosis]
        callbacks += [
            self._evaluator,
            EvaluationAsValidation(),
            VideoRecorder(self._run, self._stop),
        ]
        if (self._config.trainer.model_extra or {}).get("enable_progress_bar", True):
            callbacks.append(ProgressDisplay(metrics))
        # Last, so that a save holds all that a step did, and W&B is sent all that it logged.
        return [*callbacks, self._saver, self._wandb]

    def run_to_the_end(self, code: UserCode, inputs: dict[str, str]) -> dict[str, Any]:
        config, run, steps = self._config, self._run, self._saves.steps
        self._saves.prepare_folder()
        SourceRecord(run.path).write(code, inputs)
        terminal.say(
            messages.opening(config, run, self._platform, self._replay_bytes, steps, self._graphed)
        )
        with self._wandb:
            with self._saying_how_to_resume():
                summary = self._train_and_score()
            diverged = "message" in summary
            MetricsFile(run.metrics).sync()
            storage.write_json(run.diverged if diverged else run.summary, summary)
        run.drop_replay_unless_kept(config)
        if diverged:
            raise DivergedError(summary["message"])
        return summary

    @contextmanager
    def _saying_how_to_resume(self) -> Iterator[None]:
        clock, how = self.module.clock, messages.how_to_resume(self._run)
        try:
            yield
        except StopRequestedError:
            message = f"Stopped and saved at step {clock.steps:,}. {how}"
            raise Stopped(self._stop.signal_number, message) from None
        except RunError as error:
            if isinstance(error, BadStepError):
                error.args = (f"{error} The run had taken {clock.steps:,} steps.",)
            if self._run.last.exists():
                error.args = (f"{error} The last save is intact. {how}",)
            raise

    def _train_and_score(self) -> dict[str, Any]:
        module, run, divergence = self.module, self._run, {}
        save = run.last if self._saves.header else None  # RunSaves has it in memory
        try:
            self._trainer.fit(module, datamodule=self._data, ckpt_path=save)
        except DivergedError as error:
            divergence["message"] = messages.diverged(error, run)
        module.to(self._trainer.strategy.root_device)  # Lightning has moved it to the CPU
        best = self._evaluator.best if divergence else self._evaluator.best_at_the_end(module)
        summary = summarize(module, best, self._platform, self._stop) | divergence
        summary["findings"] = self._diagnosis.conclude(module, summary, self._stop)
        if best and not divergence:
            write_checkpoint(run.best, best)
        return summary
