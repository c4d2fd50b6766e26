"""Intervals over seeds, and the aggregates of Agarwal et al. 2021 (arXiv 2108.13264)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special  # scipy.stats takes a second to import

from dqn_pl.support import terminal

_RESAMPLES = 2000

Games = Sequence[np.ndarray]  # for each game, scores with the seeds on the last axis


class Estimate(NamedTuple):
    """A value with its 95% interval. One sample gives no interval."""

    value: float
    interval: tuple[float, float] | None

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and self.interval[0] * self.interval[1] > 0

    def text(self, show: Callable[[float], str] = terminal.number) -> str:
        bounds = f" [{', '.join(map(show, self.interval))}]" if self.interval else ""
        return show(self.value) + bounds


def half_width(deviation: ArrayLike, samples: ArrayLike) -> np.ndarray:
    """Of a mean's 95% interval. Student's t, as a bootstrap over three seeds is far too narrow."""
    count = np.asarray(samples)
    return np.asarray(special.stdtrit(count - 1, 0.975) * deviation / np.sqrt(count))


def mean_interval(samples: Sequence[float]) -> Estimate:
    mean = float(np.mean(samples))
    if len(samples) < 2:
        return Estimate(mean, None)
    half = float(half_width(np.std(samples, ddof=1), len(samples)))
    return Estimate(mean, (mean - half, mean + half))


def median(games: Games) -> np.ndarray:
    """Over games, of each game's mean."""
    return np.asarray(np.median([game.mean(-1) for game in games], axis=0))


def interquartile_mean(games: Games) -> np.ndarray:
    """Of the middle half of all runs."""
    runs = np.sort(np.concatenate(games, -1))
    quarter = runs.shape[-1] // 4
    return np.asarray(runs[..., quarter : runs.shape[-1] - quarter].mean(-1))


def probability_of_improvement(ours: Games, theirs: Games) -> np.ndarray:
    """That a run of ours beats one of theirs on a random game; a tie counts half."""
    signs = (np.sign(a[..., :, None] - b[..., None, :]) for a, b in zip(ours, theirs, strict=True))
    return np.asarray(np.mean([(sign.mean((-2, -1)) + 1) / 2 for sign in signs], axis=0))


def stratified_bootstrap(statistic: Callable[..., np.ndarray], *agents: Games) -> Estimate:
    """A percentile interval, resampling seeds within each game."""
    value = float(statistic(*agents))
    if any(len(game) < 2 for games in agents for game in games):
        return Estimate(value, None)
    rng = np.random.default_rng(0)
    resampled = [[rng.choice(game, (_RESAMPLES, len(game))) for game in games] for games in agents]
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5])
    return Estimate(value, (float(low), float(high)))
