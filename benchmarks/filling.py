"""Fills replay faster than the emulator could, by repeating recorded episodes."""

import itertools
from collections.abc import Iterator

import numpy as np

from dqn_pl import DQNData
from dqn_pl.config import Config
from dqn_pl.envs import Step, make_env
from dqn_pl.replay import Experience

Recording = tuple[np.ndarray, list[tuple[int, Step]]]  # the first frame, and each move


def random_episodes(config: Config, steps: int) -> Iterator[Recording]:
    """Whole episodes, until they hold at least this many steps."""
    env, rng = make_env(config.env, seed=0), np.random.default_rng(0)
    while steps > 0:
        first, moves = env.reset(), []
        while not moves or not moves[-1][1].ends_game:
            action = int(rng.integers(env.spec.num_actions))
            moves.append((action, env.step(action)))
        steps -= len(moves)
        yield first, moves


def fill(replay: Experience, episodes: list[Recording], transitions: int) -> None:
    """Every repeat is compressed and stored anew."""
    for first, moves in itertools.cycle(episodes):
        if transitions <= 0:
            return
        replay.begin_episode(0, first)
        for action, step in moves:
            replay.add(0, action, step)
        transitions -= len(moves)


def fill_run(data: DQNData, episodes: list[Recording], transitions: int) -> None:
    fill(data.experience, episodes, transitions)
    for index, env in enumerate(data.envs):
        data.experience.begin_episode(index, env.reset())
