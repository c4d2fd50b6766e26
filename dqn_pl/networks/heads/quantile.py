"""QR-DQN (Dabney et al. 2018, arXiv 1710.10044): a return's quantiles at fixed levels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dqn_pl.networks.heads.base import Backup, Head, HeadLoss
from dqn_pl.networks.losses import quantile_regression, select
from dqn_pl.replay.batch import Batch


class Quantiles(NamedTuple):
    values: Tensor  # [B, A, N]
    levels: Tensor  # [B, N], the paper's τ


def midpoints(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) / count


class QuantileHead(Head):
    levels: Tensor

    def __init__(self, layers: nn.Module, count: int, huber_threshold: float) -> None:
        super().__init__()
        self.layers, self.huber_threshold = layers, huber_threshold
        self.register_buffer("levels", midpoints(count), persistent=False)

    def forward(self, features: Tensor) -> Quantiles:
        return Quantiles(self.layers(features), self.levels.expand(features.shape[0], -1))

    def q_values(self, outputs: Quantiles) -> Tensor:
        return outputs.values.mean(2)

    def loss(
        self, outputs: Quantiles, next_outputs: Quantiles, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        """The loss also serves as the error that prioritised replay goes by."""
        next_returns = select(next_outputs.values, next_actions)
        targets = batch.rewards.unsqueeze(1) + batch.discounts.unsqueeze(1) * next_returns
        quantiles = select(outputs.values, batch.actions)
        losses = quantile_regression(quantiles, outputs.levels, targets, self.huber_threshold)
        q = quantiles.detach().mean(1)
        self.backup = Backup(q, targets.detach().mean(1) - q, batch.rewards)
        return HeadLoss(losses, losses)

    def under_policy(self, outputs: Quantiles, policy: Tensor) -> Quantiles:
        """Each quantile's mean over the actions, as in Munchausen IQN."""
        return outputs._replace(values=(policy.unsqueeze(2) * outputs.values).sum(1, keepdim=True))
