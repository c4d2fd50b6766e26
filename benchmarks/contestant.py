"""One side of the speed benchmark, in a process of its own.

It takes a turn for each line on its input, and answers with a line of JSON.
"""

import collections
import json
import sys
import tempfile
import time
from typing import Any

import torch

TURN_STEPS, SMALL_TURN_STEPS = 400, 2000
WARMUP_STEPS = 224  # whole steps of 8 or 32 environments
STORED = 100_000  # a million would take Stable-Baselines3 56 GB
seconds: collections.Counter[str] = collections.Counter()


class Turns:
    def __init__(self, steps: int = TURN_STEPS) -> None:
        self._began, self._steps = 0.0, steps

    def at(self, steps: int) -> None:
        if steps <= WARMUP_STEPS or (steps - WARMUP_STEPS) % self._steps:
            return
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds["total"] = time.perf_counter() - self._began
        print(f"turn {json.dumps(seconds)}", flush=True)
        if not sys.stdin.readline():
            sys.exit()
        seconds.clear()
        self._began = time.perf_counter()


def stable_baselines(game: str) -> None:
    import ale_py
    import gymnasium
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    gymnasium.register_envs(ale_py)
    name = f"{game.title().replace('_', '')}NoFrameskip-v4"
    model = DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env(name, seed=0), 4),
        buffer_size=STORED,
        learning_starts=WARMUP_STEPS,
        batch_size=32,
        train_freq=4,
        target_update_interval=10_000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        seed=0,
    )
    turns = Turns()
    model.learn(10**8, callback=lambda *_: turns.at(model.num_timesteps) or True)


def stable_baselines_small(game: str) -> None:
    """With its own defaults: two layers of 64, a batch of 32, and an update every 4 steps."""
    from stable_baselines3 import DQN

    epsilon = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    model = DQN("MlpPolicy", game, learning_starts=WARMUP_STEPS, seed=0, device="cpu", **epsilon)
    turns = Turns(SMALL_TURN_STEPS)
    model.learn(10**8, callback=lambda *_: turns.at(model.num_timesteps) or True)


def _time(owner: Any, method: str, label: str) -> None:
    real = getattr(owner, method)

    def timed(*args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        result = real(*args, **kwargs)
        seconds[label] += time.perf_counter() - began
        return result

    setattr(owner, method, timed)


def ours(game: str, *sources: str) -> None:
    """Each source is a recipe, or keys as JSON."""
    from lightning.pytorch.core.optimizer import LightningOptimizer

    import dqn_pl
    from benchmarks.filling import fill_run, random_episodes
    from dqn_pl import envs, replay
    from dqn_pl.algorithm import graphs
    from dqn_pl.algorithm.actor import Actor
    from dqn_pl.callbacks.base import StepCallback

    is_small = not game.islower()

    class Pause(StepCallback):
        turns = Turns(SMALL_TURN_STEPS if is_small else TURN_STEPS)

        def on_train_start(self, trainer: Any, module: Any) -> None:
            fill_run(trainer.datamodule, list(random_episodes(module.config, 3000)), STORED)

        def on_agent_step(self, module: Any, episodes: Any) -> None:
            self.turns.at(module.clock.steps)

    _time(envs.Env, "step", "The environment")
    _time(Actor, "_decide", "Acting")
    _time(replay.Replay, "store", "Storing")
    _time(replay.Replay, "sample", "Sampling")
    if torch.cuda.is_available():
        _time(graphs.Graphs, "gradient_step", "The update, as a CUDA graph")
    else:
        _time(dqn_pl.DQNModule, "objective", "The update's forward passes")
        _time(torch.Tensor, "backward", "The backward pass")
        _time(LightningOptimizer, "step", "Optimiser")
    sys.modules["__main__"].Pause = Pause
    with tempfile.TemporaryDirectory() as folder:
        keys = {
            "run_dir": folder,
            "env.id": game,
            "epsilon": {"start": 0.1, "end": 0.1},
            "replay": {"warmup_steps": WARMUP_STEPS, "capacity": STORED},
            "checkpoint.every_minutes": None,  # the clock runs on through other sides' turns
            "eval.every_steps": None,
            "wandb.mode": "offline",
            "trainer.callbacks": [{"class_path": "__main__.Pause", "observes_only": True}],
        }
        dqn_pl.fit(*(json.loads(s) if s.startswith("{") else s for s in sources), keys)


if __name__ == "__main__":
    {"sb3": stable_baselines, "sb3-small": stable_baselines_small, "ours": ours}[sys.argv[1]](
        *sys.argv[2:]
    )
