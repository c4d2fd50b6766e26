"""The Gymnasium environment in which an agent plays as it does when it is scored."""

from typing import Any

import gymnasium
import numpy as np

from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import make_env, masks
from dqn_pl.envs.adapters import AtariAsGymnasium, GymEnv
from dqn_pl.envs.base import Env
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.support.errors import InputError

STARTS = "episode_start"  # in `info`, so that an agent needs no `reset`
Info = dict[str, Any]


class _AsScored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The user's own environment, with the frame skip and the cap, and the rewards of the score."""

    def __init__(self, own: GymnasiumEnv) -> None:
        super().__init__(own.gymnasium)
        self._own = own
        self._indices = {name: index for index, name in enumerate(own.spec.action_meanings)}

    def _shown(self) -> tuple[Any, Info]:
        (observation, info), mask = self._own.last_given, self._own.action_mask
        if mask is None:
            return observation, info
        return observation, info | {
            "action_mask": masks.as_given(mask, self._own.spec).astype(np.int8)
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        self._own.reset_as(seed, options)
        return self._shown()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if (index := self._indices.get(str(np.asarray(action).tolist()))) is None:
            raise InputError(f"{action!r} is not in {self.action_space}.")
        before, step = self._own.score, self._own.step(index)
        observation, info = self._shown()
        return observation, self._own.score - before, step.game_over, step.truncated, info


class _MarksStarts(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        observation, info = super().reset(seed=seed, options=options)
        return observation, info | {STARTS: True}


def for_an_agent(config: EnvConfig, wrapper_states: dict[str, Any]) -> GymEnv:
    def make(seed: int) -> Env:
        (env := make_env(config, seed)).freeze_wrappers(wrapper_states)
        return env

    any_seed = int(np.random.default_rng().integers(2**31))
    if is_atari(config.id):
        return _MarksStarts(AtariAsGymnasium(make, True, any_seed))
    env: Any = make(any_seed)
    return _MarksStarts(_AsScored(env))
