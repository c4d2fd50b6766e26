"""Discrete CQL (Kumar et al. 2020, arXiv 2006.04779, eq. 4), for learning from fixed data."""

from typing import Any

from torch import Tensor

from dqn_pl.algorithm.objectives.q_learning import Losses, QLearning, legal
from dqn_pl.networks import QNetwork
from dqn_pl.networks.losses import select
from dqn_pl.replay import Batch


class Conservative:
    """Adds `weight` (log Σ exp Q(s, .) - Q(s, a)), which lowers the values of untried actions."""

    def __init__(self, objective: QLearning, weight: float) -> None:
        self.objective, self.weight = objective, weight

    def __call__(self, online: QNetwork, target: QNetwork, batch: Batch) -> Losses:
        def loss(outputs: Any, *rest: Any) -> tuple[Tensor, Tensor]:
            losses, errors = (self.objective.loss or online.head.loss)(outputs, *rest)
            q = online.head.q_values(outputs)
            gap = legal(q, batch.action_masks).logsumexp(1) - select(q, batch.actions)
            return losses + self.weight * gap, errors

        return self.objective(online, target, batch, loss)
