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
_EPISODES_IN_A_WINDOW = 6  # one episode's score is mostly noise
_FEWEST_ITERATIONS = 2  # below this many, ours are not averaged over Dopamine's iterations
_MOST_POINTS = 4000
_OVERSHOOT = 1.001  # a run with several environments ends a few steps past its budget


def smoothed(comparison: Comparison, metrics: Sequence[str], options: Options) -> pd.DataFrame:
    """Each seed's points: run, x and value, with its game, metric, label, baseline and window."""
    rows = _rows_on_the_axis(comparison, metrics, options.clock)
    logged = rows[~rows.is_final].assign(window=float(options.smooth or 0))
    if options.smooth is None:
        for _, panel in logged.groupby(["game", "metric"]):
            logged.loc[panel.index, "window"] = _default_window(panel, options)
    points = _window_means(logged)
    # A seed whose last episode was still going keeps its value to its end.
    last = points.groupby(_CURVE).tail(1)
    points = _in_order(points, last.assign(x=last.end), rows[rows.is_final].assign(window=0.0))
    if options.clock == "time":  # a finished seed keeps its final score while slower ones go on
        last = points.groupby(_CURVE).tail(1)
        slowest = last.groupby(LINE).x.transform("max")
        points = _in_order(points, last.assign(x=slowest)[last.is_final])
    return points[["run", *LINE, "baseline", "window", "x", "value"]]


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


def _in_order(*parts: pd.DataFrame) -> pd.DataFrame:
    """Where parts have the same point, the later one counts."""
    points = pd.concat(parts).drop_duplicates(_POINT, keep="last")
    return points.sort_values(_POINT, ignore_index=True)


def _default_window(panel: pd.DataFrame, options: Options) -> float:
    """A round width that gives about fifty points, or fewer if episodes are scarce."""
    ours = panel[panel.baseline == ""]
    leading = panel if ours.empty else ours
    start, end = options.range or (0, math.inf)
    end = min(end, leading.end.max())
    longest = max(leading.run[leading.x.between(start, end)].value_counts(), default=0)
    windows = _WINDOWS
    if panel.metric.iloc[0] in PER_EPISODE:
        windows = min(_WINDOWS, max(_FEWEST_WINDOWS, longest // _EPISODES_IN_A_WINDOW))
    elif longest <= _WINDOWS:
        return 0
    if end <= start:
        return 0
    width = (end - start) / windows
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


def values_at(points: pd.DataFrame, x: np.ndarray) -> pd.DataFrame:
    """One line's seeds at these x. A seed counts from its first point to its last."""
    seeds = [seed for _, seed in points.groupby("run")]
    values = [np.interp(x, seed.x, seed.value, left=np.nan, right=np.nan) for seed in seeds]
    return pd.DataFrame({"x": np.tile(x, len(seeds)), "value": np.concatenate(values)})


def mean_lines(points: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The points that are drawn: game, metric, label, window, x, seeds, mean, low and high."""
    aligned = [
        values_at(line, _axis(line)).assign(**dict(zip(LINE, key, strict=True)))
        for key, line in points.groupby(LINE, sort=False)
    ]
    seeds = pd.concat(aligned or [points]).groupby([*LINE, "x"], sort=False).value
    lines = seeds.agg(seeds="count", mean="mean", low="min", high="max", std="std").reset_index()
    if options.band == "ci":
        margin = half_width(lines["std"], lines.seeds)
        lines["low"], lines["high"] = lines["mean"] - margin, lines["mean"] + margin
    lines.loc[lines.seeds < 2, ["low", "high"]] = np.nan
    lines = lines.join(points.groupby(LINE)[["baseline", "window"]].max(), on=LINE)

    start, end = options.range or (0, _reach(lines))
    return lines[(lines.x >= start) & (lines.x <= end * _OVERSHOOT)].drop(columns="std")


def _axis(line: pd.DataFrame) -> np.ndarray:
    """The x at which a line's seeds are averaged."""
    x, seeds = np.unique(line.x), line.groupby("run").x
    # Seeds log their first rows at slightly different points, and the line waits for them all.
    all_begun, second = seeds.first().max(), seeds.nth(1).min()
    if all_begun < np.nanmax([second, x[-1] / _FEWEST_WINDOWS]):
        x = x[x >= all_begun]
    if len(x) > _MOST_POINTS and seeds.ngroups > 1:
        x = np.union1d(x[:: len(x) // _MOST_POINTS + 1], seeds.last())
    return x


def _reach(lines: pd.DataFrame) -> pd.Series:
    """For each point, where its panel ends: it shows our runs, and enough of each baseline."""
    panels, is_ours = [lines.game, lines.metric], lines.baseline == ""
    has_ours = is_ours.groupby(panels).transform("any")
    is_needed = is_ours | ~has_ours | (lines.groupby(LINE).cumcount() < 2)
    return lines.x.where(is_needed).groupby(panels).transform("max")
