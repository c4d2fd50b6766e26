"""Fills replay faster than the emulator could, by repeating recorded games."""

import itertools
from collections.abc import Iterator

import numpy as np

from dqn_pl.config import Config
from dqn_pl.envs import Step, make_env
from dqn_pl.replay import Replay

Game = tuple[np.ndarray, list[tuple[int, Step]]]


def random_games(config: Config, steps: int) -> Iterator[Game]:
    """Whole games, until they hold at least this many steps."""
    env, rng = make_env(config.env, seed=0), np.random.default_rng(0)
    while steps > 0:
        first, moves = env.reset(), []
        while not moves or not moves[-1][1].ends_game:
            action = int(rng.integers(env.spec.num_actions))
            moves.append((action, env.step(action)))
        steps -= len(moves)
        yield first, moves


def fill(replay: Replay, games: list[Game], transitions: int) -> None:
    """Every repeat is compressed and stored anew. The actor's own games must then begin again."""
    for first, moves in itertools.cycle(games):
        if transitions <= 0:
            return
        replay.begin_game(0, first)
        for action, step in moves:
            replay.add(0, action, step)
        transitions -= len(moves)


def fill_run(data: object, games: list[Game], transitions: int) -> None:
    replay, actor = data._replay, data._actor
    fill(replay, games, transitions)
    for index, env in enumerate(actor.envs):
        replay.begin_game(index, env.reset())
