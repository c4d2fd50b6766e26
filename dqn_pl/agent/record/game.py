"""One episode, with what the agent saw and thought at each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import lz4.frame
import numpy as np

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.rules import choose_protocol
from dqn_pl.agent.turns import Turn, playing
from dqn_pl.config.games import is_atari
from dqn_pl.support.errors import InputError, StopRequestedError


def title_of(agent: Agent) -> str:
    game = agent.config.env.id
    return game.replace("_", " ").title() if is_atari(game) else game.rpartition(":")[2]


@dataclass(frozen=True)
class RecordedGame:
    agent: Agent
    steps_per_second: float
    screen_shape: tuple[int, ...]
    packed_screens: list[bytes]
    turns: list[Turn]
    q_values: np.ndarray  # [T, A], on the screen shown at t; minus infinity if illegal
    actions: np.ndarray  # [T]
    rewards: np.ndarray  # [T], unclipped, for the action at t

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self.q_values.max(1))

    @property
    def title(self) -> str:
        return title_of(self.agent)

    def screen(self, step: int) -> np.ndarray:
        pixels = lz4.frame.decompress(self.packed_screens[step])
        return np.frombuffer(pixels, np.uint8).reshape(self.screen_shape)


def record_game(
    agent: Agent,
    seed: int,
    seconds: float,
    epsilon: float | None = None,
    interrupted: Callable[[], bool] = bool,
) -> RecordedGame:
    protocol = choose_protocol(agent.config, None, 1, epsilon)
    screens, turns, scores = [], [], []
    with playing(agent, protocol, seed, render=True) as (env, episode):
        rate = max(1.0, env.frames_per_second / agent.config.env.frame_skip)
        for turn in islice(episode(), math.ceil(seconds * rate)):
            if interrupted():
                raise StopRequestedError
            screens.append(lz4.frame.compress((screen := env.render()).tobytes()))
            turns.append(turn)
            scores.append(env.score)
        if len(env.actions) < len(turns):
            env.step(turns[-1].action)
        rewards = np.diff([*scores, env.score])
    q_values = np.array([turn.values for turn in turns])
    if np.isnan(q_values).any() or not np.isfinite(q_values.max(1)).all():
        raise InputError("This agent's Q-values are not finite, so they cannot be drawn.")
    return RecordedGame(
        agent, rate, screen.shape, screens, turns, q_values, np.array(env.actions), rewards
    )
