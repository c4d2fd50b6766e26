"""Reads a million recorded transitions of Pong into replay. It needs 7 GB of disk."""

import itertools
import os
import resource
import tempfile
import time

import numpy as np
import psutil
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from benchmarks.filling import random_episodes
from dqn_pl import DQNData, DQNModule, load_config
from dqn_pl.datasets.writing import write_dataset

_MILLION = 10**6


def main() -> None:
    keys = {"dataset": "million-v0", "offline": True, "capacity": _MILLION + 2000}
    config = load_config({"env.id": "pong", "replay": keys})
    played = [
        EpisodeBuffer(
            observations=np.array([first, *(step.frame for _, step in steps)]),
            actions=np.array([action for action, _ in steps]),
            rewards=np.array([step.reward for _, step in steps]),
            terminations=np.array([step.game_over for _, step in steps]),
            truncations=np.array([step.truncated for _, step in steps]),
            infos={},
        )
        for first, steps in random_episodes(config, 3000)
    ]
    lengths = itertools.accumulate((len(e.rewards) for e in itertools.cycle(played)), initial=0)
    count = next(number for number, steps in enumerate(lengths) if steps >= _MILLION)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder
        both = spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(6)
        episodes = itertools.islice(itertools.cycle(played), count)
        write_dataset("million-v0", config.env, 0, both, "random", episodes)
        module, data = DQNModule(config), DQNData(config)
        before, began = psutil.Process().memory_info().rss, time.perf_counter()
        data.begin(module)
        took = time.perf_counter() - began
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    print(
        f"{len(data.experience):,} transitions in {took:.0f} s. Replay holds"
        f" {data.experience.nbytes / 1e6:.0f} MB, and the process grew by {grown / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    main()
