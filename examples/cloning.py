"""Behaviour cloning, the control for offline learning: it only imitates the recorded actions."""

from torch.nn import functional

import dqn_pl


class Cloning(dqn_pl.DQNModule):
    def objective(
        self, online: dqn_pl.QNetwork, target: dqn_pl.QNetwork, batch: dqn_pl.Batch
    ) -> dqn_pl.Losses:
        losses = functional.cross_entropy(
            online(batch.observations), batch.actions, reduction="none"
        )
        return dqn_pl.Losses(losses, losses)
