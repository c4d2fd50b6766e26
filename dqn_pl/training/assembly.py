"""Builds a run's parts, joins them, and trains to the summary."""

from contextlib import ExitStack, closing
from typing import Any

import lightning

from dqn_pl import envs
from dqn_pl.accelerate import graphs
from dqn_pl.agent.agent import Agent
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.callbacks.annealing import Annealing
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.callbacks.metrics import TrainingMetrics
from dqn_pl.callbacks.progress import ProgressDisplay
from dqn_pl.callbacks.saving import Saver
from dqn_pl.callbacks.validation import EvaluationAsValidation, check_monitors
from dqn_pl.callbacks.video import VideoRecorder
from dqn_pl.config import Config, redaction
from dqn_pl.datasets.reading import spec_of_run
from dqn_pl.envs.generic import BadStepError
from dqn_pl.runs import storage
from dqn_pl.runs.checkpoint import write_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.runs.user_code import UserCode
from dqn_pl.support import terminal
from dqn_pl.support.errors import DivergedError, RunError, Stopped, StopRequestedError
from dqn_pl.support.signals import StopRequest
from dqn_pl.tracking.live import LiveUpload, holds_rows_back
from dqn_pl.training import messages, platform, resources
from dqn_pl.training.checkpoint_io import RunCheckpointIO
from dqn_pl.training.data import DQNData, act_as_rank_zero
from dqn_pl.training.loggers import RunLogger
from dqn_pl.training.start import Start
from dqn_pl.training.summary import summarize
from dqn_pl.training.trainer import build_trainer


def _hide_secret_hyperparameters(module: DQNModule) -> None:
    """Lightning gives every logger the arguments that `save_hyperparameters` has seen."""
    shown = {
        name: redaction.public(value) if isinstance(value, Config) else value
        for name, value in module.hparams_initial.items()
    }
    module._hparams_initial = redaction.take_out(shown, redaction.secrets(module.config))


class Training:
    """Building it checks everything that can be checked, and writes nothing."""

    def __init__(self, config: Config, run: RunFolder, stop: StopRequest, stack: ExitStack) -> None:
        self._config, self._run, self._stop = config, run, stop
        act_as_rank_zero()
        resources.check_network_fits(config, spec_of_run(config))
        self._module = build_module(config)
        self._module.configure_optimizers()
        _hide_secret_hyperparameters(self._module)
        if config.log.video_every_steps:
            envs.check_draws(config.env)
        if config.eval.env:
            Agent.of(self._module).checked_environment(own_protocol(config, 1))
        # Checked before the save fills memory, and so without the thread count that it recorded.
        likely = platform.emulator_processes(config, platform.current(self._module, None))
        self._replay_bytes = resources.check_replay_fits(config, run, self._module.online, likely)
        self._start = Start(self._module, run)
        self._platform = platform.current(self._module, self._start.header.get("platform"))
        self._upload = stack.enter_context(closing(LiveUpload(config.wandb, run)))
        self._evaluator = Evaluator(stop)
        self._trainer = build_trainer(
            config,
            str(run.path),
            self._callbacks(),
            RunLogger(run, self._module.clock, self._upload.report),
            RunCheckpointIO(run, config, self._start.take_save, self._upload.saved),
            self._start.steps,
        )
        callbacks = self._trainer.callbacks  # type: ignore[attr-defined]
        check_monitors(callbacks, config.eval.every_steps)
        self._graphed = graphs.can_capture(self._module, callbacks)
        processes = platform.emulator_processes(config, self._platform)
        self._data = DQNData(config, emulator_processes=processes)
        stack.callback(self._data.teardown, "fit")
        if config.replay.dataset and not self._start.header:  # now, since the data may be bad
            self._data.begin(self._module, stop)
        # Beside a GPU, the emulators take the run's cores.
        on_gpu = self._platform["hardware"]["device"] != "cpu"
        self.threads = 1 if processes and on_gpu else self._platform["threads"]

    def _callbacks(self) -> list[lightning.Callback]:
        metrics = TrainingMetrics()
        shown = (self._config.trainer.model_extra or {}).get("enable_progress_bar", True)
        return [
            *([self._start.branch] if self._start.branch else []),
            Annealing(),
            metrics,
            self._evaluator,
            EvaluationAsValidation(),
            VideoRecorder(self._run, self._stop),
            *([ProgressDisplay(metrics)] if shown else []),
            Saver(self._run, self._evaluator, self._stop, self._platform),
        ]

    def run_to_the_end(self, code: UserCode, inputs: dict[str, str]) -> dict[str, Any]:
        config, run, upload = self._config, self._run, self._upload
        self._start.prepare_folder(code, inputs)
        tracked = upload.start(holds_rows_back(config, self._platform["hardware"]["device"]))
        steps = self._start.steps
        terminal.say(
            messages.opening(
                config, run, self._platform, self._replay_bytes, tracked, steps, self._graphed
            )
        )
        try:
            summary = self._train_and_score()
        except StopRequestedError:
            where = f"Stopped and saved at step {self._module.clock.steps:,}."
            stopped = Stopped(self._stop.signal_number, f"{where} {messages.how_to_resume(run)}")
            upload.finish({}, stopped.status, self._stop)
            raise stopped from None
        except BaseException as error:
            upload.finish({}, 1, self._stop)
            if isinstance(error, BadStepError):
                error.args = (f"{error} The run had taken {self._module.clock.steps:,} steps.",)
            if isinstance(error, RunError) and run.last.exists():
                error.args = (f"{error} The last save is intact. {messages.how_to_resume(run)}",)
            raise
        diverged = "message" in summary
        MetricsFile(run.metrics).sync()
        storage.write_json(run.diverged if diverged else run.summary, summary)
        upload.finish(summary | {"diverged": diverged}, int(diverged), self._stop)
        if diverged:
            run.drop_replay_unless_kept(config)
            raise DivergedError(summary["message"])
        return summary

    def _train_and_score(self) -> dict[str, Any]:
        module, run, divergence = self._module, self._run, {}
        save = run.last if self._start.header else None  # the loader is given it by `Start`
        try:
            self._trainer.fit(module, datamodule=self._data, ckpt_path=save)
        except DivergedError as error:
            divergence["message"] = messages.diverged(error, run)
        module.to(self._trainer.strategy.root_device)  # Lightning has moved it to the CPU
        if divergence:
            return summarize(module, self._evaluator.best, self._platform, self._stop) | divergence
        best = self._evaluator.best_at_the_end(module)
        summary = summarize(module, best, self._platform, self._stop)
        write_checkpoint(run.best, best)
        return summary
