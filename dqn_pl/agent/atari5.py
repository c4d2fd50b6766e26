"""Atari-5 (Aitchison et al. 2023): five games that estimate the median over all 57."""

from typing import NamedTuple

import numpy as np

from dqn_pl.agent.estimates import Games


class Game(NamedTuple):
    weight: float
    random: float  # with the human, from Wang et al. 2016
    human: float
    dqn: float


# In the alphabet's order.
GAMES = {
    "battle_zone": Game(0.3820, 2360, 37_187.5, 26_300),
    "double_dunk": Game(0.0679, -18.55, -16.4, -18.1),
    "name_this_game": Game(0.3108, 2292.35, 8049, 7257),
    "phoenix": Game(0.1241, 761.4, 7242.6, 8485),
    "qbert": Game(0.0805, 163.88, 13_455, 10_596),
}
PLAYERS = {"Nature DQN": "dqn", "Human": "human", "Random": "random"}  # their fields
SOURCE = (
    "Atari-5 (Aitchison et al. 2023) estimates the median human-normalised score over 57 games, in"
    " percent, to about a tenth of its value. The DQN is that of Mnih et al. 2015, after 50,000,000"
    " steps. That paper has no Phoenix, so its figure is from DeepMind's later run of DQN, as"
    " Hessel et al. 2018 give it."
)


def published(field: str) -> list[np.ndarray]:
    """One of the `PLAYERS`' scores, as one seed on each game."""
    return [np.array([getattr(game, field)]) for game in GAMES.values()]


def score(games: Games) -> np.ndarray:
    """From the seeds' scores on each of `GAMES`, in that order."""
    logarithm = 0
    for game, seeds in zip(GAMES.values(), games, strict=True):
        percent = 100 * (seeds.mean(-1) - game.random) / (game.human - game.random)
        logarithm += game.weight * np.log10(1 + np.maximum(percent, 0))
    return np.asarray(10**logarithm - 1)
