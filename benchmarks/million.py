"""A full million-transition replay: memory, saving, loading and prioritised sampling."""

import resource
import tempfile
import time
import timeit
from typing import Any

import lightning
import numpy as np
import psutil

from benchmarks.filling import fill_run, random_episodes
from dqn_pl import DQNData, DQNModule, fit, load_config
from dqn_pl.replay.samplers import build_sampler
from dqn_pl.runs.checkpoint import EXPERIENCE, load_run
from dqn_pl.runs.folder import RunFolder

_MILLION = 10**6
_FIVE_MINUTES = 100_000  # steps, on a machine faster than most CPUs


class Measure(lightning.Callback):
    def on_train_start(self, trainer: Any, module: Any) -> None:
        episodes, process = list(random_episodes(module.config, 5000)), psutil.Process()
        print(f"Memory with replay empty: {process.memory_info().rss / 1e6:.0f} MB")
        for transitions, label in (_MILLION, "First save"), (_FIVE_MINUTES, "A later save"):
            fill_run(trainer.datamodule, episodes, transitions)
            began = time.perf_counter()
            trainer.save_checkpoint(RunFolder(module.config.run_dir).last)
            print(f"{label}, of {transitions:,} new: {time.perf_counter() - began:.2f} s")
        print(
            f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:.0f} MB"
        )
        for lap in range(2, 11):
            fill_run(trainer.datamodule, episodes, _MILLION)
            print(
                f"Memory after {lap} million: {process.memory_info().rss / 1e6:.0f} MB", flush=True
            )


def sampler_milliseconds(prioritized: bool) -> float:
    """What one update asks of the sampler: four new transitions, a draw and new priorities."""
    rng = np.random.default_rng(0)
    sampler = build_sampler(load_config({"replay.prioritized": prioritized}))
    sampler.update(np.arange(_MILLION), rng.random(_MILLION))
    slots, errors = iter(range(_MILLION)), rng.random(32)

    def update() -> None:
        for _ in range(4):
            sampler.added(next(slots))
        sampler.update(sampler.draw(range(_MILLION), 0)[0], errors)

    return timeit.timeit(update, number=1000)


def main() -> None:
    uniform, prioritized = sampler_milliseconds(False), sampler_milliseconds(True)
    print(f"Sampler, an update: uniform {uniform:.3f} ms, prioritised {prioritized:.3f} ms")
    with tempfile.TemporaryDirectory() as folder:
        keys = {
            "total_steps": 1,
            "eval.final_games": 0,
            "wandb.mode": "disabled",
            "run_dir": folder,
        }
        config = load_config("nature2015", keys, {"trainer.callbacks": ["__main__.Measure"]})
        run, data = RunFolder(fit(config)), DQNData(config)
        data.join(DQNModule(config))
        began = time.perf_counter()
        data.load_state_dict(load_run(run)[EXPERIENCE])
        took, size = (
            time.perf_counter() - began,
            sum(p.stat().st_size for p in run.replay.iterdir()),
        )
        print(f"Loading and verifying {size / 1e6:.0f} MB: {took:.2f} s")


if __name__ == "__main__":
    main()
