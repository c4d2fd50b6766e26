"""Puts `replay.dataset` into replay, as if the first environment had played it."""

from collections.abc import Callable

from dqn_pl.config import Config
from dqn_pl.datasets.reading import Dataset
from dqn_pl.envs.spec import Spec
from dqn_pl.replay import Experience
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError, StopRequestedError


def checked_dataset(config: Config, spec: Spec) -> Dataset:
    dataset, replay = Dataset(config), config.replay
    dataset.check_fits(spec)
    has = f"replay.dataset: {replay.dataset} has {terminal.plural(dataset.steps, 'step')}"
    if dataset.steps > replay.capacity:
        raise InputError(f"{has}, and replay.capacity is {replay.capacity:,}. Raise that.")
    if dataset.steps <= replay.steps_held_back(1):
        raise InputError(f"{has}, which is too few to learn from.")
    return dataset


def fill(
    experience: Experience, config: Config, spec: Spec, interrupted: Callable[[], bool]
) -> None:
    dataset = checked_dataset(config, spec)
    with terminal.progress("Reading the dataset", dataset.steps) as advance:
        for first_frame, steps in dataset.episodes():
            if interrupted():
                raise StopRequestedError
            experience.begin_episode(0, first_frame)
            count = 0
            for action, step in steps:
                experience.add(0, action, step)
                count += 1
            advance(count)
