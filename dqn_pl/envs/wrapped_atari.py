"""Atari under `env.wrappers`. They see each preprocessed frame, before frames are stacked."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs.atari import AtariEnv
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.envs.making import GymEnv
from dqn_pl.envs.observations import Encoder


class AtariAsGymnasium(GymEnv):
    """A step is the agent's, and shows the newest frame. `stacked` is for a handover's spaces."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(self, emulator: Env, stacked: bool) -> None:
        self.emulator, spec = emulator, emulator.spec
        shape = spec.observation_shape if stacked else spec.frame_shape
        low, high = (0, 255) if spec.dtype == "uint8" else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, shape, np.dtype(spec.dtype).type)
        self.action_space = spaces.Discrete(spec.num_actions)
        self.render_mode = "rgb_array"

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return np.array(self.emulator.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, step = self.emulator.score, self.emulator.step(int(action))
        reward, info = self.emulator.score - before, {"life_lost": step.life_lost}
        return np.array(step.frame), reward, step.game_over, step.truncated, info

    def render(self) -> Any:
        return self.emulator.render()

    @property
    def ale(self) -> Any:
        """The emulator itself, in which wrappers look up the lives or the RAM."""
        return vars(self.emulator)["ale"]

    def get_action_meanings(self) -> list[str]:
        return list(self.emulator.spec.action_meanings)


class WrappedAtariEnv(GymnasiumEnv):
    def __init__(self, config: EnvConfig, seed: int) -> None:
        self._emulator = AtariEnv(config, seed)
        super().__init__(config, seed, AtariAsGymnasium(self._emulator, stacked=False))
        self.frames_per_second = self._emulator.frames_per_second
        if self.gymnasium.action_space is self.gymnasium.unwrapped.action_space:
            meanings = self._emulator.spec.action_meanings
            self.spec = dataclasses.replace(self.spec, action_meanings=meanings)

    def _encoder(self) -> Encoder:
        preprocessed = self.config.model_copy(update={"preprocessing": "none"})
        return Encoder(self.gymnasium.observation_space, preprocessed)

    def _start(self) -> np.ndarray:
        frame = super()._start()
        self.score, self.frames = self._emulator.score, self._emulator.frames
        return frame

    def _advance(self, action: int, frames: int) -> Step:
        step = super()._advance(action, 1)  # the emulator skips the frames, beneath the wrappers
        self.score, self.frames = self._emulator.score, self._emulator.frames
        return step._replace(truncated=step.truncated and not self._emulator.was_cut_off)

    def _snapshot(self) -> dict[str, Any]:
        return super()._snapshot() | {"emulator": self._emulator._snapshot()}

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        super()._rewind(snapshot)
        self._emulator._rewind(snapshot["emulator"])
