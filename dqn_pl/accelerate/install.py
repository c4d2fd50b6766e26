"""Gives a run whatever acceleration applies to it."""

from collections.abc import Sequence
from typing import Literal

import lightning
import torch

from dqn_pl.accelerate import graphs
from dqn_pl.accelerate.frames import use_fast_unpacking
from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.network import layers_for_kernels, use_kernels
from dqn_pl.accelerate.optimizer import use_fused_step
from dqn_pl.accelerate.small import numpy_values
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.algorithm.policy import Player
from dqn_pl.replay import Experience, Replay

_HOOKS_OF_AN_UPDATE = (
    *("on_train_batch_start", "on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_train_batch_end"),
)


def build_kernels(module: DQNModule, device: torch.device) -> str | Literal[False]:
    """Builds every kernel that a run will use, and names what they compute."""
    compiler.load("stacks")
    if device.type != "cpu":
        return False
    names = layers_for_kernels(module.online, module.spec, module.config.replay.augment)
    if module.config.optimizer.name in ("rmsprop", "adam", "torch.optim.RMSprop") and compiler.load(
        "optimizers"
    ):
        names.append("the optimiser")
    return f"{', '.join(names)} (build {compiler.fingerprint()})" if names else False


def accelerate(
    module: DQNModule,
    player: Player,
    experience: Experience,
    callbacks: Sequence[lightning.Callback],
) -> None:
    """Call once the module is on its device, with its optimiser and any saved state."""
    _keep_freed_memory()
    for network in filter(None, (module.online, module.target)):
        use_kernels(network, module.spec)
    if not module.has_own_policy:
        player.shortcut = numpy_values(module.online, module.spec)
    _skip_idle_hooks(module)
    for optimizer in module.trainer.optimizers:
        use_fused_step(optimizer)
    if isinstance(experience, Replay):
        use_fast_unpacking(experience.frames)
    if module.device.type == "cuda" and graphs.can_capture(module, callbacks):
        module.graphs = graphs.Graphs(module)


def _skip_idle_hooks(module: DQNModule) -> None:
    """Lightning skips a hook that is None, but spends time on one that does nothing."""
    for hook in _HOOKS_OF_AN_UPDATE:
        if getattr(type(module), hook) is getattr(lightning.LightningModule, hook):
            vars(module).setdefault(hook, None)


def _keep_freed_memory() -> None:
    """Or glibc hands the gradients' pages back after each update, and the next faults them in.

    It keeps twice as much as the largest block that was ever freed, up to 32 MiB (see mallopt(3)).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
