"""RMSProp as in DeepMind's DQN code. torch's own adds `eps` outside the root, so it differs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_pl.kernels.jit import inlined, kernel, switched_off
from dqn_pl.kernels.threads import claimed, share
from dqn_pl.kernels.vectors import array_at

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
def _step(counter: Any, thread: int, table: np.ndarray, settings: Any) -> None:
    """One pass over memory. A task is a row of `table`: four arrays' addresses, and their size."""
    for task in claimed(counter, thread, len(table), 1):
        row, size = table[task], table[task, 4]
        w, g = array_at(row[0], size, np.float32), array_at(row[1], size, np.float32)
        m, v = array_at(row[2], size, np.float32), array_at(row[3], size, np.float32)
        for i in range(size):
            w[i], m[i], v[i] = _compiled_rule(w[i], g[i], m[i], v[i], settings)


def _tasks(tensors: tuple[Tensor, ...]) -> Iterator[list[int]]:
    addresses, size = [tensor.data_ptr() for tensor in tensors], tensors[0].numel()
    for first in range(0, size, _WEIGHTS_IN_A_TASK):
        starts = [address + first * torch.float32.itemsize for address in addresses]
        yield [*starts, min(size - first, _WEIGHTS_IN_A_TASK)]


def _is_plain(tensors: tuple[Tensor, ...]) -> bool:
    size = tensors[0].numel()
    return all(
        t.is_cpu and t.dtype == torch.float32 and t.is_contiguous() and t.numel() == size
        for t in tensors
    )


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
            settings = group["lr"], mean_rate, rate, group["eps"], group["weight_decay"]
            self._update([w for w in group["params"] if w.grad is not None], settings)
        return loss

    @torch.no_grad()
    def _update(self, weights: list[Any], settings: tuple[Any, ...]) -> None:
        table: list[list[int]] = []
        on_kernels = not switched_off()
        for weight in weights:
            if not (state := self.state[weight]):
                state["mean"] = torch.zeros_like(weight)
                state["square"] = torch.full_like(weight, self.defaults["initial_square"])
            tensors = weight, weight.grad, state["mean"], state["square"]
            if on_kernels and _is_plain(tensors):
                table += _tasks(tensors)
            else:
                olds = weight, state["mean"], state["square"]
                for old, new in zip(olds, rule(*tensors, settings), strict=True):
                    old.copy_(new)
        if table:
            tasks = sum(row[4] for row in table) // _WEIGHTS_IN_A_TASK
            share(_step, tasks, np.array(table), tuple(map(np.float32, settings)))
            torch.autograd.graph.increment_version(weights)  # as a step in torch would
