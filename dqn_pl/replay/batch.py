"""What the learner learns from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Transitions whose target is `rewards + discounts * value(next_observations)`.

    The discount is zero after a terminal and gamma^n otherwise, so game over, a lost life, a time
    limit and n-step returns are all one formula.
    """

    observations: Tensor  # [B, ...], uint8 for screens
    actions: Tensor  # [B]
    rewards: Tensor  # [B]
    discounts: Tensor  # [B]
    next_observations: Tensor  # [B, ...]
    weights: Tensor  # [B] importance weights; ones unless replay is prioritised
    action_masks: Tensor | None = None  # [B, A], true where an action is legal; None if all are
    next_action_masks: Tensor | None = None
    indices: Tensor | None = None  # [B]; how many transitions were stored before each
    extras: Mapping[str, Tensor] = {}  # each [B, ...], as the policy gave them

    def to(self, device: torch.device) -> "Batch":
        return self if device.type == "cpu" else Batch._make(send(part, device) for part in self)


class Windows(NamedTuple):
    """B windows, each of L observations that followed one another in one environment.

    L is burn_in_steps + sequence_steps + n_step, so each step that is learned from finds the
    observation that it bootstraps from. A window may run on into the next episode. An episode's
    last observation then has a place too, at which no action was taken.
    """

    observations: Tensor  # [B, L, ...]
    actions: Tensor  # [B, L]
    rewards: Tensor  # [B, L]; n-step sums, as in a Batch
    discounts: Tensor  # [B, L]
    next_places: Tensor  # [B, L]; where in the window each step's next observation is
    starts: Tensor  # bool [B, L]; the first observation of an episode
    learned: Tensor  # bool [B, L]; the steps after the burn-in, sequence_steps at most
    weights: Tensor  # [B]
    action_masks: Tensor | None  # [B, L, A]
    indices: Tensor  # [B, L]
    extras: Mapping[str, Tensor]  # each [B, L, ...]

    def at(self, place: int) -> Batch:
        """The transition at this place of every window."""
        rows = torch.arange(len(self.weights), device=self.weights.device)
        return self.transitions(rows, torch.full_like(rows, place))

    def transitions(self, rows: Tensor, places: Tensor) -> Batch:
        now, then = (rows, places), (rows, self.next_places[rows, places])
        masks = self.action_masks
        return Batch(
            observations=self.observations[now],
            actions=self.actions[now],
            rewards=self.rewards[now],
            discounts=self.discounts[now],
            next_observations=self.observations[then],
            weights=self.weights[rows],
            action_masks=None if masks is None else masks[now],
            next_action_masks=None if masks is None else masks[then],
            indices=self.indices[now],
            extras={name: part[now] for name, part in self.extras.items()},
        )

    def to(self, device: torch.device) -> "Windows":
        return self if device.type == "cpu" else Windows._make(send(part, device) for part in self)


def send(part: Any, device: torch.device) -> Any:
    """A tensor goes to CUDA through pinned memory, without waiting. That is unsafe on mps."""
    if isinstance(part, Mapping):
        return {name: send(tensor, device) for name, tensor in part.items()}
    if part is not None and device.type == "cuda" and part.is_cpu:
        return part.pin_memory().to(device, non_blocking=True)
    return part if part is None else part.to(device)
