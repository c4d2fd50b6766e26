"""Builds the Lightning Trainer: one device, one epoch, and no library noise."""

import functools
import inspect
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import lightning
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.plugins.io import CheckpointIO, TorchCheckpointIO

from dqn_pl.config import Config
from dqn_pl.config.values import ClassSpec
from dqn_pl.support.errors import InputError, suggestion
from dqn_pl.support.imports import instantiate
from dqn_pl.support.terminal import errors_only
from dqn_pl.training import hardware
from dqn_pl.training.loggers import with_defaults

log = logging.getLogger(__name__)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    with errors_only("lightning.pytorch", "lightning.fabric"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield


@functools.cache
def _runs_a_kernel(index: int) -> bool:
    """torch also counts a card that its build or the driver cannot run. Only a kernel tells."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(torch.ones(1, device=f"cuda:{index}").add(1).item())
    except (RuntimeError, AssertionError) as error:
        log.warning(f"torch {torch.__version__} cannot use the GPU: {str(error).splitlines()[0]}")
        return False


def choose_device(config: Config) -> torch.device:
    """Apple's mps is untested and has no kernels of ours, so it is used only if asked for."""
    kind, devices = config.trainer.accelerator, config.trainer.devices
    index = devices[0] if isinstance(devices, list) else 0
    wants_cuda = kind in ("auto", "gpu", "cuda")
    if wants_cuda and index < torch.cuda.device_count() and _runs_a_kernel(index):
        return torch.device("cuda", index)
    if kind in ("gpu", "mps") and index == 0 and torch.backends.mps.is_available():
        return torch.device("mps", 0)
    if kind in ("auto", "cpu") and index == 0:
        return torch.device("cpu", 0)
    raise InputError(
        f"trainer.accelerator and trainer.devices: no {kind} device {index} works here."
    )


def choose_precision(config: Config, device: torch.device) -> str:
    if config.trainer.precision != "auto":
        return config.trainer.precision
    return "bf16-mixed" if hardware.native_bfloat16(device) else "32-true"


def _instances(key: str, specs: Sequence[ClassSpec], kind: type) -> list[Any]:
    made = [instantiate(spec.class_path, **spec.init_args) for spec in specs]
    for spec, thing in zip(specs, made, strict=True):
        if not isinstance(thing, kind):
            raise InputError(
                f"trainer.{key}: {spec.class_path} is not a Lightning {kind.__name__}."
            )
    return made


def _keep_clear_of_ours(callback: ModelCheckpoint, folder: str) -> None:
    if callback.dirpath is None:
        callback.dirpath = os.path.join(folder, "own")
    takes_our_names = (callback.filename or "").startswith(("best", "last", "step-"))
    if callback.dirpath == folder and (callback.save_last or takes_our_names):
        raise InputError(
            f"ModelCheckpoint would overwrite the run's own files in {folder}. Give it another"
            " dirpath, or none."
        )


def build_trainer(
    config: Config,
    root: str,
    callbacks: list[lightning.Callback],
    logger: Logger,
    checkpoint_io: CheckpointIO,
    resumed_at: int = 0,
) -> lightning.Trainer:
    device = choose_device(config)
    extra = dict(config.trainer.model_extra or {})
    known = inspect.signature(lightning.Trainer).parameters
    for key, value in extra.items():
        if key not in known:
            raise InputError(f"Unknown key trainer.{key}.{suggestion(key, known)}")
        if isinstance(value, dict) and "class_path" in value:
            extra[key] = instantiate(value["class_path"], **value.get("init_args", {}))
    extra.pop("enable_progress_bar", None)  # it turns our own display on and off
    own_callbacks = _instances("callbacks", config.trainer.callbacks, lightning.Callback)
    for callback in own_callbacks:
        if isinstance(callback, ModelCheckpoint):
            _keep_clear_of_ours(callback, os.path.realpath(f"{root}/checkpoints"))
    loggers = [with_defaults(spec, root, resumed_at) for spec in config.trainer.logger]
    try:
        return lightning.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            precision=choose_precision(config, device),  # type: ignore[arg-type]
            max_epochs=1,
            default_root_dir=root,
            callbacks=[*own_callbacks, *callbacks],
            logger=[logger, *_instances("logger", loggers, Logger)],
            # Named, or Lightning takes Slurm's tasks for the ranks of one job.
            plugins=[checkpoint_io, LightningEnvironment()],
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in own_callbacks),
            enable_progress_bar=False,
            **{"enable_model_summary": False, **extra},
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error


def check_trainer(config: Config, with_device: bool) -> None:
    if not with_device:  # a cluster's login node has no GPU
        on_cpu = config.trainer.model_copy(update={"accelerator": "cpu", "devices": 1})
        config = config.model_copy(update={"trainer": on_cpu})
    with quiet_libraries():
        build_trainer(config, ".", [], DummyLogger(), TorchCheckpointIO())
