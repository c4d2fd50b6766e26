"""Recorded episodes as an environment, so that they take the path that live play takes."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl.config import recorded
from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import Step, atari
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.envs.making import GymEnv, action_indices
from dqn_pl.envs.observations import split_batch
from dqn_pl.support.errors import InputError

Episode = tuple[np.ndarray, Iterator[tuple[int, Step]]]  # the first frame; each action and step
Spaces = tuple[spaces.Space[Any], spaces.Space[Any]]  # of observations and of actions


class Playback(GymEnv):
    """Gives what was recorded. Each episode has the fields of Minari's `EpisodeData`."""

    def __init__(self, name: str, both: Spaces, episodes: Iterable[Any]) -> None:
        self.name, (self.observation_space, self.action_space) = name, both
        self._episodes = (episode for episode in episodes if len(episode.rewards))
        self._time = 0

    def load_episode(self) -> bool:
        """Makes the next one ready for `reset`. False if there is none."""
        self._episode: Any = next(self._episodes, None)
        if self._episode is not None:
            self._observations, self._time = split_batch(self._episode.observations), 0
            if len(self._observations) != len(self._episode.rewards) + 1:
                raise self.refusal("lacks the last observation")
        return self._episode is not None

    def refusal(self, problem: str) -> InputError:
        where = f"at step {self._time + 1} of episode {self._episode.id}"
        return InputError(f"replay.dataset: {self.name} {problem}, {where}.")

    def next_action(self) -> np.ndarray:
        return np.asarray(self._episode.actions[self._time])

    def _shown(self) -> tuple[Any, dict[str, Any]]:
        info = {}
        for key, values in (self._episode.infos or {}).items():
            # Counted from the end, because some recorders leave out the reset's.
            row = self._time - len(self._observations)
            if not isinstance(values, dict) and np.ndim(values) and -row <= len(values):
                info[key] = values[row]
        return self._observations[self._time], info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._shown()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        episode, time = self._episode, self._time
        if np.ravel(action).tolist() != self.next_action().ravel().tolist():
            raise self.refusal("has another action than env.wrappers and env.frame_skip lead to")
        is_over, is_last = bool(episode.terminations[time]), time + 1 == len(episode.rewards)
        if (is_over or episode.truncations[time]) and not is_last:
            raise self.refusal("goes on after an ending")
        self._time += 1
        observation, info = self._shown()
        # An episode that just stops was cut off, so its last state has a value.
        return observation, episode.rewards[time], is_over, is_last and not is_over, info


class AtariPlayback(Playback):
    """Gives the frames and lost lives that our emulator would, from whole screens or frames."""

    def __init__(self, name: str, both: Spaces, episodes: Iterable[Any], config: EnvConfig) -> None:
        super().__init__(name, both, episodes)
        self._config, self._lives = config, 0
        shape = atari.frame_of(config, both[0].sample()).shape
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def _shown(self) -> tuple[Any, dict[str, Any]]:
        observation, info = super()._shown()
        before, self._lives = self._lives if self._time else 0, info.get("lives", 0)
        return atari.frame_of(self._config, observation), {"life_lost": self._lives < before} | info


class RecordedEnv(GymnasiumEnv):
    """A run's environment over episodes that were recorded above its first `applied` wrappers."""

    def __init__(
        self, config: EnvConfig, applied: int, name: str, both: Spaces, episodes: Iterable[Any]
    ) -> None:
        changes: dict[str, Any] = {"id": f"the dataset {name}", "max_game_frames": None}
        changes["wrappers"] = config.wrappers[applied:]
        if is_atari(config.id):  # the emulator skips and preprocesses beneath the wrappers
            changes |= {"frame_skip": 1, "preprocessing": "none"}
        self._is_emulators_frame = is_atari(config.id) and not config.wrappers
        if is_atari(config.id) and not applied:
            self._playback: Playback = AtariPlayback(name, both, episodes, config)
        else:
            self._playback = Playback(name, both, episodes)
        if known := recorded.registration(config.id):  # wrappers look up the time limit there
            limit = config.kwargs.get("max_episode_steps", known.max_episode_steps)
            self._playback.spec = dataclasses.replace(known, max_episode_steps=limit)
        super().__init__(config.model_copy(update=changes), 0, self._playback)
        self._indices = action_indices(self.spec)

    def _frame(self, observation: Any) -> np.ndarray:
        return np.array(observation) if self._is_emulators_frame else super()._frame(observation)

    def _snapshot(self) -> dict[str, Any]:
        return {}  # it is never resumed

    def episodes(self) -> Iterator[Episode]:
        while self._playback.load_episode():
            yield self.reset(), self._steps()

    def _steps(self) -> Iterator[tuple[int, Step]]:
        while True:
            action = self._playback.next_action()
            if (index := self._indices.get(tuple(action.ravel()))) is None:
                raise self._playback.refusal(f"has the action {action}, which is not legal")
            if self.action_mask is not None and not self.action_mask[index]:
                raise self._playback.refusal(
                    f"has the action {action}, which its mask forbids (if the mask is only advice,"
                    " set env.action_mask to false)"
                )
            yield index, (step := self.step(index))
            if step.ends_game:
                return
