"""Fits onto a run whatever acceleration applies to it."""

from collections.abc import Sequence
from typing import Literal

import lightning
import torch

from dqn_pl.accelerate import graphs
from dqn_pl.accelerate.frames import fit_unpacking
from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.network import fit_kernels, layers_for_kernels
from dqn_pl.accelerate.optimizer import fit_fused_step, lay_out_state_as_weights
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.replay import Experience, Replay


def settle_kernels(module: DQNModule, device: torch.device) -> str | Literal[False]:
    """Builds every kernel that a run will use, and names those that decide its numbers."""
    compiler.load("stacks")
    names: list[str] = []
    floats = module.config.replay.augment or module.spec.dtype == "float32"
    pixels = (torch.uint8, torch.float32) if floats else (torch.uint8,)
    if device.type == "cpu" and all(layers_for_kernels(module.online, one) for one in pixels):
        names += "convolutions", "linear"
    fused = module.config.optimizer.name in ("rmsprop", "adam")
    if device.type == "cpu" and fused and compiler.load("optimizers"):
        names.append("optimizers")
    return f"{', '.join(names)} (build {compiler.fingerprint()})" if names else False


def accelerate(
    module: DQNModule, experience: Experience, callbacks: Sequence[lightning.Callback]
) -> None:
    """Call once the module is on its device, with its optimiser and any saved state."""
    _keep_freed_memory()
    for network in module.online, module.target:
        if network is not None:
            fit_kernels(network)
    for optimizer in module.trainer.optimizers:
        lay_out_state_as_weights(optimizer)
        fit_fused_step(optimizer)
    if isinstance(experience, Replay):
        fit_unpacking(experience.frames)
    if module.device.type == "cuda" and graphs.can_record(module, callbacks):
        graphs.fit_graphs(module)


def _keep_freed_memory() -> None:
    """Or glibc hands the gradients' pages back after each update, and the next faults them in.

    It keeps twice as much as the largest block that was ever freed, up to 32 MiB (see mallopt(3)).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
