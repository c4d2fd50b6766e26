"""RMSProp as in DeepMind's DQN code. torch's own adds `eps` outside the root, so it differs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_pl.kernels.jit import inlined, kernel, switched_off
from dqn_pl.kernels.threads import claimed, share

_HALF = np.float32(0.5)  # a Python float would turn Numba's arithmetic into float64
_WEIGHTS_IN_A_TASK = 2**16


def rule(weight: Any, grad: Any, mean: Any, square: Any, settings: Any) -> tuple[Any, Any, Any]:
    """The new weight, mean and mean square. Numba gives it numbers, and torch whole tensors."""
    lr, mean_rate, square_rate, eps, weight_decay = settings
    mean = mean + mean_rate * (grad - mean)
    square = square + square_rate * (grad * grad - square)
    variance = square - mean * mean
    variance = _HALF * (variance + abs(variance))  # rounding can leave it just below zero
    return weight - lr * (grad / (variance + eps) ** _HALF + weight_decay * weight), mean, square


_compiled_rule = inlined(rule)


@kernel
def _step(counter: Any, thread: int, arrays: tuple[np.ndarray, ...], settings: Any) -> None:
    """One pass over memory, where torch would make one for each operation."""
    for first in claimed(counter, len(arrays[0]), _WEIGHTS_IN_A_TASK):
        part = slice(first, first + _WEIGHTS_IN_A_TASK)
        w, g, m, v = arrays[0][part], arrays[1][part], arrays[2][part], arrays[3][part]
        for i in range(len(w)):
            w[i], m[i], v[i] = _compiled_rule(w[i], g[i], m[i], v[i], settings)


class RMSProp(torch.optim.Optimizer):
    """Unless it is centred, the mean stays zero. Its weight decay is decoupled, as AdamW's is."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        decay: float,
        eps: float,
        centered: bool,
        initial_square: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        settings = {"lr": lr, "decay": decay, "eps": eps, "centered": centered}
        settings |= {"initial_square": initial_square, "weight_decay": weight_decay}
        super().__init__(params, settings)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            rate = 1 - group["decay"]
            mean_rate = rate if group["centered"] else 0.0
            weight_decay = group.get("weight_decay", 0.0)  # stored runs may have none
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, (group["lr"], mean_rate, rate, group["eps"], weight_decay))
        return loss

    def _update(self, weight: Any, settings: tuple[Any, ...]) -> None:
        state, values = self.state[weight], weight.detach()
        if not state:
            state["mean"] = torch.zeros_like(values)
            state["square"] = torch.full_like(values, self.defaults["initial_square"])
        tensors = values, weight.grad.detach(), state["mean"], state["square"]
        is_plain = values.is_cpu and values.dtype == torch.float32
        if is_plain and all(map(Tensor.is_contiguous, tensors)) and not switched_off():
            arrays = tuple(tensor.numpy().ravel() for tensor in tensors)
            tasks = len(arrays[0]) // _WEIGHTS_IN_A_TASK
            share(_step, tasks, arrays, tuple(map(np.float32, settings)))
            torch.autograd.graph.increment_version(weight)  # as a step in torch would
        else:
            olds = values, state["mean"], state["square"]
            for old, new in zip(olds, rule(*tensors, settings), strict=True):
                old.copy_(new)
