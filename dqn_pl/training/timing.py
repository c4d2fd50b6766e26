"""How long a run will take, from a few seconds of it."""

import time
from typing import Any

import torch
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import play_episodes
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.config import Config, load_config
from dqn_pl.replay import Episode
from dqn_pl.support.errors import StopRequestedError
from dqn_pl.training import platform
from dqn_pl.training.data import DQNData
from dqn_pl.training.trainer import build_trainer, quiet_libraries

SECONDS = 4.0
_FIRST_UPDATES = 10  # which set things up, and are slow


class _Stopwatch(StepCallback):
    """Notes the time and the step when warm-up begins and ends, and over a stretch of learning."""

    def __init__(self) -> None:
        self.marks: list[tuple[float, int]] = []
        self._updates = 0

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        now, updates = (time.perf_counter(), module.clock.steps), module.clock.updates
        if not updates:
            self.marks[1:] = [now] * (2 - bool(self.marks))
        elif updates > self._updates >= _FIRST_UPDATES:
            self.marks[3:] = [now] * (4 - min(len(self.marks), 3))
            module.trainer.should_stop = now[0] - self.marks[2][0] > SECONDS
        self._updates = updates

    def seconds_a_step(self, first: int) -> float:
        (began, start), (ended, end) = self.marks[first : first + 2]
        return (ended - began) / max(1, end - start)


def _seconds_an_episode(module: DQNModule, config: Config) -> float:
    """Of the untrained agent. If its episodes outlast the trial, they count as twice that."""
    protocol, began = own_protocol(config, 10), time.perf_counter()
    try:
        play_episodes(
            Agent.of(module), config, protocol, 0, lambda: time.perf_counter() > began + SECONDS
        )
    except StopRequestedError:
        return 2 * SECONDS / protocol.games
    return (time.perf_counter() - began) / protocol.games


def measure(config: Config, threads: int) -> tuple[float, float, float]:
    """The seconds of a step in warm-up, of a later step, and of an episode of evaluation."""
    keys: dict[str, Any] = config.model_dump() | {"total_steps": 10**9}
    keys["replay"]["warmup_steps"] = min(config.replay.warmup_steps, 200)
    keys["epsilon"] = dict(type(config.epsilon)(end=config.epsilon.end, anneal_steps=0))
    keys["eval"]["every_steps"] = None
    keys["trainer"] |= {"callbacks": [], "logger": []}
    brief, watch = load_config(keys), _Stopwatch()
    with quiet_libraries(), platform.using_threads(config.threads or threads):
        module = build_module(brief)
        where = platform.current(module, None) | {"threads": torch.get_num_threads()}
        data = DQNData(brief, emulator_processes=platform.emulator_processes(brief, where))
        build_trainer(brief, ".", [watch], DummyLogger(), TorchCheckpointIO()).fit(
            module, datamodule=data
        )
        episode = _seconds_an_episode(module, brief) if brief.needs_environment else 0.0
    return watch.seconds_a_step(0), watch.seconds_a_step(2), episode


def estimate(config: Config, warming: float, learning: float, episode: float) -> float:
    warmup, rules = min(config.replay.warmup_steps, config.total_steps), config.eval
    evaluations = config.total_steps // rules.every_steps if rules.every_steps else 0
    episodes = evaluations * rules.games + rules.final_games * (2 if evaluations > 1 else 1)
    return warmup * warming + (config.total_steps - warmup) * learning + episodes * episode
