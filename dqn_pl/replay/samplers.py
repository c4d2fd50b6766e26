"""Which slots of the ring make the next batch."""

from typing import Any

import numpy as np

from dqn_pl.config.sections.learning import ReplayConfig
from dqn_pl.replay.sum_tree import SumTree

_SMALLEST_ERROR = 1e-6  # so that a transition with no error can still be drawn


class Uniform:
    """The newest `held_back` transitions are not drawn."""

    def __init__(self, config: ReplayConfig, rng: np.random.Generator, held_back: int = 0) -> None:
        self._config, self._rng, self._held_back = config, rng, held_back

    def added(self, index: int) -> None:
        """A transition has been stored, after `index` others."""

    def draw(self, added: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Slots and their importance weights, after `added` transitions and `steps` in all."""
        size, slots = self._config.batch_size, self._config.slots
        drawn = self._rng.integers(min(added, slots) - self._held_back, size=size)
        if self._held_back:
            drawn = (max(0, added - slots) + drawn) % slots  # counted from the oldest
        return drawn, np.ones(size)

    def update(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """The learner found these errors."""

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]


class Newest(Uniform):
    """No replay: the newest transitions, in order."""

    def draw(self, added: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        size = self._config.batch_size
        return np.arange(added - size, added) % self._config.slots, np.ones(size)


class Prioritized(Uniform):
    """Proportional and stratified (Schaul et al. 2016, Algorithm 1 and appendix B.2.1)."""

    def __init__(self, config: ReplayConfig, rng: np.random.Generator, held_back: int = 0) -> None:
        super().__init__(config, rng, held_back)
        self._tree = SumTree(config.slots)
        self._highest = 1.0
        # Whether each changed slot may be drawn. They enter the tree together, at its next use.
        self._new: dict[int, bool] = {}

    def added(self, index: int) -> None:
        self._new[index % self._config.slots] = False
        if index >= self._held_back:
            self._new[(index - self._held_back) % self._config.slots] = True

    def _enter_new(self) -> None:
        if self._new:
            slots, ready = np.array(list(self._new.items())).T
            self._tree.set(slots, ready * self._highest)
            self._new = {}

    def draw(self, added: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        self._enter_new()
        size = self._config.batch_size
        strata = (np.arange(size) + self._rng.random(size)) / size
        slots = self._tree.find(strata * self._tree.total)
        weights = self._tree.leaves[slots] ** -self.importance_exponent(steps)
        return slots, weights / weights.max()

    def importance_exponent(self, steps: int) -> float:
        """The paper's beta, which rises to 1 from the end of warm-up."""
        start, length = self._config.importance_start, self._config.importance_anneal_steps
        step = max(0, steps - self._config.warmup_steps)
        if length is None:
            return start
        return 1.0 if step >= length else start + (1.0 - start) * step / length

    def update(self, slots: np.ndarray, errors: np.ndarray) -> None:
        # A diverged run is stopped elsewhere; until then its NaNs must not break the tree.
        sizes = np.nan_to_num(np.abs(errors)).astype(np.float64) + _SMALLEST_ERROR
        priorities = sizes**self._config.priority_exponent
        self._tree.set(slots, priorities)
        self._highest = max(self._highest, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        self._enter_new()
        return super().state_dict() | {"priorities": self._tree.leaves, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._tree.set(np.arange(len(state["priorities"])), state["priorities"])
        self._highest = state["highest"]


def build_sampler(config: ReplayConfig, rng: np.random.Generator, held_back: int) -> Uniform:
    if not config.enabled:
        return Newest(config, rng)
    return (Prioritized if config.prioritized else Uniform)(config, rng, held_back)
