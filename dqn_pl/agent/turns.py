"""An agent's play, a step at a time, for whatever looks at it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.protocols import Protocol
from dqn_pl.algorithm.policy import Player, epsilon_greedy
from dqn_pl.envs import Env, make_env, masks
from dqn_pl.support import seeds


class Turn(NamedTuple):
    """The agent has chosen, and the environment has not yet moved."""

    observation: np.ndarray  # the network's input
    state: dict[str, np.ndarray]  # the policy's, before it saw that
    values: np.ndarray  # [A]; minus infinity where an action is illegal
    action: int


@contextmanager
def playing(
    agent: Agent, protocol: Protocol, seed: int, render: bool = False
) -> Iterator[tuple[Env, Callable[[], Iterator[Turn]]]]:
    """The environment, and a function that plays its next episode."""
    config, rng = agent.checked_environment(protocol), seeds.generator(seed, "exploration")

    def episode() -> Iterator[Turn]:
        player, is_over = Player(agent.policy, 1), False
        env.reset()
        while not is_over:
            observation, state, legal = env.observation, dict(player.states[0]), env.action_mask
            q = player.decide(np.array([observation])).values
            (action,) = epsilon_greedy(q.view, q.shape[1], [legal], protocol.epsilon, rng)
            yield Turn(observation, state, masks.legal_only(q[0], legal), action)
            is_over = env.step(action).ends_game

    with (
        seeds.seeded(seed),
        closing(make_env(config, seeds.derive(seed, "emulator"), render)) as env,
    ):
        env.freeze_wrappers(agent.wrapper_states)
        yield env, episode
