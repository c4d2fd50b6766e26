"""Which transitions make the next batch. An index counts the transitions stored before."""

from typing import Any

import numpy as np

from dqn_pl.config import Config
from dqn_pl.replay.sum_tree import SumTree
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import instantiate

_SMALLEST_ERROR = 1e-6  # so that a transition with no error can still be drawn


class Sampler:
    """Draws uniformly. `replay.sampler` names a subclass, built as Class(config, **init_args)."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.rng = seeds.generator(config.seed, "sampling")

    def added(self, index: int) -> None:
        """This transition can now be drawn."""

    def draw(self, stored: range, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """A batch of indices from `stored`, and their importance weights, after `steps` steps."""
        size = self.config.replay.batch_size
        drawn = self.rng.integers(len(stored), size=size)
        if len(stored) == self.config.replay.slots:  # stored runs' seeds draw slots of a full ring
            return indices_of(drawn, stored.start, len(stored)), np.ones(size)
        return stored.start + drawn, np.ones(size)

    def update(self, indices: np.ndarray, errors: np.ndarray) -> None:
        """The learner found these errors for the last batch."""

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]


class Newest(Sampler):
    """No replay: the newest transitions, in order."""

    def draw(self, stored: range, steps: int) -> tuple[np.ndarray, np.ndarray]:
        size = self.config.replay.batch_size
        return np.arange(stored.stop - size, stored.stop), np.ones(size)


class Prioritized(Sampler):
    """Proportional and stratified (Schaul et al. 2016, Algorithm 1 and appendix B.2.1)."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._slots, self._held_back = config.replay.slots, steps_held_back(config)
        self._tree = SumTree(self._slots)
        self._highest = 1.0
        # Whether each changed slot may be drawn. They enter the tree together, at its next use.
        self._new: dict[int, bool] = {}

    def added(self, index: int) -> None:
        self._new[(index + self._held_back) % self._slots] = False  # just overwritten
        self._new[index % self._slots] = True

    def _enter_new(self) -> None:
        if self._new:
            slots, ready = np.array(list(self._new.items())).T
            self._tree.set(slots, ready * self._highest)
            self._new = {}

    def draw(self, stored: range, steps: int) -> tuple[np.ndarray, np.ndarray]:
        self._enter_new()
        size = self.config.replay.batch_size
        strata = (np.arange(size) + self.rng.random(size)) / size
        slots = self._tree.find(strata * self._tree.total)
        weights = self._tree.leaves[slots] ** -self.importance_exponent(steps)
        return indices_of(slots, stored.start, self._slots), weights / weights.max()

    def importance_exponent(self, steps: int) -> float:
        """The paper's beta, which rises to 1 from the end of warm-up."""
        replay = self.config.replay
        if replay.importance_anneal_steps is None:
            return replay.importance_start
        step = max(0, steps - replay.warmup_steps)
        ends = 0, replay.importance_anneal_steps
        return float(np.interp(step, ends, (replay.importance_start, 1.0)))

    def update(self, indices: np.ndarray, errors: np.ndarray) -> None:
        # A diverged run is stopped elsewhere; until then its NaNs must not break the tree.
        sizes = np.nan_to_num(np.abs(errors)).astype(np.float64) + _SMALLEST_ERROR
        priorities = sizes**self.config.replay.priority_exponent
        self._tree.set(indices % self._slots, priorities)
        self._highest = max(self._highest, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        self._enter_new()
        return super().state_dict() | {"priorities": self._tree.leaves, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        priorities = state["priorities"][: self._slots]
        self._tree.set(np.arange(len(priorities)), priorities)
        self._highest = state["highest"]


def indices_of(slots: np.ndarray, oldest: int, capacity: int) -> np.ndarray:
    """The indices of the transitions in these slots of a ring whose oldest has index `oldest`."""
    return np.asarray(oldest + (slots - oldest) % capacity)


def steps_held_back(config: Config) -> int:
    """The newest transitions wait until a whole window starts at them. Offline, no more come."""
    return 0 if config.replay.offline else config.replay.steps_held_back(config.env.num_envs)


def build_sampler(config: Config) -> Sampler:
    if own := config.replay.sampler:
        sampler = instantiate(own.class_path, config, **own.init_args)
        if not isinstance(sampler, Sampler):
            raise InputError(f"replay.sampler: {own.class_path} should subclass dqn_pl.Sampler.")
        return sampler
    if not config.replay.enabled:
        return Newest(config)
    return Prioritized(config) if config.replay.prioritized else Sampler(config)
