"""Munchausen DQN (Vieillard et al. 2020, arXiv 2007.14430, eq. 2)."""

from typing import Any

import torch
from torch import Tensor

from dqn_pl.algorithm.objectives.q_learning import Bootstrap, Loss, QLearning, legal
from dqn_pl.networks import QNetwork
from dqn_pl.networks.losses import select
from dqn_pl.replay import Batch


class Munchausen(QLearning):
    """y = r + α clip(τ ln π(a|s)) + γ Σ π(a'|s') (Q'(s', a') - τ ln π(a'|s')).

    π is the softmax of the target network's Q' / τ. With `from_online`, the π(a|s) of the added
    term is the online network's instead, which saves a pass of the target network.
    """

    def __init__(
        self, loss: Loss | None, temperature: float, scale: float, floor: float, from_online: bool
    ) -> None:
        super().__init__(loss)
        self.temperature, self.scale, self.floor = temperature, scale, floor
        self.from_online = from_online

    def log_policy(self, q: Tensor, masks: Tensor | None) -> Tensor:
        return (legal(q, masks) / self.temperature).log_softmax(1)

    def added_term(self, q: Tensor, batch: Batch) -> Tensor:
        log_policy = select(self.log_policy(q, batch.action_masks), batch.actions)
        return self.scale * (self.temperature * log_policy).clamp(min=self.floor)

    def bootstrap(self, online: QNetwork, target: QNetwork, batch: Batch) -> Bootstrap:
        rewards = batch.rewards
        if not self.from_online:
            rewards = rewards + self.added_term(target(batch.observations), batch)

        next_outputs = target.outputs(batch.next_observations)
        next_q = target.head.q_values(next_outputs)
        next_policy = self.log_policy(next_q, batch.next_action_masks).exp()
        entropy = -torch.xlogy(next_policy, next_policy).sum(1)

        rewards = rewards + batch.discounts * self.temperature * entropy
        expected = target.head.under_policy(next_outputs, next_policy)
        return Bootstrap(rewards, expected, next_actions=torch.zeros_like(batch.actions))

    def shape_rewards(
        self, rewards: Tensor, online: QNetwork, outputs: Any, batch: Batch
    ) -> Tensor:
        if not self.from_online:
            return rewards
        with torch.no_grad():
            return rewards + self.added_term(online.head.q_values(outputs).detach(), batch)
