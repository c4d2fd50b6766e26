"""A dataset's episodes, as the steps that an environment would have given."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl import envs
from dqn_pl.config import Config
from dqn_pl.config.games import is_atari
from dqn_pl.datasets import files
from dqn_pl.envs import Step, making, masks
from dqn_pl.envs.observations import Encoder, encoder_for, split_batch
from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.spec import Spec
from dqn_pl.runs import storage
from dqn_pl.support.errors import InputError

Episode = tuple[np.ndarray, Iterator[tuple[int, Step]]]  # the first frame; each action and step
_LARGEST_REWARD = float(np.finfo(np.float32).max)


class Dataset:
    def __init__(self, config: Config) -> None:
        if not (name := config.replay.dataset):
            raise InputError("replay.offline needs replay.dataset, which `collect` can record.")
        self._name, self._env, folder = name, config.env, files.find(name)
        from minari import MinariDataset

        with self._naming_damage():
            metadata = json.loads((folder / "metadata.json").read_bytes())
            if not {"observation_space", "action_space"} <= metadata.keys():
                raise self._refusal("does not state its spaces")  # Minari would run code for them
            self._data = MinariDataset(folder)
            self.steps = int(self._data.total_steps)
        if files.OURS in metadata:
            storage.check_version(metadata[files.OURS], folder)
        self._check_recording(metadata.get(files.OURS, {}).get("env"))
        self.spec = self._read_spaces(self._data.observation_space, self._data.action_space)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"replay.dataset: {self._name} {problem}.")

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except MismatchError as error:
            raise self._refusal(f"has an observation or a mask that {error}") from None
        except Exception as error:  # Minari and h5py fail in many ways
            raise self._refusal(f"is damaged: {' '.join(str(error).split())[:200]}") from error

    def _check_recording(self, recorded: dict[str, Any] | None) -> None:
        on_atari = is_atari(self._env.id)
        keys = ["frame_skip", *["id", "preprocessing"] * on_atari]
        for key in keys if recorded or not on_atari else ():
            if (then := (recorded or {"frame_skip": 1})[key]) != (now := getattr(self._env, key)):
                raise self._refusal(f"was recorded with env.{key} {then}, and this run has {now}")

    def _read_spaces(self, observations: Any, actions: Any) -> Spec:
        if not isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
            kind = "continuous" if isinstance(actions, spaces.Box) else type(actions).__name__
            raise self._refusal(f"has {kind} actions, and DQN needs discrete ones")
        making.check_actions(self._name, actions)
        names = making.action_names(actions)
        self._actions = {name: index for index, name in enumerate(names)}
        sizes = tuple(np.ravel(getattr(actions, "nvec", ())).tolist())
        if not is_atari(self._env.id):
            self._encode: Any = encoder_for(observations, self._env)
            return dataclasses.replace(self._encode.spec(names), action_sizes=sizes)
        spec = envs.spec_of(self._env)
        if self._env.wrappers:
            self._encode = Encoder(
                observations, self._env.model_copy(update={"preprocessing": "none"})
            )
            fits = self._encode.spec(names).frame_shape == spec.frame_shape
        else:  # one frame, or a stack that ends in it
            self._encode = lambda given: given.reshape(-1, *spec.frame_shape)[-1]
            shape, rank = observations.shape or (), len(spec.frame_shape)
            fits = observations.dtype == np.uint8 and spec.frame_shape == shape[-rank:]
        if not fits or len(names) != spec.num_actions:
            raise self._mismatch(spec)
        return spec

    def _mismatch(self, spec: Spec) -> InputError:
        theirs = " ".join(f"{self._data.observation_space} and {self._data.action_space}".split())
        return self._refusal(
            f"has the spaces {theirs[:250]}, and {self._env.id} gives frames of shape"
            f" {spec.frame_shape} and has {spec.num_actions} actions"
        )

    def check_fits(self, spec: Spec) -> None:
        if not self.spec.fits(spec):
            raise self._mismatch(spec)

    def episodes(self) -> Iterator[Episode]:
        steps = 0
        with self._naming_damage():
            for episode in self._data.iterate_episodes():
                observations = split_batch(episode.observations)
                if len(observations) != len(episode.rewards) + 1:
                    raise self._refusal(f"lacks the last observation of episode {episode.id}")
                steps += len(episode.rewards)
                yield self._encode(observations[0]), self._steps(episode, observations)
        if steps != self.steps:
            raise self._refusal(f"is damaged: it has {steps:,} of its {self.steps:,} steps")

    def _steps(self, episode: Any, observations: list[Any]) -> Iterator[tuple[int, Step]]:
        def info(time: int) -> dict[str, Any]:
            """Some recorders leave out the reset's."""
            given, keys = episode.infos or {}, ("action_mask", "action_masks", "life_lost")
            rows = {
                key: (given[key], time + len(given[key]) - len(observations))
                for key in keys
                if key in given
            }
            return {key: values[row] for key, (values, row) in rows.items() if row >= 0}

        def mask(time: int) -> np.ndarray | None:
            given = masks.find(observations[time], info(time)) if self._env.action_mask else None
            legal = None if given is None else masks.checked(given, self.spec)
            return legal if legal is not None and legal.any() else None

        with self._naming_damage():
            columns = episode.actions, episode.rewards, episode.terminations, episode.truncations
            last, legal = len(episode.rewards), mask(0)
            for time, (action, reward, over, cut) in enumerate(zip(*columns, strict=True), start=1):
                where = f"at step {time} of episode {episode.id}"
                if not abs(reward) <= _LARGEST_REWARD:
                    raise self._refusal(f"has a reward of {reward} {where}")
                index = self._actions.get(str(action.tolist()))
                if index is None or (legal is not None and not legal[index]):
                    raise self._refusal(f"has the action {action}, which is not legal, {where}")
                if (over or cut) and time < last:
                    raise self._refusal(f"goes on after an ending {where}")
                before, legal, lost = legal, mask(time), bool(info(time).get("life_lost"))
                # An episode that just stops was cut off, so its last state has a value.
                ending = bool(over), lost, time == last and not over
                yield (
                    index,
                    Step(self._encode(observations[time]), float(reward), *ending, legal, before),
                )


def spec_of_run(config: Config) -> Spec:
    return envs.spec_of(config.env) if config.needs_environment else Dataset(config).spec


def sample_frames(config: Config, seed: int, count: int) -> tuple[np.ndarray, bool]:
    """Frames of random play or, offline, the dataset's first; and whether they have masks."""
    if not config.replay.offline:
        unstacked = config.env.model_copy(update={"frame_stack": 1})
        frames, legal = envs.random_states(unstacked, seed, count)
        return frames, legal is not None
    steps = [*islice((s for _, rest in Dataset(config).episodes() for _, s in rest), count)]
    if not steps:
        raise InputError(f"replay.dataset: {config.replay.dataset} is empty.")
    return np.stack([step.frame for step in steps]), steps[0].action_mask is not None
