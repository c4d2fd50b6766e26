"""HL-Gauss (Farebrother et al. 2024, arXiv 2403.03950): regression as classification."""

from torch import Tensor

from dqn_pl.networks.heads.base import Backup, HeadLoss
from dqn_pl.networks.heads.categorical import UNIT, CategoricalHead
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
        masses = gaussian_histogram(self._on_the_grid(targets), self.grid, _DEVIATION_IN_BINS)
        errors = td_errors(q, batch.rewards, batch.discounts, next_q)
        self.backup = Backup(q.detach(), errors.detach(), batch.rewards)
        return HeadLoss(cross_entropy(logits, masses), errors)

    def _on_the_grid(self, targets: Tensor) -> Tensor:
        """Where to centre each Gaussian, so that the histogram's mean is the target."""
        if not self.logarithmic:
            return targets
        # Spreading x raises the mean of sinh(x) by a fixed factor, which each backup would apply
        # again. One part is the Gaussian's, and the other comes of rounding to a bin.
        width = self.grid[1] - self.grid[0]
        spread = ((_DEVIATION_IN_BINS * width) ** 2 / 2).exp()
        rounding = (width / 2).sinh() / (width / 2)
        return (targets / (UNIT * spread * rounding)).asinh()
