"""The sentences that say what a figure or a table shows."""

from collections.abc import Iterator

from dqn_pl.report.baselines import Baseline, dopamine
from dqn_pl.report.comparison import Cell, Comparison
from dqn_pl.report.history import EVALUATION_SCORE, FINAL_SCORE, TRAINING_SCORE
from dqn_pl.report.options import Options
from dqn_pl.report.panels import Panel
from dqn_pl.report.quantities import (
    CLOCKS,
    counts,
    game_title,
    listed,
    metric_label,
    on_clock,
)
from dqn_pl.report.variants import grouped

_BANDS = {
    "range": ", in a band from the lowest seed to the highest",
    "ci": ", in a band that is its 95% interval (Student's t)",
    "none": "",
}


def subject(panels: list[Panel]) -> str:
    """Such as `Training score (points) on Breakout`."""
    games = game_title(panels[0].game) if len(panels) == 1 else f"{len(panels)} games"
    return f"{metric_label(panels[0].metric)} on {games}"


def headline(comparison: Comparison, panels: list[Panel], options: Options) -> str:
    metric, axis = panels[0].metric, CLOCKS[options.clock][0].lower()
    sentences = [f"{subject(panels)} against {axis}."]
    drawn = [one for panel in panels for one in panel.drawn]
    if metric == EVALUATION_SCORE:
        sentences.append(f"Episodes are played under these rules: {comparison.protocol}.")
        if any(FINAL_SCORE in h.curves for one in drawn for h in one.histories.values()):
            sentences.append("A finished run's last point is its final score, as in the table.")
    if metric == TRAINING_SCORE:
        sentences.append("It is the unclipped score of whole episodes, played while exploring.")
    return " ".join([*sentences, lines(panels, options), *baseline_rules(comparison, panels)])


def lines(panels: list[Panel], options: Options) -> str:
    """What the lines and bands are."""
    drawn = [band for panel in panels for band in panel.drawn.values()]
    if not drawn:
        return "There is nothing to draw yet."
    seeds = [int(band.seeds.max()) for band in drawn]
    sentences = [
        f"Each line is the mean of {counts(seeds)} seeds{_BANDS[options.band]}."
        if max(seeds) > 1
        else "Each line is one seed, so it has no interval."
    ]
    sentences += windows(panels, options)
    if any(band.seeds.min() < band.seeds.max() for band in drawn):
        sentences.append(
            "Where the number of seeds n changes, it is marked; fewer make a thinner line."
        )
    return " ".join(sentences)


def windows(panels: list[Panel], options: Options) -> Iterator[str]:
    smoothed = {p.window for p in panels if any(band.is_smoothed for band in p.drawn.values())}
    if widths := [on_clock(width, options.clock) for width in sorted(smoothed)]:
        width = listed(widths, "or") if len(widths) <= 2 else f"{widths[0]} to {widths[-1]}"
        yield f"A seed's values are averaged over windows of {width}."


def baseline_rules(comparison: Comparison, panels: list[Panel]) -> Iterator[str]:
    """Where the baselines come from, and where their protocol is not ours."""
    drawn = [one for panel in panels for one in panel.bands if isinstance(one, Baseline)]
    if games := {baseline.game for baseline in drawn if baseline.is_dopamine}:
        cells = [cell for cell in comparison.headline if cell.game in games]
        configs = [entry.config for cell in cells for entry in cell.entries if entry.config]
        yield (
            "Dopamine's curves are its published baselines (Castro et al. 2018): the mean training"
            f" score over each iteration of {dopamine.ITERATION_STEPS:,} steps."
        )
        if differences := dopamine.differences(configs):
            yield f"Its protocol differs from ours in {listed(differences)}."
        else:
            yield "Its rules of play and its final ε are the same as ours."
    for file, read in grouped((b for b in drawn if not b.is_dopamine), lambda b: b.file).items():
        names = listed([*dict.fromkeys(f"“{baseline.label}”" for baseline in read)])
        yield f"{file.name} gives {names}, but not the protocol, which may differ from ours."


def not_drawn(panels: list[Panel], options: Options) -> Iterator[str]:
    """A sentence for the variants that the figure lacks."""
    if not any(panel.bands for panel in panels):
        return
    metric = panels[0].metric
    lacking = [one for panel in panels for one in panel.lacking]
    if options.clock == "time":
        metric += " with its wall time"
    outside = [one for p in panels for one in p.bands.keys() - p.drawn.keys()]
    for absent, reason in (lacking, f"there is no {metric}"), (outside, "--range holds no point"):
        # A trial that has not begun is counted as missing elsewhere.
        begun = [s for s in absent if not isinstance(s, Cell) or any(e.config for e in s.entries)]
        if begun:
            names = sorted({f"“{one.label}” on {one.game}" for one in begun})
            more = [f"{len(names) - 8} more"] if len(names) > 8 else []
            yield f"Not drawn, because {reason}: {listed(names[:8] + more)}."
