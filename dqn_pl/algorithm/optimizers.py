"""Optimisers, and Lightning's schedulers."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from dqn_pl.config.sections.learning import OptimizerConfig
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import instantiate


class RMSProp(torch.optim.Optimizer):
    """RMSProp as in DeepMind's DQN code. torch's own adds `eps` outside the root, so it differs.

    m <- decay m + (1 - decay) g        (zero unless centred)
    v <- decay v + (1 - decay) g^2
    w <- w - lr g / sqrt(v - m^2 + eps)
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        decay: float,
        eps: float,
        centered: bool,
        initial_square: float = 0.0,
    ) -> None:
        settings = {"lr": lr, "decay": decay, "eps": eps, "centered": centered}
        super().__init__(params, settings | {"initial_square": initial_square})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                self._step_group(group, weights)
        return loss

    @torch.no_grad()
    def _step_group(self, group: dict[str, Any], weights: list[Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                square = torch.full_like(weight, self.defaults["initial_square"])
                self.state[weight] = {"mean": torch.zeros_like(weight), "square": square}
        lr, decay, grads = group["lr"], group["decay"], [weight.grad for weight in weights]
        means, squares = ([self.state[w][name] for w in weights] for name in ("mean", "square"))

        if group["centered"]:
            torch._foreach_lerp_(means, grads, 1 - decay)
        torch._foreach_mul_(squares, decay)
        torch._foreach_addcmul_(squares, grads, grads, 1 - decay)
        roots = torch._foreach_addcmul(squares, means, means, -1)
        torch._foreach_clamp_min_(roots, 0)  # rounding can leave a variance just below zero
        torch._foreach_add_(roots, group["eps"])
        torch._foreach_sqrt_(roots)
        if isinstance(lr, Tensor):  # in a CUDA graph; addcdiv takes only numbers
            torch._foreach_div_(roots, lr)
            lr = 1.0
        torch._foreach_addcdiv_(weights, grads, roots, -lr)


def build_optimizer(config: OptimizerConfig, params: Iterable[Tensor]) -> torch.optim.Optimizer:
    if config.name == "rmsprop":
        return RMSProp(
            params,
            config.lr,
            config.rmsprop_decay,
            config.rmsprop_eps,
            config.rmsprop_centered,
            config.rmsprop_initial_square,
        )
    if config.name == "adam":
        return torch.optim.Adam(params, config.lr, eps=config.adam_eps, fused=True)
    optimizer = instantiate(config.name, params, **{**config.init_args, "lr": config.lr})
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(f"optimizer.name: {config.name} is not a torch optimiser.")
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    if closure and closure.default is closure.empty:
        raise InputError(f"optimizer.name: {config.name} needs several gradients for one update.")
    return optimizer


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
