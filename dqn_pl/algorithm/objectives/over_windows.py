"""Any objective, on windows of steps, as R2D2 learns (Kapturowski et al. 2019)."""

from typing import Any

import torch
from torch import Tensor

from dqn_pl.algorithm.objectives.q_learning import Losses, Objective
from dqn_pl.networks import QNetwork
from dqn_pl.replay import Batch, Windows

_SHARE_OF_LARGEST_ERROR = 0.9  # in a window's priority; the rest goes to the mean


def unroll(network: QNetwork, windows: Windows, burn_in: int) -> Tensor:
    """What the head sees at each step after the burn-in: [B, L - burn_in, F]."""

    def encode(steps: slice) -> Tensor:
        observations = windows.observations[:, steps]
        return torch.unflatten(
            network.encode(observations.flatten(0, 1)), 0, observations.shape[:2]
        )

    first, rest = slice(burn_in), slice(burn_in, None)
    if (memory := network.memory) is None:
        return encode(rest)
    if "memory" in windows.extras:  # as it was while acting
        state = windows.extras["memory"][:, 0]
    else:
        state = windows.weights.new_zeros(len(windows.weights), memory.state_width)
    if burn_in:
        with torch.no_grad():
            _, state = memory(encode(first), state, windows.starts[:, first])
    outputs: Tensor = memory(encode(rest), state, windows.starts[:, rest])[0]
    return outputs


class _Unrolled:
    """Stands in for a network that has seen the windows. Its observations are places in them."""

    def __init__(self, network: QNetwork, windows: Windows, burn_in: int) -> None:
        self.head, self._seen = network.head, unroll(network, windows, burn_in).flatten(0, 1)

    def outputs(self, places: Tensor) -> Any:
        return self.head(self._seen[places])

    def __call__(self, places: Tensor) -> Tensor:
        return self.head.q_values(self.outputs(places))


def as_transitions(
    online: QNetwork, target: QNetwork, windows: Windows, burn_in: int
) -> tuple[Any, Any, Batch]:
    """Both networks unrolled, and the steps that are learned from as a batch for them."""
    unrolled = ahead = _Unrolled(online, windows, burn_in)
    if target is not online:
        with torch.no_grad():
            ahead = _Unrolled(target, windows, burn_in)
    count, length = windows.actions.shape
    places = torch.arange(count * (length - burn_in), device=windows.actions.device).view(count, -1)
    by_place = windows._replace(observations=torch.nn.functional.pad(places, (burn_in, 0)))
    return unrolled, ahead, by_place.transitions(*windows.learned.nonzero(as_tuple=True))


class OverWindows:
    """A window's loss is the mean over its `steps`, and its error is near its largest."""

    capturable = False  # the number of steps that it learns from varies

    def __init__(self, objective: Objective, burn_in: int, steps: int) -> None:
        self.objective, self.burn_in, self.steps = objective, burn_in, steps

    def __call__(self, online: QNetwork, target: QNetwork, batch: Batch | Windows) -> Losses:
        if isinstance(batch, Batch):  # a user's objective has picked its own transitions
            return self.objective(online, target, batch)
        by_step = self.objective(*as_transitions(online, target, batch, self.burn_in))
        losses, errors = (
            part.new_zeros(batch.learned.shape).masked_scatter(batch.learned, part)
            for part in (by_step.losses, by_step.errors.detach().abs())
        )
        mean_errors = errors.sum(1) / batch.learned.sum(1).clamp(min=1)
        priorities = mean_errors.lerp(errors.amax(1), _SHARE_OF_LARGEST_ERROR)
        return Losses(losses.sum(1) / self.steps, priorities)
