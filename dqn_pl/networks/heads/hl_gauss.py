"""HL-Gauss (Farebrother et al. 2024, arXiv 2403.03950): regression as classification."""

from torch import Tensor

from dqn_pl.networks.heads.base import HeadLoss
from dqn_pl.networks.heads.categorical import CategoricalHead
from dqn_pl.networks.losses import cross_entropy, gaussian_histogram, select, td_errors
from dqn_pl.replay.batch import Batch

_DEVIATION_IN_BINS = 0.75


class HLGaussHead(CategoricalHead):
    """Its outputs are logits, [B, A, atoms], and each atom is the centre of a bin.

    They learn a Gaussian around DQN's own scalar target, not a distribution of returns.
    """

    def loss(
        self, outputs: Tensor, next_outputs: Tensor, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        logits = select(outputs, batch.actions)
        q, next_q = self.q_values(logits), self.q_values(select(next_outputs, next_actions))
        targets = batch.rewards + batch.discounts * next_q
        masses = gaussian_histogram(targets, self.support, _DEVIATION_IN_BINS)
        errors = td_errors(q, batch.rewards, batch.discounts, next_q)
        return HeadLoss(cross_entropy(logits, masses), errors)
