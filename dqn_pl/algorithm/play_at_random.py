"""Samples of what an agent will see, for held-out states, the median frame and estimates."""

from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from dqn_pl.algorithm.actor import Actor
from dqn_pl.config import Config
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.datasets.reading import Dataset
from dqn_pl.envs import make_env


def random_states(
    config: EnvConfig,
    seed: int,
    count: int,
    stride: int = 1,
    wrapper_states: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Every `stride`-th observation of random play, and its action mask if there are any."""
    seen: list[tuple[np.ndarray, np.ndarray | None]] = []
    with closing(make_env(config, seed)) as env:
        env.teach_wrappers(wrapper_states or {}, frozen=True)
        actor = Actor([env], None, seed)
        actor.rngs = [np.random.default_rng([seed, 1])]  # stored runs rest on this stream
        moves = actor.play(
            None, before_step=lambda: seen.append((env.observation, env.action_mask))
        )
        for _ in islice(moves, count * stride + 1):
            pass
    observations, legal = zip(*seen[stride::stride], strict=True)
    if all(mask is None for mask in legal):
        return np.stack(observations), None
    everything = np.ones(env.spec.num_actions, bool)
    return np.stack(observations), np.stack([everything if m is None else m for m in legal])


def sample_frames(config: Config, seed: int, count: int) -> tuple[np.ndarray, bool]:
    """Frames of random play or, offline, the dataset's first; and whether they have masks."""
    if not config.replay.offline:
        unstacked = config.env.model_copy(update={"frame_stack": 1})
        frames, legal = random_states(unstacked, seed, count)
        return frames, legal is not None
    every_step = (step for _, steps in Dataset(config).episodes() for _, step in steps)
    steps = list(islice(every_step, count))
    return np.stack([step.frame for step in steps]), steps[0].previous_action_mask is not None
