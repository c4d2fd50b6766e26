"""Loggers. Every run's writes metrics.jsonl, and W&B is given a copy of that."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from dqn_pl.algorithm.clock import Clock
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import Config
from dqn_pl.config.keys import as_tree
from dqn_pl.config.values import ClassSpec
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.support import secrets


class RunLogger(Logger):
    """Stamps every row with the clock, those of a user's `self.log` too."""

    def __init__(self, run: RunFolder, clock: Clock) -> None:
        super().__init__()
        self._file, self._clock = MetricsFile(run.metrics), clock

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """config.yaml has them."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._file.append(self._clock.counters() | _plain(metrics))


def use_agent_steps(logger: Any, clock: Clock) -> None:
    """Lightning and its callbacks give a logger the number of updates as the step."""

    def log_metrics(metrics: Mapping[str, Any], step: int | None = None) -> None:
        type(logger).log_metrics(logger, metrics, clock.steps)

    logger.log_metrics = log_metrics


def hide_secret_hyperparameters(module: DQNModule) -> None:
    """Lightning gives every logger the arguments that `save_hyperparameters` has seen."""
    module._hparams_initial = {
        name: as_tree(value) if isinstance(value, Config) else secrets.hide(value)
        for name, value in module.hparams_initial.items()
    }


def with_defaults(spec: ClassSpec, folder: str, resumed_at: int) -> ClassSpec:
    """TensorBoard gets one folder in the run's, and forgets the rows that a resume makes again."""
    if not spec.class_path.endswith("loggers.TensorBoardLogger"):
        return spec
    usual = {"save_dir": folder, "name": "tensorboard", "version": "", "default_hp_metric": False}
    if "save_dir" in spec.init_args:  # which other runs may share
        usual |= {"name": Path(folder).resolve().name}
    return spec.model_copy(
        update={"init_args": usual | {"purge_step": resumed_at + 1} | spec.init_args}
    )


def _plain(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """A user who calls the logger itself may give tensors or NumPy values."""
    return {k: v.tolist() if hasattr(v, "tolist") else v for k, v in metrics.items()}
