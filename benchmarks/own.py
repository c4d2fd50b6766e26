"""A network and a module as users write them."""

from typing import Any

from torch import nn

import dqn_pl


class Torso(nn.Sequential):
    """Nature's, with other widths."""

    def __init__(self, observation_shape: tuple[int, ...]) -> None:
        super().__init__(
            *(nn.Conv2d(observation_shape[0], 24, 8, stride=4), nn.ReLU()),
            *(nn.Conv2d(24, 48, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(48, 80, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(80 * 7 * 7, 384), nn.ReLU()),
        )


class Auxiliary(dqn_pl.DQNModule):
    """Predicts the reward from the features, which takes a second pass forward and back."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.reward = nn.Linear(512, 1)

    def objective(self, online: Any, target: Any, batch: dqn_pl.Batch) -> dqn_pl.Losses:
        td = super().objective(online, target, batch)
        predicted = self.reward(online.features(batch.observations)).squeeze(1)
        return dqn_pl.Losses(td.losses + (predicted - batch.rewards).square(), td.errors)
