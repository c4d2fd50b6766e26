"""The Gymnasium environment in which an agent plays as it does when it is scored."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import make_env, making, masks
from dqn_pl.envs.base import Env
from dqn_pl.envs.wrapped_atari import AtariAsGymnasium
from dqn_pl.envs.wrappers import WrapperStates
from dqn_pl.support.errors import InputError

STARTS = "episode_start"  # in `info`, for an agent in another process
Info = dict[str, Any]
# Hears of each new state: the environment, and whether an episode starts there.
Listener = Callable[[Env, bool], None]


class AgentEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The user's environment, with the frame skip and the cap, and the rewards of the score.

    On Atari an observation is the whole stack of frames.
    """

    def __init__(self, config: EnvConfig, states: WrapperStates, listener: Listener) -> None:
        self._config, self._states, self._listener = config, states, listener
        self._on_atari = is_atari(config.id)
        self._own = self._make(int(np.random.default_rng().integers(2**31)))
        inner = AtariAsGymnasium(self._own, True) if self._on_atari else self._own.gymnasium
        super().__init__(inner)
        self._indices = making.action_indices(self._own.spec)

    def _make(self, seed: int) -> Any:
        env = make_env(self._config, seed)
        env.teach_wrappers(self._states, frozen=True)
        return env

    def _shown(self, atari_info: Info) -> tuple[Any, Info]:
        own = self._own
        observation, info = (
            (own.observation.copy(), atari_info) if self._on_atari else own.last_given
        )
        if own.action_mask is not None:
            info = info | {"action_mask": masks.as_given(own.action_mask, own.spec).astype(np.int8)}
        self._listener(own, not own.actions)
        return observation, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        if not self._on_atari:
            self._own.reset_as(seed, options)
        else:
            if seed is not None:  # an emulator takes its seed when it is made
                self._own = vars(self.env)["emulator"] = self._make(seed)
            self._own.reset()
        observation, info = self._shown({})
        return observation, info | {STARTS: True}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if (index := self._indices.get(tuple(np.ravel(action)))) is None:
            raise InputError(f"{action!r} is not in {self.action_space}.")
        before, step = self._own.score, self._own.step(index)
        observation, info = self._shown({"life_lost": step.life_lost})
        return observation, self._own.score - before, step.game_over, step.truncated, info
