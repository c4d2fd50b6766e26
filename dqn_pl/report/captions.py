"""The sentences that say what a figure or a table shows."""

from collections.abc import Iterator, Sequence

import pandas as pd

from dqn_pl.report.baselines import dopamine
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.curves import EVALUATION_SCORE, TRAINING_SCORE
from dqn_pl.report.lines import LINE
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import CLOCKS, counts, game_title, listed, metric_label, on_clock

_BANDS = {
    "range": ", in a band from the lowest seed to the highest",
    "ci": ", in a band that is its 95% interval (Student's t)",
    "none": "",
}


def subject(metric: str, games: Sequence[str]) -> str:
    """Such as `Training score (points) on Breakout`."""
    where = game_title(games[0]) if len(games) == 1 else f"{len(games)} games"
    return f"{metric_label(metric)} on {where}"


def of_metric(comparison: Comparison, metric: str, lines: pd.DataFrame, options: Options) -> str:
    sentences = [f"{subject(metric, comparison.games)} against {CLOCKS[options.clock][0].lower()}."]
    if metric == EVALUATION_SCORE:
        sentences.append(f"Episodes are played under these rules: {comparison.rules}.")
        if comparison.ours.final_score.notna().any():
            sentences.append("A finished run's last point is its final score, as in the table.")
    if metric == TRAINING_SCORE:
        sentences.append("It is the unclipped score of whole episodes, played while exploring.")
    return " ".join([*sentences, of_lines(lines, options), *baseline_rules(comparison, lines)])


def of_lines(lines: pd.DataFrame, options: Options) -> str:
    """What the lines and bands are."""
    if lines.empty:
        return "There is nothing to draw yet."
    seeds = lines.groupby(LINE).seeds
    sentences = ["Each line is one seed, so it has no interval."]
    if lines.seeds.max() > 1:
        sentences = [f"Each line is the mean of {counts(seeds.max())} seeds{_BANDS[options.band]}."]
    sentences += windows(lines, options)
    if (seeds.min() < seeds.max()).any():
        sentences.append("A line is thinner where some of its seeds have no value.")
    return " ".join(sentences)


def windows(lines: pd.DataFrame, options: Options) -> Iterator[str]:
    if widths := [on_clock(width, options.clock) for width in sorted(set(lines.window) - {0})]:
        width = listed(widths, "or") if len(widths) <= 2 else f"{widths[0]} to {widths[-1]}"
        yield f"A seed's values are averaged over windows of {width}."


def baseline_rules(comparison: Comparison, shown: pd.DataFrame) -> Iterator[str]:
    """Where the baselines among `shown` come from, and where their protocol is not ours."""
    runs = comparison.shown
    theirs = runs[runs.baseline.ne("") & runs.label.isin(shown.label)]
    if games := set(theirs.game[theirs.baseline == "dopamine"]):
        configs = comparison.ours.config[comparison.ours.game.isin(games)].dropna()
        yield from dopamine.in_a_caption(configs)
    for source, read in theirs[theirs.baseline != "dopamine"].groupby("path", sort=False):
        names = listed(f"“{label}”" for label in read.label)
        yield f"{source} gives {names}, but not the protocol, which may differ from ours."
        if "wandb step" in set(read.baseline):
            yield "W&B's Step is taken for agent steps, which is true only if it was logged so."


def not_drawn(comparison: Comparison, metric: str, lines: pd.DataFrame) -> Iterator[str]:
    drawn = set(zip(lines.label, lines.game, strict=True))
    lacking = [
        f"“{run.label}” on {run.game}"
        for run in comparison.shown.itertuples()
        if (run.config or run.baseline) and (run.label, run.game) not in drawn
    ]
    if lacking and drawn:
        yield f"Not drawn, for lack of {metric} on this axis and range: {listed(lacking)}."
