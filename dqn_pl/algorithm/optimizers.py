"""Optimisers, and Lightning's schedulers."""

import inspect
from collections.abc import Iterable

import torch
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from dqn_pl.algorithm.rmsprop import RMSProp
from dqn_pl.config.sections.learning import OptimizerConfig
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import instantiate

_FLUSH_EVERY = 100  # updates, in which an average falls at most 40,000-fold
# Adam's averages and RMSProp's, whose mean is squared.
_NEGLIGIBLE = {"exp_avg": 1e-32, "exp_avg_sq": 1e-36, "mean": 1e-16, "square": 1e-35}


def build_optimizer(config: OptimizerConfig, params: Iterable[Tensor]) -> torch.optim.Optimizer:
    if config.name == "rmsprop":
        return RMSProp(
            params,
            config.lr,
            config.rmsprop_decay,
            config.rmsprop_eps,
            config.rmsprop_centered,
            config.rmsprop_initial_square,
            config.weight_decay,
        )
    if config.name == "adam":
        kind = torch.optim.AdamW if config.weight_decay else torch.optim.Adam
        return kind(
            params, config.lr, eps=config.adam_eps, weight_decay=config.weight_decay, fused=True
        )
    optimizer = instantiate(config.name, params, **{**config.init_args, "lr": config.lr})
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(f"optimizer.name: {config.name} is not a torch optimiser.")
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    if closure and closure.default is closure.empty:
        raise InputError(f"optimizer.name: {config.name} needs several gradients for one update.")
    return optimizer


def clip_gradients(weights: list[Tensor], limit: float) -> Tensor:
    """Returns their norm before. It is torch's `clip_grad_norm_`, in a third of the time."""
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    norm: Tensor = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1.0))
    return norm


@torch.no_grad()
def flush_tiny_averages(optimizers: list[torch.optim.Optimizer], updates: int) -> None:
    """A dead unit's averages would decay into denormal numbers, which are slow on many CPUs."""
    if updates % _FLUSH_EVERY:
        return
    for optimizer in optimizers:
        for state in optimizer.state.values():
            for name in state.keys() & _NEGLIGIBLE.keys():
                torch.hardshrink(state[name], _NEGLIGIBLE[name], out=state[name])


def check_schedulers(schedulers: list[LRSchedulerConfig], config: OptimizerConfig) -> None:
    for entry in schedulers:
        name = type(entry.scheduler).__name__
        if isinstance(entry.scheduler, ReduceLROnPlateau):
            raise InputError(f"{name} is not supported: it needs a metric after each epoch.")
        if entry.interval != "step":
            raise InputError(
                f"A run is one epoch, so {name} would never act. To step it after each update,"
                ' return it as {"scheduler": ..., "interval": "step"}.'
            )
        if config.lr_anneal_steps is not None:
            raise InputError(f"{name} and optimizer.lr_anneal_steps both set the rate. Drop one.")


def step_schedulers(schedulers: list[LRSchedulerConfig], updates: int) -> None:
    """Under manual optimisation Lightning does not. One that a user has stepped is not behind."""
    for entry in schedulers:
        if (
            updates % entry.frequency == 0
            and entry.scheduler.last_epoch < updates // entry.frequency
        ):
            entry.scheduler.step()  # type: ignore[call-arg]
