"""One episode, with what the agent saw and thought at each step."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import lz4.frame
import numpy as np

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.rules import choose_protocol
from dqn_pl.algorithm.actor import Actor
from dqn_pl.algorithm.policy import State
from dqn_pl.config.games import is_atari
from dqn_pl.envs import make_env
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError, StopRequestedError


class Sight(NamedTuple):
    """What an agent and a spectator see, before the agent chooses."""

    observation: np.ndarray  # the network's input
    state: State
    packed_screen: bytes
    screen_shape: tuple[int, ...]

    @classmethod
    def of(cls, actor: Actor, index: int, draws: bool) -> "Sight":
        env = actor.envs[index]
        screen = env.render() if draws else np.zeros(0, np.uint8)
        packed = lz4.frame.compress(screen.tobytes())
        return cls(env.observation, dict(actor.states[index]), packed, screen.shape)

    def screen(self) -> np.ndarray:
        pixels = lz4.frame.decompress(self.packed_screen)
        return np.frombuffer(pixels, np.uint8).reshape(self.screen_shape)


@contextmanager
def on_stage(
    agent: Agent, seed: int, epsilon: float | None, draws: bool, count: int = 1
) -> Iterator[tuple[Actor, float]]:
    """The agent in `count` environments under its run's rules, and its ε."""
    protocol = choose_protocol(agent.config, None, 1, epsilon)
    config = agent.checked_environment(protocol)
    with seeds.seeded(seed), ExitStack() as stack:
        envs = [make_env(config, seeds.derive(seed, "emulator", i), draws) for i in range(count)]
        for env in envs:
            stack.callback(env.close)
            env.teach_wrappers(agent.wrapper_states, frozen=True)
        yield Actor(envs, agent.policy, seed), protocol.epsilon


def title_of(agent: Agent) -> str:
    game = agent.config.env.id
    return game.replace("_", " ").title() if is_atari(game) else game.rpartition(":")[2]


@dataclass(frozen=True)
class RecordedGame:
    agent: Agent
    steps_per_second: float
    sights: list[Sight]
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
        return self.sights[step].screen()


def record_game(
    agent: Agent,
    seed: int,
    seconds: float,
    epsilon: float | None = None,
    interrupted: Callable[[], bool] = lambda: False,
) -> RecordedGame:
    sights: list[Sight] = []
    scores: list[float] = []
    with on_stage(agent, seed, epsilon, draws=True) as (actor, epsilon):
        (env,) = actor.envs

        def look() -> None:
            if interrupted():
                raise StopRequestedError
            sights.append(Sight.of(actor, 0, draws=True))
            scores.append(env.score)

        rate = max(1.0, env.frames_per_second / agent.config.env.frame_skip)
        moves = actor.play(epsilon, wants_episode=lambda _: not sights, before_step=look)
        values = [move.values for move in islice(moves, math.ceil(seconds * rate))]
    q_values, rewards = np.array(values), np.diff([*scores, env.score])
    if np.isnan(q_values).any() or not np.isfinite(q_values.max(1)).all():
        raise InputError("This agent's Q-values are not finite, so they cannot be drawn.")
    return RecordedGame(agent, rate, sights, q_values, np.array(env.actions), rewards)
