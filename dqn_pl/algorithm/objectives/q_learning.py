"""DQN's objective: move Q(s, a) towards r + γ max Q'(s', a'), where Q' is the target network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dqn_pl.networks import QNetwork
from dqn_pl.replay import Batch


class Losses(NamedTuple):
    """What an objective returns. Each field has one value for each transition."""

    losses: Tensor
    errors: Tensor  # prioritised replay goes by their size


class Bootstrap(NamedTuple):
    """The parts of a target: `rewards + discounts * next_outputs[next_actions]`."""

    rewards: Tensor
    next_outputs: Any
    next_actions: Tensor


Objective = Callable[[QNetwork, QNetwork, Any], Losses]  # from a Batch, or from Windows
# As `Head.loss`: (outputs, next outputs, next actions, batch) -> (losses, errors)
Loss = Callable[[Any, Any, Tensor, Batch], tuple[Tensor, Tensor]]


def legal(q: Tensor, masks: Tensor | None) -> Tensor:
    """Q-values in which no illegal action can be the best."""
    return q if masks is None else q.masked_fill(~masks, -torch.inf)


class QLearning:
    capturable = True  # as a CUDA graph: it draws nothing on the host, and reads no values

    def __init__(self, loss: Loss | None = None) -> None:
        self.loss = loss  # in place of the head's own

    def __call__(
        self, online: QNetwork, target: QNetwork, batch: Batch, loss: Loss | None = None
    ) -> Losses:
        with torch.no_grad():
            rewards, next_outputs, next_actions = self.bootstrap(online, target, batch)
        outputs = online.outputs(batch.observations)
        rewards = self.shape_rewards(rewards, online, outputs, batch)
        loss = loss or self.loss or online.head.loss
        return Losses(*loss(outputs, next_outputs, next_actions, batch._replace(rewards=rewards)))

    def bootstrap(self, online: QNetwork, target: QNetwork, batch: Batch) -> Bootstrap:
        next_outputs = target.outputs(batch.next_observations)
        next_q = legal(target.head.q_values(next_outputs), batch.next_action_masks)
        return Bootstrap(batch.rewards, next_outputs, next_q.argmax(1))

    def shape_rewards(
        self, rewards: Tensor, online: QNetwork, outputs: Any, batch: Batch
    ) -> Tensor:
        """For a rule whose target also depends on the online network's outputs."""
        return rewards
