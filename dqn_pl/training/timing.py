"""How long a run will take, from a few seconds of it."""

import time
from typing import Any, NamedTuple

from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import play_episodes
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.config import Config
from dqn_pl.replay import Episode
from dqn_pl.runs.loading import load_config
from dqn_pl.support.errors import StopRequestedError
from dqn_pl.training import platform
from dqn_pl.training.data import DQNData
from dqn_pl.training.trainer import build_trainer, quiet_libraries

SECONDS = 4.0
_FIRST_UPDATES = 10  # which set things up, and are slow


class Pace(NamedTuple):
    """In seconds."""

    warm_up_step: float
    learning_step: float
    episode: float  # of evaluation

    def seconds_for(self, config: Config) -> float:
        warm_up, rules = min(config.replay.warmup_steps, config.total_steps), config.eval
        evaluations = config.total_steps // rules.every_steps if rules.every_steps else 0
        agents_scored = 2 if evaluations > 1 else 1  # the last, and the best if that is another
        episodes = evaluations * rules.games + agents_scored * rules.final_games
        learning = (config.total_steps - warm_up) * self.learning_step
        return warm_up * self.warm_up_step + learning + episodes * self.episode


class _Stretch:
    """The time and the steps between the first and the last of its marks."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        self.seconds, self.steps = 0.0, 0

    def mark(self, steps: int) -> None:
        now = time.perf_counter()
        self._first = self._first or (now, steps)
        self.seconds, self.steps = now - self._first[0], steps - self._first[1]

    @property
    def seconds_a_step(self) -> float:
        return self.seconds / max(1, self.steps)


class _Stopwatch(StepCallback):
    """Times the warm-up and a stretch of learning, and then ends the run."""

    def __init__(self) -> None:
        self.warm_up, self.learning = _Stretch(), _Stretch()
        self._updates = 0

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        clock = module.clock
        if not clock.updates:
            self.warm_up.mark(clock.steps)
        elif clock.updates > self._updates >= _FIRST_UPDATES:
            self.learning.mark(clock.steps)
            module.trainer.should_stop = self.learning.seconds > SECONDS
        self._updates = clock.updates


def _seconds_an_episode(module: DQNModule, config: Config) -> float:
    """Of the untrained agent. If they do not end within `SECONDS`, they count as twice that."""
    protocol, began = own_protocol(config, 10), time.perf_counter()
    try:
        play_episodes(
            Agent.of(module), config, protocol, 0, lambda: time.perf_counter() > began + SECONDS
        )
    except StopRequestedError:
        return 2 * SECONDS / protocol.games
    return (time.perf_counter() - began) / protocol.games


def measure(config: Config, threads: int) -> Pace:
    keys: dict[str, Any] = config.model_dump() | {"total_steps": 10**9}
    keys["replay"]["warmup_steps"] = min(config.replay.warmup_steps, 200)
    keys["epsilon"] = dict(type(config.epsilon)(end=config.epsilon.end, anneal_steps=0))
    keys["eval"]["every_steps"] = None
    keys["trainer"] |= {"callbacks": [], "logger": []}
    brief, watch = load_config(keys, check_unused=False), _Stopwatch()
    module, threads = build_module(brief), config.threads or threads
    with quiet_libraries(), platform.using_threads(threads, module):
        where = platform.current(module, None) | {"threads": threads}
        data = DQNData(brief, emulator_processes=platform.emulator_processes(brief, where))
        build_trainer(brief, ".", [watch], DummyLogger(), TorchCheckpointIO()).fit(
            module, datamodule=data
        )
        episode = _seconds_an_episode(module, brief) if brief.needs_environment else 0.0
    return Pace(watch.warm_up.seconds_a_step, watch.learning.seconds_a_step, episode)
