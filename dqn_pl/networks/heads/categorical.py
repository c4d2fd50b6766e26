"""C51 (Bellemare et al. 2017): a distribution of returns over fixed atoms."""

import torch
from torch import Tensor

from dqn_pl.networks.fully_connected import LayerPlan
from dqn_pl.networks.heads.base import Head, HeadLoss
from dqn_pl.networks.losses import cross_entropy, project, select
from dqn_pl.replay.batch import Batch


class CategoricalHead(Head):
    """Its outputs are logits, [B, A, atoms]."""

    support: Tensor

    def __init__(self, plan: LayerPlan, atoms: int, lowest: float, highest: float) -> None:
        super().__init__()
        self.layers = plan.build(atoms)
        self.register_buffer("support", torch.linspace(lowest, highest, atoms), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def loss(
        self, outputs: Tensor, next_outputs: Tensor, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        """The error is the KL divergence, which Hessel et al. 2018 prioritise by."""
        returns = batch.rewards.unsqueeze(1) + batch.discounts.unsqueeze(1) * self.support
        masses = project(returns, select(next_outputs, next_actions).softmax(1), self.support)
        losses = cross_entropy(select(outputs, batch.actions), masses)
        return HeadLoss(losses, losses + torch.xlogy(masses, masses).sum(1))

    def under_policy(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return (policy.unsqueeze(2) * outputs.softmax(2)).sum(1, keepdim=True).log()
