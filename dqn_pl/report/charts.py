"""Draws panels as figures."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, SymmetricalLogLocator

from dqn_pl.config.identity import slug
from dqn_pl.report.bands import Band
from dqn_pl.report.blocks import Chart, Rows
from dqn_pl.report.options import Options
from dqn_pl.report.panels import Panel
from dqn_pl.report.quantities import CLOCKS, counts, game_title, is_score, metric_label
from dqn_pl.report.style import COLOURS, Style, grid
from dqn_pl.runs.study import TuningRecord

_MARKERS_ON_A_LINE = 8
_SPREADS = {
    "range": "mean and range of seeds",
    "ci": "mean and 95% interval",
    "none": "mean of seeds",
}
_TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}


def chart(
    name: str, caption: str, panels: list[Panel], styles: dict[str, Style], options: Options
) -> Chart:
    figure, rows = grid(len(panels), options.width, _legend(panels, styles))
    every = [axes for row in rows for axes in row]
    one_metric = len({panel.metric for panel in panels}) == 1
    axis, unit = CLOCKS[options.clock][0], 1
    if options.clock == "time":
        end = max(panel.range[1] for panel in panels)
        word = next((w for w, size in _TIME_UNITS.items() if end >= 3 * size), "seconds")
        axis, unit = f"{axis} ({word})", _TIME_UNITS[word]
    for axes, panel in zip(every, panels, strict=True):
        _draw(axes, panel, styles, options, unit, is_small=options.width / len(rows[0]) < 2.5)
        if one_metric or len({panel.game for panel in panels}) > 1:
            axes.set_title(game_title(panel.game))
        if panel.note:
            axes.set_title(", ".join(filter(None, [axes.get_title("left"), panel.note])))
        if not one_metric:
            axes.set_ylabel(textwrap.fill(metric_label(panel.metric), 24, max_lines=3), size=7)
    for axes in rows[-1]:
        axes.set_xlabel(axis)
    if one_metric:
        label = textwrap.fill(metric_label(panels[0].metric), 32, max_lines=2)
        if any(band.seeds.max() > 1 for panel in panels for band in panel.drawn.values()):
            label += f"\n{_SPREADS[options.band]}"
        if len(rows) == 1:
            every[0].set_ylabel(label, size=8 if len(every) < 3 else 7)
        else:
            figure.supylabel(label, multialignment="center")
    return Chart(name, caption, figure, _numbers(panels, options))


def _legend(panels: list[Panel], styles: dict[str, Style]) -> dict[str, Style]:
    """Of the lines that are drawn, with their numbers of seeds where those differ."""
    seeds: dict[str, list[int]] = {label: [] for label in styles}
    for panel in panels:
        for one, band in panel.drawn.items():
            seeds[one.label].append(int(band.seeds.max()))
    differ = len({count for own in seeds.values() for count in own}) > 1
    return {
        label + (f" (n = {counts(own)})" if differ else ""): styles[label]
        for label, own in seeds.items()
        if own
    }


def _draw(
    axes: Axes, panel: Panel, styles: dict[str, Style], options: Options, unit: int, is_small: bool
) -> None:
    drawn, (start, end) = panel.drawn, np.divide(panel.range, unit)
    for index, (one, band) in enumerate(drawn.items()):
        style, x = styles[one.label], band.x / unit
        if is_small:
            style = style | {"linewidth": 0.75 * style["linewidth"], "markersize": 2.5}
        # Markers are staggered, so that those of lines that lie together can all be seen.
        marks = (np.arange(_MARKERS_ON_A_LINE) + index / len(drawn)) / _MARKERS_ON_A_LINE
        marked = np.searchsorted(x, start + marks[:: 1 + is_small] * (end - start))
        marked = np.unique([*marked[marked < len(x)], len(x) - 1])
        _line(
            axes, x, band, marked if len(x) > len(marks) else np.arange(len(x)), style, end - start
        )
        if options.band != "none" and band.seeds.max() > 1:
            low, high = band.bounds(options.band)
            if len(x) == 1:
                axes.vlines(x, low, high, color=style["color"], linewidth=0.8)
            else:
                axes.fill_between(x, low, high, color=style["color"], alpha=0.14, linewidth=0)
    if not drawn:
        axes.text(0.5, 0.5, "no values", transform=axes.transAxes, ha="center", color="0.4")
        axes.set(xticks=[], yticks=[])
        return
    axes.set_xlim(start, end + 0.025 * (end - start) or 1)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if end > 1000 else "{x:g}")
    axes.xaxis.set_major_locator(MaxNLocator(4 if is_small else 6, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4 if is_small else 6, steps=[1, 2, 2.5, 5, 10]))
    if not is_score(panel.metric):
        _rescale(axes, panel.metric, [band.mean for band in drawn.values()])


def _line(
    axes: Axes, x: np.ndarray, band: Band, marked: np.ndarray, style: Style, span: float
) -> None:
    """The mean. Where some seeds are absent it is thinner, and says how many are left."""
    mean, seeds = band.mean, band.seeds
    whole = seeds == seeds.max()
    if whole.all():
        axes.plot(x, mean, markevery=marked.tolist(), **style)
        return
    thin = style | {"linewidth": 0.6 * style["linewidth"]}
    axes.plot(x, mean, markevery=marked.tolist(), **thin)
    axes.plot(x, np.where(whole, mean, np.nan), markevery=[], **style)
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
                size=6,
                color=style["color"],
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            )


def _rescale(axes: Axes, metric: str, means: list[np.ndarray]) -> None:
    """One run whose values blew up would flatten all the others."""
    peaks = [np.abs(mean).max() for mean in means]
    if metric == "train/loss" and min(mean.min() for mean in means) > 0:
        axes.set_yscale("log")
        axes.autoscale(axis="y")
        bottom, top = axes.get_ylim()
        ticks = (1,) if top > 100 * bottom else (1, 2, 5) if top > 3 * bottom else range(1, 10)
        axes.yaxis.set_major_locator(LogLocator(subs=tuple(ticks), numticks=6))
        axes.yaxis.set_minor_formatter("")
    elif max(peaks) > 50 * max(min(peaks), 1):
        axes.set_yscale("symlog", linthresh=1)
        locator = SymmetricalLogLocator(base=10, linthresh=1)
        locator.set_params(numticks=6)
        axes.yaxis.set_major_locator(locator)
        axes.autoscale(axis="y")
    axes.yaxis.set_major_formatter("{x:.5g}")
    if axes.get_yscale() != "linear":
        axes.text(0.98, 0.98, "log scale", transform=axes.transAxes, ha="right", va="top", size=6)


def _numbers(panels: list[Panel], options: Options) -> Rows:
    clock = {"steps": "agent_steps", "frames": "frames", "time": "wall_seconds"}[options.clock]
    rows: Rows = [["variant", "game", "metric", clock, "seeds", "mean", "low", "high"]]
    for panel in panels:
        for one, band in panel.drawn.items():
            columns = band.x, band.seeds, band.mean, *band.bounds(options.band)
            for point in zip(*(column.tolist() for column in columns), strict=True):
                rows.append([one.label, panel.game, panel.metric, *point])
    return rows


def tuning_chart(record: TuningRecord, name: str) -> Chart:
    figure = Figure(figsize=(Options.width, 2.5), layout="constrained")
    history, importance = figure.subplots(1, 2, width_ratios=[3, 2])
    scored = {c.number: c.score for c in record.history if c.score is not None}
    history.plot(list(scored), list(scored.values()), "o", ms=4, color=COLOURS[0], label="score")
    best = np.maximum.accumulate(list(scored.values()))
    history.step(list(scored), best, where="post", color=COLOURS[1], label="best so far")
    if pruned := [c.number for c in record.history if c.state == "pruned"]:
        edge = history.get_xaxis_transform()
        history.plot(pruned, [0.03] * len(pruned), "x", color="0.5", transform=edge, label="pruned")
    history.set(title="History", xlabel="Candidate", ylabel="Final score (points)\nmean of seeds")
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower left", ncols=3)
    importance.barh(
        list(record.importance)[::-1], list(record.importance.values())[::-1], color=COLOURS[0]
    )
    title = "Importance" if record.importance else "Importance: too few scores"
    importance.set(title=title, xlabel="Share of all keys' importance", xlim=(0, 1))
    importance.yaxis.set_visible(bool(record.importance))
    caption = (
        "Each candidate's final score, as the mean over its seeds, and each key's importance."
        f" The importance is Optuna's estimate from {len(scored)} candidates: rough with few."
    )
    return Chart(f"tuning-{slug(name)}", caption, figure)
