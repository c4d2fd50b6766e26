"""One agent's published curves on one game."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dqn_pl.report.history import Curve, History


class Point(NamedTuple):
    """A row of curves.csv."""

    variant: str
    game: str
    seed: Any
    metric: str
    agent_steps: float
    value: float


@dataclass(eq=False)
class Baseline:
    label: str
    game: str
    histories: dict[Any, History]  # by seed
    file: Path
    is_dopamine: bool

    @property
    def variant(self) -> str:
        return self.label


def gather(points: Iterable[Point], file: Path, is_dopamine: bool) -> list[Baseline]:
    curves: dict[tuple[Any, ...], list[tuple[float, float]]] = defaultdict(list)
    for point in points:
        curves[point[:4]].append((point.agent_steps, point.value))
    baselines: dict[tuple[str, str], Baseline] = {}
    for (variant, game, seed, metric), pairs in curves.items():
        empty = Baseline(variant, game, {}, file, is_dopamine)
        history = baselines.setdefault((variant, game), empty).histories.setdefault(seed, History())
        steps, values = np.array(sorted(pairs, key=lambda pair: pair[0]), float).T
        history.curves[metric] = Curve(steps, values)
        history.agent_steps = max(history.agent_steps, steps[-1])
    return list(baselines.values())
