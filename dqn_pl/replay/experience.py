"""The source of batches: what the loop stores its steps in, and learns from."""

import abc
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dqn_pl.envs import Step
from dqn_pl.replay.batch import Batch, Windows


class Episode(NamedTuple):
    score: float  # the environment's own rewards, unclipped and over all lives
    steps: int
    success: float | None = None  # `info["is_success"]` at its end


class AgentStep(NamedTuple):
    """One action in one environment, and what came of it."""

    env_index: int
    action: int
    step: Step
    extras: Mapping[str, np.ndarray]  # from the policy
    finished: Episode | None = None  # the episode that this step ended
    first_frame: np.ndarray | None = None  # of the episode that began in its place


class Experience(abc.ABC):
    """The loop stores a step of every environment, and then samples until no update is due."""

    def reserve(self, transitions: int) -> None:  # noqa: B027
        """A dataset of this many steps is about to be added, before anything else."""

    def store(self, steps: Iterable[AgentStep]) -> None:
        for env_index, action, step, extras, _, first_frame in steps:
            self.add(env_index, action, step, **extras)
            if first_frame is not None:
                self.begin_episode(env_index, first_frame)

    @abc.abstractmethod
    def begin_episode(self, env_index: int, frame: np.ndarray) -> None:
        """This environment has been reset. A frame is one observation, before any stacking."""

    @abc.abstractmethod
    def add(self, env_index: int, action: int, step: Step, /, **extras: np.ndarray) -> None:
        """It took `action` at its last frame, and reached `step.frame`."""

    @abc.abstractmethod
    def updates_due(self, steps: int) -> int:
        """A running total: all the updates from the run's start until it has taken `steps`.

        It must depend on `steps` alone, since it is also asked about the end of the run.
        """

    @abc.abstractmethod
    def sample(self, steps: int) -> Batch | Windows:
        """The next minibatch, on the CPU, of a run that has taken `steps`."""

    def update_priorities(self, losses: Tensor, errors: Tensor) -> None:  # noqa: B027
        """The learner found these, each [B], for the last minibatch."""

    @abc.abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that a resume needs, as arrays, numbers and text in lists and dicts."""

    @abc.abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
