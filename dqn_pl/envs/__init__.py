"""Environments: Atari on ale-py, and anything else on Gymnasium."""

from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import carried_state, making
from dqn_pl.envs.atari import AtariEnv
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.envs.masks import random_action
from dqn_pl.envs.remote import is_emulator_patched, start_process
from dqn_pl.envs.spec import Spec
from dqn_pl.envs.wrapped_atari import WrappedAtariEnv

__all__ = ["Env", "Step"]


def make_env(config: EnvConfig, seed: int, render: bool = False) -> Env:
    if is_atari(config.id):
        return (WrappedAtariEnv if config.wrappers else AtariEnv)(config, seed)
    return GymnasiumEnv(config, seed, making.make_gymnasium(config, render))


def can_share(config: EnvConfig) -> bool:
    """Whether other processes can step its environments."""
    return is_atari(config.id) and not config.wrappers and not is_emulator_patched()


def make_envs(config: EnvConfig, seeds: list[int], emulator_processes: int) -> list[Env]:
    """Atari emulators are shared evenly between that many processes and this one.

    This one's come first, so that it steps them while the others step theirs.
    """
    if not (emulator_processes and can_share(config)):
        return [make_env(config, seed) for seed in seeds]
    count, spec = emulator_processes + 1, spec_of(config)
    bounds = [len(seeds) * share // count for share in range(count + 1)]
    own, *others = (seeds[start:end] for start, end in pairwise(bounds))
    remote = [env for share in others if share for env in start_process(config, share, spec)]
    return [*(make_env(config, seed) for seed in own), *remote]


def spec_of(config: EnvConfig) -> Spec:
    with closing(make_env(config, seed=0)) as env:
        return env.spec


def time_limit(config: EnvConfig) -> int:
    """The frames after which the environment itself ends an episode, or 0."""
    with closing(GymnasiumEnv(config, 0, making.make_gymnasium(config, render=False))) as env:
        limits = [layer for layer in making.layers(env.gymnasium) if isinstance(layer, TimeLimit)]
    return min((layer._max_episode_steps for layer in limits), default=0)


def check_wrapper_states(config: EnvConfig, states: dict[str, Any]) -> None:
    """Refuses a state that would find no wrapper."""
    with closing(make_env(config, seed=0)) as env:
        env.teach_wrappers(states)


def lasting_wrapper_states(config: EnvConfig) -> dict[str, Any]:
    """A sample of what wrappers learn across episodes: it differs between two equal starts."""
    starts = []
    with closing(make_env(config, seed=0)) as env:
        for _ in range(2):
            env.rng = rng = np.random.default_rng(0)
            env.reset()
            starts.append(env.wrapper_states())
            env.step(random_action(rng, env.spec.num_actions, env.action_mask))
    return carried_state.changed(starts[1], carried_state.digests(starts[0]))


def check_draws(config: EnvConfig) -> None:
    """Raises InputError now, if recording a video would later."""
    with closing(make_env(config, seed=0, render=True)) as env:
        env.reset()
        env.render()
