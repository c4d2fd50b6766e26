"""Self-predictive representations (Schwarzer et al. 2021, arXiv 2007.05929), as an auxiliary loss.

A model of the transitions predicts, from the present features and the actions alone, what the
target network's features will be at each step of a window. This one works on flat features.

    dqn-pl fit --config cartpole --model.class_path examples.spr.SPR --replay.sequence_steps 5
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import dqn_pl


def rescaled(features: Tensor) -> Tensor:
    low, high = features.aminmax(dim=-1, keepdim=True)
    return (features - low) / (high - low + 1e-5)


class SPR(dqn_pl.DQNModule):
    def __init__(self, config: Any, weight: float = 5.0) -> None:
        super().__init__(config)
        if not config.replay.sequence_steps or config.replay.burn_in_steps:
            raise ValueError("SPR needs replay.sequence_steps, and no replay.burn_in_steps.")
        self.weight, self.horizon = weight, config.replay.sequence_steps
        width = self.online.features(torch.zeros(1, *self.spec.observation_shape)).shape[1]
        inputs = width + self.spec.num_actions
        self.transition = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.predictor = nn.Linear(width, width)

    def objective(
        self, online: dqn_pl.QNetwork, target: dqn_pl.QNetwork, batch: dqn_pl.Windows
    ) -> dqn_pl.Losses:
        """Q-learning on each window's first step, and prediction along the rest."""
        td = super().objective(online, target, batch.at(0))
        later = slice(1, 1 + self.horizon)
        with torch.no_grad():
            future = batch.observations[:, later]
            goals = rescaled(target.features(future.flatten(0, 1))).unflatten(0, future.shape[:2])

        state, predictions = rescaled(online.features(batch.observations[:, 0])), []
        actions = functional.one_hot(batch.actions[:, : self.horizon], self.spec.num_actions)
        for action in actions.unbind(1):
            state = rescaled(self.transition(torch.cat([state, action], 1)))
            predictions.append(self.predictor(state))
        distances = 1 - functional.cosine_similarity(torch.stack(predictions, 1), goals, dim=2)
        in_the_same_episode = batch.starts[:, later].cumsum(1) == 0
        prediction_loss = (distances * in_the_same_episode).mean(1)

        self.log("spr/loss", prediction_loss.mean())
        return dqn_pl.Losses(td.losses + self.weight * prediction_loss, td.errors)
