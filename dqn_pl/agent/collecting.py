"""Records play as a dataset, under the rules that the agent trained with."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.policy import Player, epsilon_greedy
from dqn_pl.config import Config
from dqn_pl.datasets.writing import write_dataset
from dqn_pl.envs import Env, make_env, masks
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError


def _spaces(env: Env) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    if isinstance(env, GymnasiumEnv):
        return env.gymnasium.observation_space, env.gymnasium.action_space
    return spaces.Box(0, 255, env.spec.frame_shape, np.uint8), spaces.Discrete(env.spec.num_actions)


def _episode(env: Env, choose: Callable[[], int], most_steps: int) -> dict[str, Any]:
    """An observation is the environment's own or, on Atari, one frame."""

    def shown(frame: np.ndarray) -> Any:
        return copy.deepcopy(env.last_given[0]) if isinstance(env, GymnasiumEnv) else frame

    observations, legal, steps = [shown(env.reset())], [env.action_mask], []  # type: ignore[var-annotated]
    while len(steps) < most_steps and not (steps and steps[-1].ends_game):
        steps.append(step := env.step(choose()))
        observations.append(shown(step.frame))
        legal.append(step.action_mask)
    infos = {"life_lost": np.array([False, *(step.life_lost for step in steps)])}
    if any(mask is not None for mask in legal):
        rows = (np.ones(env.spec.num_actions, bool) if mask is None else mask for mask in legal)
        infos["action_mask"] = np.array([masks.as_given(row, env.spec) for row in rows], np.int8)
    space, is_last = _spaces(env)[0], np.arange(len(steps)) == len(steps) - 1
    room: Any = create_empty_array(space, len(observations))
    return {
        "observations": concatenate(space, observations, room),
        "actions": np.array([*map(env.spec.env_action, env.actions)]),
        "rewards": np.array([step.reward for step in steps]),
        "terminations": is_last & steps[-1].game_over,
        "truncations": is_last & (not steps[-1].game_over),
        "infos": infos,
    }


def collect(
    agent: Agent | None,
    config: Config,
    dataset_id: str,
    steps: int,
    epsilon: float,
    seed: int,
    after_step: Callable[[], None],
) -> tuple[Path, list[float]]:
    """None plays at random. Returns the dataset's folder, and the scores of its whole episodes."""
    rng, scores = seeds.generator(seed, "exploration"), list[float]()
    player = agent and Player(agent.policy, 1)

    def choose() -> int:
        after_step()
        q = player.decide(np.array([env.observation])).values if player else np.zeros(0)
        return epsilon_greedy(q.view, env.spec.num_actions, [env.action_mask], epsilon, rng)[0]

    def episodes(left: int) -> Iterator[dict[str, Any]]:
        while left:
            if player:
                player.begin_episode(0)
            episode = _episode(env, choose, left)
            if (left := left - len(env.actions)) or episode["terminations"][-1]:
                scores.append(env.score)
            yield episode

    with seeds.seeded(seed), closing(make_env(config.env, seeds.derive(seed, "emulator"))) as env:
        if agent and not agent.spec.fits(env.spec):
            raise InputError(
                f"The spaces of {config.env.id} have changed since this agent learned."
            )
        env.freeze_wrappers(agent.wrapper_states if agent else {})
        who = f"DQN after {agent.agent_steps:,} steps, at ε {epsilon:g}" if agent else "random"
        return write_dataset(dataset_id, config.env, *_spaces(env), who, episodes(steps)), scores
