"""Atari under `env.wrappers`. They see each preprocessed frame, before frames are stacked."""

import dataclasses
from typing import Any

import numpy as np

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import making
from dqn_pl.envs.adapters import AtariAsGymnasium, GymEnv
from dqn_pl.envs.atari import AtariEnv
from dqn_pl.envs.base import Step
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.envs.observations import Encoder


class WrappedAtariEnv(GymnasiumEnv):
    frames_per_second: float

    def __init__(self, config: EnvConfig, seed: int) -> None:
        super().__init__(config, seed)
        self.frames_per_second = self._emulator.frames_per_second
        if self.gymnasium.action_space is self.gymnasium.unwrapped.action_space:
            meanings = self._emulator.spec.action_meanings
            self.spec = dataclasses.replace(self.spec, action_meanings=meanings)

    def _make(self, seed: int, render: bool) -> GymEnv:
        self._emulator = AtariEnv(self.config, seed)
        return making.wrapped(AtariAsGymnasium(lambda _: self._emulator, False, seed), self.config)

    def _encoder(self) -> Encoder:
        done = self.config.model_copy(update={"preprocessing": "none"})
        return Encoder(self.gymnasium.observation_space, done)

    def _start(self) -> np.ndarray:
        frame = super()._start()
        self.score, self.frames = self._emulator.score, self._emulator.frames
        return frame

    def _advance(self, action: int, frames: int) -> Step:
        lives, step = self._emulator.ale.lives(), super()._advance(action, 1)
        self.frames = self._emulator.frames
        own_limit = step.truncated and not self._emulator.was_cut_off
        return step._replace(life_lost=self._emulator.ale.lives() < lives, truncated=own_limit)

    def _snapshot(self) -> dict[str, Any]:
        return super()._snapshot() | {"emulator": self._emulator._snapshot()}

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        super()._rewind(snapshot)
        self._emulator._rewind(snapshot["emulator"])
