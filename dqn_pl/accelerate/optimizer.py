"""Steps RMSProp and Adam with the C kernel."""

import copy
import math
import types
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer
from torch.optim import optimizer as torch_optimizer

from dqn_pl.accelerate.kernels.optimizers import fused_step
from dqn_pl.algorithm.optimizers import RMSProp

Group = dict[str, Any]
# The kernel rounds the tiniest averages to zero, which a smaller epsilon would show.
_SMALLEST_EPS = 1e-10
_OPTIONS_LEFT_TO_TORCH = "weight_decay", "momentum", "amsgrad", "maximize", "differentiable"


def _tensors(weights: list[Tensor], states: list[Any], *averages: str) -> list[list[Any]]:
    return [weights, [w.grad for w in weights], *([s[name] for s in states] for name in averages)]


def _rmsprop(group: Group, weights: list[Tensor], states: list[Any]) -> bool:
    rate, tensors = 1 - group["decay"], _tensors(weights, states, "mean", "square")
    mean_rate = rate if group["centered"] else 0.0
    return fused_step("rmsprop", tensors, group["lr"], mean_rate, rate, group["eps"])


def _count_step(states: list[Any]) -> None:
    for state in states:
        state["step"].numpy()[...] += 1  # a tenth of the time that torch takes


def _torch_rmsprop(group: Group, weights: list[Tensor], states: list[Any]) -> bool:
    if not group["centered"] or any(map(group.get, _OPTIONS_LEFT_TO_TORCH)):
        return False
    rate, tensors = 1 - group["alpha"], _tensors(weights, states, "grad_avg", "square_avg")
    if stepped := fused_step("torch_rmsprop", tensors, group["lr"], rate, rate, group["eps"]):
        _count_step(states)
    return stepped


def _adam(group: Group, weights: list[Tensor], states: list[Any]) -> bool:
    counts = {float(state["step"]) + 1 for state in states}
    if len(counts) > 1 or any(map(group.get, _OPTIONS_LEFT_TO_TORCH)):
        return False
    (beta1, beta2), (count,) = map(float, group["betas"]), counts
    root = math.sqrt(1 - beta2**count)
    lr, eps = group["lr"] * root / (1 - beta1**count), group["eps"] * root
    tensors = _tensors(weights, states, "exp_avg", "exp_avg_sq")
    if stepped := fused_step("adam", tensors, lr, 1 - beta1, 1 - beta2, eps):
        _count_step(states)
    return stepped


_FUSED: dict[type, Callable[[Group, list[Tensor], list[Any]], bool]] = {
    RMSProp: _rmsprop,
    torch.optim.RMSprop: _torch_rmsprop,
    Adam: _adam,
}


def has_step_hooks(optimizer: Optimizer) -> bool:
    own = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    shared = (
        torch_optimizer._global_optimizer_pre_hooks,
        torch_optimizer._global_optimizer_post_hooks,
    )
    return any((*own, *shared))


def _step(optimizer: Optimizer, closure: Callable[[], Any] | None = None) -> Any:
    plain_step: Any = type(optimizer).step
    scaled = "found_inf" in vars(optimizer)  # a GradScaler leaves its work to torch's fused step
    if has_step_hooks(optimizer) or scaled or len(optimizer.param_groups) > 1:
        return plain_step(optimizer, closure)
    with torch.enable_grad():
        loss = closure() if closure else None
    (group,) = optimizer.param_groups
    weights = [weight for weight in group["params"] if weight.grad is not None]
    states = [optimizer.state.get(weight) for weight in weights]  # the plain step makes them
    fusable = states and all(states) and group["eps"] >= _SMALLEST_EPS
    if not (fusable and _FUSED[type(optimizer)](group, weights, states)):
        plain_step(optimizer)
    return loss


def _agrees_with_its_source(optimizer: Optimizer) -> bool:
    """The formula may have been edited since the kernel was written."""
    weights = [torch.zeros(8, requires_grad=True) for _ in range(2)]
    for weight, step in zip(weights, (_step, type(optimizer).step), strict=True):
        twin = copy.copy(optimizer)
        twin.param_groups = [optimizer.param_groups[0] | {"params": [weight], "lr": 1.0}]
        twin.state = defaultdict(dict)
        for size in 1.0, -0.3, 0.01:
            weight.grad = size * torch.logspace(-3, 1, 8)
            step(twin)  # type: ignore[operator]
    return torch.allclose(weights[0], weights[1], rtol=1e-3, atol=1e-5)


def use_fused_step(optimizer: Optimizer) -> None:
    on_cpu = all(weight.is_cpu for group in optimizer.param_groups for weight in group["params"])
    untouched = type(optimizer) in _FUSED and "step" not in vars(optimizer)
    if (
        on_cpu
        and untouched
        and not has_step_hooks(optimizer)
        and _agrees_with_its_source(optimizer)
    ):
        vars(optimizer)["step"] = types.MethodType(_step, optimizer)
