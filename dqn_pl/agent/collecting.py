"""Records play as a dataset, under the rules that the agent trained with."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.actor import Actor
from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.datasets.playback import RecordedEnv
from dqn_pl.datasets.writing import Recorder, check_room, new_folder, write_dataset
from dqn_pl.envs import make_env
from dqn_pl.envs.generic import GymnasiumEnv
from dqn_pl.envs.wrapped_atari import WrappedAtariEnv
from dqn_pl.support import seeds, terminal

_TRIAL_STEPS = 50


def _make(config: EnvConfig, seed: int) -> GymnasiumEnv:
    """Always with a Gymnasium environment inside, to listen to."""
    env = WrappedAtariEnv(config, seed) if is_atari(config.id) else make_env(config, seed)
    assert isinstance(env, GymnasiumEnv)
    return env


def _plays_back(config: EnvConfig, applied: int) -> bool:
    """Whether the wrappers after the first `applied` do to a recording what they do in play.

    One that changes actions, draws at random or looks inside the environment does not.
    """
    from minari.serialization import serialize_space

    with closing(_make(config, seed=0)) as env:
        recorder = Recorder(env.wrappers.levels[applied])
        lived = [move.step for move in islice(Actor([env], None, 0).play(None), _TRIAL_STEPS)]
    try:
        serialize_space(recorder.spaces[0])
        recorder.end_episode()
        episodes = RecordedEnv(config, applied, "", recorder.spaces, recorder.finished).episodes()
        again = [step for _, steps in episodes for _, step in steps]
    except Exception:  # a user's wrapper fails in any way that it likes
        return False
    fields = "frame", "reward", "game_over", "previous_action_mask"
    return len(again) == len(lived) and all(
        np.array_equal(getattr(one, field), getattr(other, field))
        for one, other in zip(lived, again, strict=True)
        for field in fields
    )


def collect(
    agent: Agent | None,
    config: EnvConfig,
    dataset_id: str,
    steps: int,
    epsilon: float,
    seed: int,
    before_step: Callable[[], None],
) -> tuple[Path, list[float]]:
    """None plays at random. Returns the dataset's folder, and the scores of its whole episodes."""
    new_folder(dataset_id)
    if agent:
        agent.check_fits(config)
    count = len(config.wrappers)
    scores: list[float] = []
    with seeds.seeded(seed):
        applied = next((level for level in range(count) if _plays_back(config, level)), count)
    if applied:
        names = ", ".join(wrapper.class_path for wrapper in config.wrappers[:applied])
        terminal.say(f"Recording above {names}, which a recording cannot be played back through.")

    def episodes() -> Iterator[Any]:
        actor = Actor([env], agent.policy if agent else None, seed)
        for move in islice(actor.play(epsilon, before_step=before_step), steps):
            if move.step.ends_game:
                scores.append(env.score)
            while recorder.finished:
                yield recorder.finished.pop(0)
        recorder.end_episode()
        yield from recorder.finished

    with seeds.seeded(seed), closing(_make(config, seeds.derive(seed, "emulator"))) as env:
        env.teach_wrappers(agent.wrapper_states if agent else {}, frozen=True)
        recorder = Recorder(env.wrappers.levels[applied])
        check_room(recorder.spaces[0], steps if is_atari(config.id) else steps * config.frame_skip)
        who = f"DQN after {agent.agent_steps:,} steps, at ε {epsilon:g}" if agent else "random"
        return write_dataset(dataset_id, config, applied, recorder.spaces, who, episodes()), scores
