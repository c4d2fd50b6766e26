"""Draws the rows of `lines.mean_lines` as a figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from dqn_pl.report.blocks import Chart
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import CLOCKS, counts, is_score
from dqn_pl.report.style import Style, grid, short_tick

_SPREADS = {
    "range": "mean and range of seeds",
    "ci": "mean and 95% interval",
    "none": "mean of seeds",
}
_TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}
_ROUND_STEPS = [1, 2, 2.5, 5, 10]


def chart(
    name: str,
    caption: str,
    lines: pd.DataFrame,
    styles: dict[str, Style],
    options: Options,
    y_label: str = "",
) -> Chart:
    """A point's column `panel` is its panel's title, and `line` is its key in `styles`."""
    x_label, _, x_column = CLOCKS[options.clock]
    numbers = lines[["label", "game", "metric", "x", "seeds", "mean", "low", "high"]]
    unit = 1
    if options.clock == "time":
        word = next((w for w, size in _TIME_UNITS.items() if lines.x.max() >= 3 * size), "seconds")
        x_label, unit = f"{x_label} ({word})", _TIME_UNITS[word]
    if y_label and lines.seeds.max() > 1:
        y_label += f"\n{_SPREADS[options.band]}"
    titles, legend = list(lines.panel.unique()) or ["No values"], _legend(lines, styles)
    figure, every_axes = grid(titles, [x_label], y_label, legend, options.width)
    for axes, (_, panel) in zip(every_axes, lines.groupby("panel", sort=False), strict=False):
        span = np.divide(options.range or (0, panel.x.max()), unit)
        _draw(axes, panel.assign(x=panel.x / unit), styles, span, options.band != "none")
    return Chart(name, caption, figure, numbers.rename(columns={"label": "variant", "x": x_column}))


def _legend(lines: pd.DataFrame, styles: dict[str, Style]) -> dict[str, Style]:
    """Of the lines that are drawn, with their numbers of seeds where those differ."""
    seeds = lines.groupby(["line", "game"]).seeds.max()
    drawn = [name for name in styles if name in seeds.index]
    if seeds.nunique() == 1:
        return {name: styles[name] for name in drawn}
    return {f"{name} (n = {counts(seeds[name])})": styles[name] for name in drawn}


def _draw(
    axes: Axes, panel: pd.DataFrame, styles: dict[str, Style], span: np.ndarray, bands: bool
) -> None:
    (start, end), lines = span, panel.groupby("line", sort=False)
    ticks = 3 if axes.bbox.width / axes.figure.dpi < 2 else 6  # in a small panel, and a large
    for index, (name, line) in enumerate(lines):
        # Markers are staggered, so that those of lines that lie together can all be seen.
        places = start + (np.arange(ticks + 1) + index / len(lines)) / ticks * (end - start)
        marked = np.searchsorted(line.x, places).clip(max=len(line) - 1).tolist()
        style: Style = styles[name] | {"markevery": marked if len(line) > 2 * ticks else 1}
        is_whole = line.seeds == line.seeds.max()
        if not is_whole.all():
            (thin,) = axes.plot(line.x, line["mean"], **style)
            thin.set_linewidth(0.5)
        axes.plot(line.x, line["mean"].where(is_whole), **style)
        if bands and len(line) == 1:
            axes.vlines(line.x, line.low, line.high, color=style["color"], linewidth=0.8)
        elif bands and line.seeds.max() > 1:
            axes.fill_between(line.x, line.low, line.high, color=style["color"], alpha=0.14, lw=0)
    axes.set_xlim(start, end + 0.025 * (end - start) or 1)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if end > 1000 else "{x:g}")
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=_ROUND_STEPS))
    axes.yaxis.set_major_locator(MaxNLocator(ticks + 1, steps=_ROUND_STEPS))
    _rescale(axes, panel)
    axes.yaxis.set_major_formatter(short_tick)


def _rescale(axes: Axes, panel: pd.DataFrame) -> None:
    """A logarithmic axis for a loss, and where one line that blew up would flatten the others."""
    metric, means = panel.metric.iloc[0], panel["mean"]
    peaks = means.abs().groupby(panel.line).max()
    if metric == "train/loss" and means.max() > 10 * means.min() > 0:
        axes.set_yscale("log")
    elif not is_score(metric) and peaks.max() > 50 * max(peaks.min(), 1):
        axes.set_yscale("symlog", linthresh=1)
    else:
        return
    axes.autoscale(axis="y")
    axes.locator_params("y", numticks=5)
    axes.yaxis.set_minor_formatter("")
    remark = axes.text(1, 1, "log scale", transform=axes.transAxes, ha="right", va="top", size=6)
    remark.set(zorder=4, bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5})
