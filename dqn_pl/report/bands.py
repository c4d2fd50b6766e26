"""Several seeds' curves, smoothed and laid on one axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dqn_pl.agent.estimates import half_width
from dqn_pl.report.history import (
    EVALUATION_SCORE,
    FINAL_SCORE,
    PER_EPISODE,
    Curve,
    History,
)

_WINDOWS = 50  # along a curve, by default
_FEWEST_WINDOWS = 8
_EPISODES_IN_A_WINDOW = 6  # one episode's score is mostly noise
_MOST_POINTS = 4000
_OVERSHOOT = 1.001  # a run with several environments ends a few steps past its budget


class Trace(NamedTuple):
    """One seed's metric against the figure's clock."""

    x: np.ndarray
    y: np.ndarray
    end: float  # its last window ends here
    final: Curve | None = None  # the final score, which is never smoothed

    @property
    def last(self) -> float:
        return max(self.end, float(self.final.steps[-1])) if self.final else self.end


def trace(history: History, metric: str, clock: str) -> Trace | None:
    """None if it lacks the metric or the clock. An evaluation curve ends at the final score."""
    nothing = Curve(np.empty(0), np.empty(0))
    curve = history.curves.get(metric, nothing)
    final = history.curves.get(FINAL_SCORE) if metric == EVALUATION_SCORE else None
    if (curve is nothing and not final) or (clock == "time" and not history.seconds):
        return None

    def on_clock(steps: np.ndarray) -> np.ndarray:
        if clock == "time" and history.seconds:
            known, seconds = history.seconds
            return np.asarray(np.interp(steps, np.append(0, known), np.append(0, seconds)))
        return steps * history.frame_skip if clock == "frames" else steps

    x = on_clock(curve.steps)
    end = on_clock(np.array([history.agent_steps])) if metric in PER_EPISODE else x
    ending = final and Curve(on_clock(final.steps), final.values)
    return Trace(x, curve.values, float(end[-1]) if len(end) else 0, ending)


def held_to_the_last(traces: list[Trace]) -> list[Trace]:
    """For wall time: a seed that has finished keeps its final score while slower ones go on."""
    last = max((one.last for one in traces), default=0)

    def held(one: Trace) -> Trace:
        if not one.final or one.end > one.final.steps[-1]:
            return one
        times, scores = one.final
        return one._replace(final=Curve(np.append(times, last), np.append(scores, scores[-1])))

    return [held(one) for one in traces]


def default_window(traces: Iterable[Trace], start: float, end: float, noisy: bool) -> float:
    """A round width that gives about fifty points, or fewer if episodes are scarce."""
    rows = max(int(np.sum((t.x >= start) & (t.x <= end))) for t in traces)
    windows = max(_FEWEST_WINDOWS, min(_WINDOWS, rows // _EPISODES_IN_A_WINDOW))
    if end <= start or (rows <= _WINDOWS and not noisy):
        return 0
    width = (end - start) / (windows if noisy else _WINDOWS)
    power = 10.0 ** math.floor(math.log10(width))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= width)


def window_means(x: np.ndarray, y: np.ndarray, window: float, end: float) -> Curve:
    """The mean of the rows in each window, placed at the window's end, as Dopamine does it."""
    if not window or not len(x):
        return Curve(x, y)
    # A last window that is less than half as wide would be mostly noise, so it joins its neighbour.
    last = max(1, round(end / window))
    numbers = np.clip(np.ceil(x / window), 1, last)
    firsts = np.flatnonzero(np.diff(numbers, prepend=0))
    if len(firsts) == len(x):
        return Curve(x, y)
    ends = np.where(numbers[firsts] == last, end, numbers[firsts] * window)
    return Curve(ends, np.add.reduceat(y, firsts) / np.diff(firsts, append=len(x)))


def _smoothed(one: Trace, window: float) -> Curve:
    x, y = window_means(one.x, one.y, window, one.end)
    if len(x) and one.end > x[-1]:  # its last episode was still going
        x, y = np.append(x, one.end), np.append(y, y[-1])
    if one.final:
        kept = (x < one.final.steps[0]) | (x > one.final.steps[-1])  # an extension goes on past it
        x, y = np.append(x[kept], one.final.steps), np.append(y[kept], one.final.values)
    # Episodes in several environments can end on one step.
    distinct, index = np.unique(x, return_inverse=True)
    return Curve(distinct, np.bincount(index, y) / np.bincount(index))


@dataclass
class Band:
    """A seed counts from its first point to its last, and is NaN elsewhere."""

    x: np.ndarray
    values: np.ndarray  # [seeds, points]
    is_smoothed: bool

    @classmethod
    def of(cls, traces: Sequence[Trace], window: float) -> "Band":
        curves = [_smoothed(one, window) for one in traces]
        x = np.unique(np.concatenate([curve.steps for curve in curves]))
        # Seeds log their first rows at slightly different points, and the line waits for them all.
        all_begun = max(curve.steps[0] for curve in curves)
        second = min(curve.steps[:2][-1] for curve in curves)
        if all_begun < max(second, x[-1] / _FEWEST_WINDOWS):
            x = x[x >= all_begun]
        if len(x) > _MOST_POINTS and len(curves) > 1:
            ends = [curve.steps[[0, -1]] for curve in curves]
            x = np.union1d(x[:: len(x) // _MOST_POINTS + 1], np.clip(ends, x[0], None))
        values = np.array([np.interp(x, *curve, left=np.nan, right=np.nan) for curve in curves])
        averaged = any(len(window_means(t.x, t.y, window, t.end).steps) < len(t.x) for t in traces)
        return cls(x, values, averaged)

    @property
    def seeds(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.values).sum(0))

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(np.nanmean(self.values, 0))

    def bounds(self, kind: str) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest seed, or for `ci` the 95% interval. NaN where one seed is left."""
        several = np.where(self.seeds > 1, 1, np.nan)
        if kind != "ci":
            return np.nanmin(self.values, 0) * several, np.nanmax(self.values, 0) * several
        seeds, mean = self.seeds * several, self.mean
        deviation = np.sqrt(np.nansum((self.values - mean) ** 2, 0) / (seeds - 1))
        half = half_width(deviation, seeds)
        return mean - half, mean + half

    def at(self, x: float) -> list[float]:
        """The value of each seed that has got that far."""
        values = (np.interp(x, self.x, seed, left=np.nan, right=np.nan) for seed in self.values)
        return [float(value) for value in values if np.isfinite(value)]

    def between(self, start: float, end: float) -> "Band | None":
        inside = (self.x >= start) & (self.x <= end * _OVERSHOOT)
        if not inside.any():
            return None
        return Band(self.x[inside], self.values[:, inside], self.is_smoothed)
