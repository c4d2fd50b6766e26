"""The platform that a run computes on, and what a change of it means for a resume."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import torch

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import Config
from dqn_pl.config.identity import differences
from dqn_pl.config.keys import flatten
from dqn_pl.envs import can_share
from dqn_pl.kernels import jit
from dqn_pl.kernels.threads import threads_for_kernels_alone
from dqn_pl.networks.sparse_layers import layers_on_kernels, leaves_little_to_torch
from dqn_pl.training import hardware
from dqn_pl.training.trainer import choose_device, choose_precision

log = logging.getLogger(__name__)

_SMALLEST_CPU_SHARE = 4  # emulators; fewer would not repay waking a process


def _kernels(module: DQNModule, device: torch.device) -> str | Literal[False]:
    """What they compute, and which ones they are."""
    names = layers_on_kernels(module.online)
    if module.config.optimizer.name == "rmsprop" and not jit.switched_off():
        names.append("the optimiser")
    if not names or device.type != "cpu":
        return False
    return f"{', '.join(names)} (build {jit.fingerprint()})"


def current(module: DQNModule, saved: dict[str, Any] | None) -> dict[str, Any]:
    """Everything outside the experiment keys that decides a run's exact numbers."""
    config = module.config
    device = choose_device(config)
    machine = hardware.describe(device) | {"kernels": _kernels(module, device)}
    same_machine = saved is not None and saved["hardware"] == machine
    threads = saved["threads"] if saved and same_machine else torch.get_num_threads()
    now = {
        "hardware": machine,
        "threads": config.threads or threads,
        "precision": choose_precision(config, device),
        "compile": config.compile,
        "versions": hardware.versions(),
    }
    if saved and (changes := differences(flatten(saved), flatten(now))):
        log.warning(
            f"Resuming, but no longer bit for bit as an unbroken run: {'; '.join(changes)}."
        )
    return now


def emulator_processes(config: Config, platform: dict[str, Any]) -> int:
    """How many processes step emulators beside the run's own, on the cores that would be idle."""
    count, on_cpu = config.env.num_envs, platform["hardware"]["device"] == "cpu"
    if config.replay.offline or not can_share(config.env):
        return 0
    shares: int = min(platform["threads"], count // _SMALLEST_CPU_SHARE if on_cpu else count)
    return max(0, shares - 1)


@contextmanager
def using_threads(count: int, module: DQNModule | None = None) -> Iterator[None]:
    on_kernels = module and leaves_little_to_torch(module.online, module.trained_parameters())
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threads_for_kernels_alone() if on_kernels else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)
