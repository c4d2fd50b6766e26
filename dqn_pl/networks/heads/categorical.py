"""C51 (Bellemare et al. 2017): a distribution of returns over fixed atoms."""

import torch
from torch import Tensor

from dqn_pl.networks.fully_connected import LayerPlan
from dqn_pl.networks.heads.base import Backup, Head, HeadLoss
from dqn_pl.networks.losses import cross_entropy, project, select, td_errors
from dqn_pl.replay.batch import Batch

# Logarithmic atoms are `UNIT * sinh(x)`, for evenly spaced x. They reach about ±10 million.
UNIT = 0.1
_LARGEST_X = 19.3


class CategoricalHead(Head):
    """Its outputs are logits, [B, A, atoms].

    Without a range, the atoms lie ever further apart, and so fit returns of any scale, as the bins
    of DreamerV3 do (Hafner et al. 2023).
    """

    support: Tensor  # the atoms
    grid: Tensor  # evenly spaced: the atoms themselves, or the x of logarithmic ones
    first_logits: Tensor

    def __init__(
        self, plan: LayerPlan, atoms: int, lowest: float | None, highest: float | None
    ) -> None:
        super().__init__()
        self.layers = plan.build(atoms)
        self.logarithmic = lowest is None or highest is None
        if lowest is None or highest is None:
            grid = torch.linspace(-_LARGEST_X, _LARGEST_X, atoms)
            support = UNIT * grid.sinh()
            # With equal chances, the slightest noise in the outer atoms would swamp the mean. So
            # an atom's first chance falls with the square of its size.
            self.register_buffer("first_logits", -2 * grid.abs(), persistent=False)
        else:
            grid = support = torch.linspace(lowest, highest, atoms)
        self.register_buffer("grid", grid, persistent=False)
        self.register_buffer("support", support, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits + self.first_logits if self.logarithmic else logits

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def loss(
        self, outputs: Tensor, next_outputs: Tensor, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        """The error is the KL divergence, which Hessel et al. 2018 prioritise by."""
        logits = select(outputs, batch.actions)
        next_masses = select(next_outputs, next_actions).softmax(1)
        returns = batch.rewards.unsqueeze(1) + batch.discounts.unsqueeze(1) * self.support
        masses = project(returns, next_masses, self.support)
        losses = cross_entropy(logits, masses)

        q, next_q = self.q_values(logits.detach()), (next_masses * self.support).sum(1)
        self.backup = Backup(q, td_errors(q, batch.rewards, batch.discounts, next_q), batch.rewards)
        return HeadLoss(losses, losses + torch.xlogy(masses, masses).sum(1))

    def under_policy(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return (policy.unsqueeze(2) * outputs.softmax(2)).sum(1, keepdim=True).log()
