"""Draws the rows of `lines.mean_lines` as a figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, SymmetricalLogLocator

from dqn_pl.report.blocks import Chart
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import CLOCKS, counts, is_score
from dqn_pl.report.style import Style, grid, short_tick

_MARKERS_ON_A_LINE = 8
_SPREADS = {
    "range": "mean and range of seeds",
    "ci": "mean and 95% interval",
    "none": "mean of seeds",
}
_TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}
_REMARK: Style = {
    "size": 6,
    "zorder": 4,
    "bbox": {"fc": "white", "alpha": 0.7, "lw": 0, "pad": 0.5},
}
_ROUND_STEPS = [1, 2, 2.5, 5, 10]


def chart(
    name: str,
    caption: str,
    panels: dict[str, pd.DataFrame],
    styles: dict[str, Style],
    options: Options,
    y_label: str = "",
    by: str = "label",
) -> Chart:
    """`panels` are by title. Each value of the column `by` is a line, in its one of `styles`."""
    every = pd.concat(panels.values())
    x_label, _, x_column = CLOCKS[options.clock]
    unit = 1
    if options.clock == "time":
        word = next((w for w, size in _TIME_UNITS.items() if every.x.max() >= 3 * size), "seconds")
        x_label, unit = f"{x_label} ({word})", _TIME_UNITS[word]
    if y_label and every.seeds.max() > 1:
        y_label += f"\n{_SPREADS[options.band]}"
    figure, all_axes = grid(
        list(panels), [x_label], y_label, _legend(every, styles, by), options.width
    )
    for axes, lines in zip(all_axes, panels.values(), strict=True):
        if lines.empty:
            axes.text(0.5, 0.5, "no values", transform=axes.transAxes, ha="center", color="0.4")
            axes.set(xticks=[], yticks=[])
        else:
            span = np.divide(options.range or (0, lines.x.max()), unit)
            _draw(axes, lines.assign(x=lines.x / unit), styles, by, span, options.band != "none")
    numbers = every[["label", "game", "metric", "x", "seeds", "mean", "low", "high"]]
    return Chart(name, caption, figure, numbers.rename(columns={"label": "variant", "x": x_column}))


def _legend(lines: pd.DataFrame, styles: dict[str, Style], by: str) -> dict[str, Style]:
    """Of the lines that are drawn, with their numbers of seeds where those differ."""
    seeds = lines.groupby([by, "game"]).seeds.max()
    drawn = [name for name in styles if name in seeds.index]
    if seeds.nunique() == 1:
        return {name: styles[name] for name in drawn}
    return {f"{name} (n = {counts(seeds[name])})": styles[name] for name in drawn}


def _draw(
    axes: Axes,
    lines: pd.DataFrame,
    styles: dict[str, Style],
    by: str,
    span: np.ndarray,
    bands: bool,
) -> None:
    is_small = axes.bbox.width / axes.figure.dpi < 2
    (start, end), groups = span, lines.groupby(by, sort=False)
    for index, (name, line) in enumerate(groups):
        style, markers = styles[name], _MARKERS_ON_A_LINE
        if is_small:
            style = style | {"linewidth": 0.75 * style["linewidth"], "markersize": 2.5}
            markers //= 2
        # Markers are staggered, so that those of lines that lie together can all be seen.
        places = start + (np.arange(markers) + index / len(groups)) / markers * (end - start)
        marked = np.searchsorted(line.x, [*places, end]).clip(max=len(line) - 1).tolist()
        _line(axes, line, style | {"markevery": marked if len(line) > markers else 1}, end - start)
        if bands and len(line) == 1:
            axes.vlines(line.x, line.low, line.high, color=style["color"], linewidth=0.8)
        elif bands and line.seeds.max() > 1:
            axes.fill_between(line.x, line.low, line.high, color=style["color"], alpha=0.14, lw=0)
    axes.set_xlim(start, end + 0.025 * (end - start) or 1)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if end > 1000 else "{x:g}")
    axes.xaxis.set_major_locator(MaxNLocator(3 if is_small else 6, steps=_ROUND_STEPS))
    axes.yaxis.set_major_locator(MaxNLocator(4 if is_small else 6, steps=_ROUND_STEPS))
    axes.yaxis.set_major_formatter(short_tick)
    if not is_score(metric := lines.metric.iloc[0]):
        _rescale(axes, metric, lines, by)


def _line(axes: Axes, line: pd.DataFrame, style: Style, span: float) -> None:
    """The mean. Where some seeds are absent it is thinner, and says how many are left."""
    x, mean, seeds = line.x.to_numpy(), line["mean"].to_numpy(), line.seeds.to_numpy()
    is_whole = seeds == seeds.max()
    if is_whole.all():
        axes.plot(x, mean, **style)
        return
    axes.plot(x, mean, **style | {"linewidth": 0.6 * style["linewidth"]})
    axes.plot(x, np.where(is_whole, mean, np.nan), **style)
    labelled_at = np.inf
    for at in np.flatnonzero(np.diff(seeds))[::-1]:
        axes.plot(x[at], mean[at], "|", color=style["color"], markersize=7, markeredgewidth=0.8)
        if labelled_at - x[at] > span / 12:  # several in one place could not be read
            labelled_at = x[at]
            axes.annotate(
                f"n={seeds[at + 1]}",
                (x[at], mean[at]),
                xytext=(0, 5),
                textcoords="offset points",
                ha="center",
                color=style["color"],
                **_REMARK,
            )


def _rescale(axes: Axes, metric: str, lines: pd.DataFrame, by: str) -> None:
    """A logarithmic axis for a loss, and where one line that blew up would flatten the others."""
    peaks = lines["mean"].abs().groupby(lines[by]).max()
    if metric == "train/loss" and lines["mean"].max() > 10 * lines["mean"].min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=5))
    elif peaks.max() > 50 * max(peaks.min(), 1):
        axes.set_yscale("symlog", linthresh=1)
        locator = SymmetricalLogLocator(base=10, linthresh=1)
        locator.set_params(numticks=5)
        axes.yaxis.set_major_locator(locator)
    else:
        return
    axes.autoscale(axis="y")
    axes.yaxis.set_major_formatter(short_tick)
    axes.yaxis.set_minor_formatter("")
    axes.annotate("log scale", (1, 1), xycoords="axes fraction", ha="right", va="top", **_REMARK)
