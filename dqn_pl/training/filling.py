"""Puts `replay.dataset` into replay, as if the first environment had played it."""

import logging
from collections.abc import Callable, Iterator

from dqn_pl import envs
from dqn_pl.config import Config
from dqn_pl.datasets.playback import Episode, RecordedEnv
from dqn_pl.datasets.reading import ALLOW, Dataset
from dqn_pl.envs.spec import Spec
from dqn_pl.envs.wrappers import WrapperStates
from dqn_pl.replay import Experience
from dqn_pl.support import terminal
from dqn_pl.support.errors import StopRequestedError

log = logging.getLogger(__name__)


def checked_dataset(config: Config, spec: Spec) -> Dataset:
    dataset, capacity = Dataset(config), config.replay.capacity
    dataset.check_fits(spec)
    if dataset.steps > capacity:
        steps = terminal.plural(dataset.steps, "step")
        raise dataset.refusal(f"has {steps}, and replay.capacity is {capacity:,}. Raise that.")
    return dataset


def fill(
    experience: Experience,
    config: Config,
    spec: Spec,
    interrupted: Callable[[], bool],
    inherited: WrapperStates,
) -> WrapperStates:
    """Returns what the wrappers have learned, from what they `inherited` and from the data."""
    dataset = checked_dataset(config, spec)
    if dataset.is_jpeg:
        log.warning(f"{config.replay.dataset} stores its images as JPEG, which has blurred them.")

    def episodes(env: RecordedEnv, task: str) -> Iterator[Episode]:
        with terminal.progress(task, dataset.steps) as advance:
            for episode in env.episodes():
                if interrupted():
                    raise StopRequestedError
                yield episode
                advance(env.frames)

    env = dataset.playback()
    learned = {name: state for name, state in inherited.items() if name in env.wrappers}
    env.teach_wrappers(learned)
    if config.replay.offline and config.needs_environment and not config.replay.allow_other_env:
        for name in envs.lasting_wrapper_states(config.env).keys() - inherited.keys():
            if name not in env.wrappers:
                raise dataset.refusal(
                    f"was recorded through {name.rpartition(' ')[0]}, but lacks what that had"
                    f" learned. Collect it again, or init_from the agent that played it. {ALLOW}"
                )
    if config.replay.offline and len(env.wrappers):
        # No fresh steps will push the early ones out, so all get the statistics of the whole data.
        for _, steps in episodes(env, "Teaching the wrappers"):
            for _ in steps:
                pass
        learned, env = env.wrapper_states(), dataset.playback()
        env.teach_wrappers(learned, frozen=True)

    experience.reserve(dataset.steps)
    for first_frame, steps in episodes(env, "Reading the dataset"):
        experience.begin_episode(0, first_frame)
        for action, step in steps:
            experience.add(0, action, step)
    return inherited | (learned if config.replay.offline else env.wrapper_states())
