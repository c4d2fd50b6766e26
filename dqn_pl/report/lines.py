"""From logged values to a figure's lines: smooth each seed, then take the mean over seeds."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dqn_pl.agent.estimates import half_width
from dqn_pl.report.baselines import dopamine
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.curves import EVALUATION_SCORE, FINAL_SCORE, PER_EPISODE
from dqn_pl.report.options import Options

# The columns that pick out a figure's line, one seed's curve, and a point on that curve.
LINE, _CURVE, _POINT = ["game", "metric", "label"], ["run", "metric"], ["run", "metric", "x"]
_WINDOWS, _FEWEST_WINDOWS = 50, 8  # along a curve, by default
_ROWS_IN_A_WINDOW = 6  # one episode's score is mostly noise
_FEWEST_ITERATIONS = 2  # below this many, ours are not averaged over Dopamine's iterations
_OVERSHOOT = 1.001  # a run with several environments ends a few steps past its budget


def mean_lines(comparison: Comparison, metrics: Sequence[str], options: Options) -> pd.DataFrame:
    """A row for each drawn point: its line, x, seeds, mean, margin, low, high and window."""
    points = _smoothed(_rows_on_the_axis(comparison, metrics, options.clock), options)
    aligned = [
        _on_one_axis(line).assign(**dict(zip(LINE, key, strict=True)))
        for key, line in points.groupby(LINE, sort=False)
    ]
    seeds = pd.concat(aligned or [points]).groupby([*LINE, "x"], sort=False).value
    lines = seeds.agg(seeds="count", mean="mean", low="min", high="max").reset_index()
    lines["margin"] = half_width(seeds.std().to_numpy(), lines.seeds)
    if options.band == "ci":
        lines["low"], lines["high"] = lines["mean"] - lines.margin, lines["mean"] + lines.margin
    lines.loc[lines.seeds < 2, ["low", "high"]] = np.nan
    lines = lines.join(points.groupby(LINE)[["baseline", "window"]].max(), on=LINE)

    # Unless a range is given, a panel shows all of our runs, and enough of a baseline for a line.
    is_needed = lines.baseline.eq("") | (lines.groupby(LINE).cumcount() < 2)
    reach = lines.x.where(is_needed).groupby([lines.game, lines.metric]).transform("max")
    start, end = options.range or (0, reach)
    return lines[(lines.x >= start) & (lines.x <= end * _OVERSHOOT)]


def _rows_on_the_axis(comparison: Comparison, metrics: Sequence[str], clock: str) -> pd.DataFrame:
    """The rows of `curves` that are needed, with their `x` and the `end` of their curve."""
    runs, curves = comparison.shown, comparison.curves
    rows = curves[curves.metric.isin([*metrics, FINAL_SCORE]) & curves.run.isin(runs.index)]
    rows = rows.join(runs[["game", "label", "baseline", "frame_skip"]], on="run")
    rows = rows.assign(x=_on_clock(rows, clock), is_final=rows.metric == FINAL_SCORE)
    # The evaluation score's curve ends at the final score, as the table gives it.
    endings = rows[rows.is_final].assign(metric=EVALUATION_SCORE)
    rows = pd.concat([rows.astype({"metric": str}), endings], ignore_index=True)
    rows = rows[rows.metric.isin(metrics) & rows.x.notna()]
    # Episodes are played until the run ends. Any other curve ends with its last row.
    run_ends = rows.run.map(_on_clock(runs, clock))
    last_rows = rows.groupby([*_CURVE, "is_final"]).x.transform("max")
    return rows.assign(end=run_ends.where(rows.metric.isin(PER_EPISODE), last_rows))


def _on_clock(rows: pd.DataFrame, clock: str) -> pd.Series:
    if clock == "time":
        return rows.wall_seconds
    return rows.agent_steps * (rows.frame_skip if clock == "frames" else 1.0)


def _smoothed(rows: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Each seed's points, in order. A final score is never averaged with others."""
    logged = rows[~rows.is_final].assign(window=float(options.smooth or 0))
    if options.smooth is None:
        for _, panel in logged.groupby(["game", "metric"]):
            logged.loc[panel.index, "window"] = _default_window(panel, options)
    points, finals = _window_means(logged), rows[rows.is_final].assign(window=0.0)
    # A seed whose last episode was still going keeps its value to its end.
    last = points.groupby(_CURVE).tail(1)
    parts = [points, last.assign(x=last.end), finals]
    if options.clock == "time":  # a finished seed keeps its final score while slower ones go on
        parts.append(finals.assign(x=rows.groupby(LINE).x.transform("max")[finals.index]))
    return pd.concat(parts).drop_duplicates(_POINT, keep="last").sort_values(_POINT)


def _default_window(panel: pd.DataFrame, options: Options) -> float:
    """A round width that gives about fifty points, or fewer if rows are scarce."""
    ours = panel[panel.baseline == ""]
    leading = panel if ours.empty else ours
    start, end = options.range or (0, math.inf)
    end = min(end, leading.end.max())
    longest = max(leading.run[leading.x.between(start, end)].value_counts(), default=0)
    if end <= start or (longest <= _WINDOWS and panel.metric.iloc[0] not in PER_EPISODE):
        return 0
    width = (end - start) / np.clip(longest // _ROWS_IN_A_WINDOW, _FEWEST_WINDOWS, _WINDOWS)
    power = 10.0 ** math.floor(math.log10(width))
    width = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= width)
    iteration = dopamine.ITERATION_STEPS * (dopamine.FRAME_SKIP if options.clock == "frames" else 1)
    if "dopamine" in set(panel.baseline) and end - start >= _FEWEST_ITERATIONS * iteration:
        return max(width, iteration)  # so that both sides lag alike
    return float(width)


def _window_means(rows: pd.DataFrame) -> pd.DataFrame:
    """The mean of the rows in each window, placed at the window's end, as Dopamine does it."""
    width = rows.window.where(rows.window > 0)
    # A last window that is less than half as wide would be mostly noise, so it joins its neighbour.
    last = (rows.end / width).round().clip(lower=1)
    number = np.ceil(rows.x / width).clip(lower=1)
    moved = rows.assign(x=(number * width).where(number < last, rows.end))
    # A curve with at most one row in each window is left as it is.
    shares = moved.duplicated(_POINT) & width.notna()
    is_averaged = shares.groupby([rows.run, rows.metric]).transform("any")
    rows = rows.assign(x=moved.x.where(is_averaged, rows.x), window=rows.window * is_averaged)
    return rows.assign(value=rows.groupby(_POINT).value.transform("mean")).drop_duplicates(_POINT)


def _on_one_axis(line: pd.DataFrame) -> pd.DataFrame:
    """Each seed's value at every x of the line, from the seed's first point to its last."""
    x, seeds = np.unique(line.x), [seed for _, seed in line.groupby("run")]
    # Seeds log their first rows at slightly different points, and the line waits for them all.
    all_begun = max(seed.x.iloc[0] for seed in seeds)
    if all_begun < max(x[-1] / _FEWEST_WINDOWS, min(seed.x.head(2).max() for seed in seeds)):
        x = x[x >= all_begun]
    values = [np.interp(x, seed.x, seed.value, left=np.nan, right=np.nan) for seed in seeds]
    return pd.DataFrame({"x": np.tile(x, len(seeds)), "value": np.concatenate(values)})
