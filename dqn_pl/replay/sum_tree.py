"""A sum tree that works on whole batches."""

import numpy as np

_FAN_OUT = 32  # wide, because each level costs a few numpy calls whatever its width


class SumTree:
    """Sums are recomputed from their children, never adjusted, so rounding does not build up."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first; a row holds one parent's children
        while not self._levels or size > 1:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
        self.leaves = self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[indices] = values
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            indices = indices // _FAN_OUT
            if len(indices) > len(children):
                indices = np.unique(indices)
            parents.reshape(-1)[indices] = children[indices].sum(1)

    def find(self, masses: np.ndarray) -> np.ndarray:
        """The leaf in which each cumulative mass falls. Never a leaf of zero."""
        nodes, rows = np.zeros(len(masses), np.int64), np.arange(len(masses))
        for level in reversed(self._levels):
            ends = level[nodes].cumsum(1)
            masses = np.minimum(masses, np.nextafter(ends[:, -1], 0))
            child = (ends <= masses[:, None]).sum(1)
            masses = masses - np.where(child > 0, ends[rows, child - 1], 0)
            nodes = nodes * _FAN_OUT + child
        return nodes
