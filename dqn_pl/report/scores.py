"""Who scored what, and whether the seeds support a winner."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from dqn_pl.agent.estimates import Estimate, mean_interval
from dqn_pl.report import captions
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.curves import EVALUATION_SCORE, FINAL_SCORE
from dqn_pl.report.findings import beside_a_score
from dqn_pl.report.lines import values_at
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import (
    counts,
    game_title,
    keeping_apart,
    listed,
    metric_name,
    on_clock,
    rounded,
    signed,
)
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal

Values = dict[tuple[str, str], Value]  # by variant and column


def score_table(title: str, values: Values, note: str = "") -> Table:
    """A row for each variant, or for each game if there are more of those."""
    labels, columns = ([*dict.fromkeys(names)] for names in zip(*values, strict=True))
    if len(columns) > max(len(labels), 2):
        rows = [[column, *(values.get((v, column), "") for v in labels)] for column in columns]
        return Table(title, ["Game", *labels], rows, note)
    rows = [[label, *(values.get((label, column), "") for column in columns)] for label in labels]
    return Table(title, ["Variant", *columns], rows, note)


def _mean(values: pd.Series, write: Callable[[float], str], *notes: str) -> Value:
    """Over the seeds that have a value."""
    values = values.dropna()
    notes = terminal.plural(len(values), "seed"), *filter(None, notes)
    if values.empty:
        return Value("no score", notes[1:])
    mean, interval = estimate = mean_interval(values.tolist())
    margin = terminal.number(interval[1] - mean) if interval else ""
    return replace(Value.of(estimate, write, *notes), margin=margin)


def _final_value(cell: pd.DataFrame, write: Callable[[float], str], *notes: str) -> Value:
    """With what became of its seeds."""
    others = cell.state[cell.state != "finished"].value_counts(sort=False)
    states = ", ".join(f"{count} {state}" for state, count in others.items())
    return replace(_mean(cell.final_score, write, states, *notes), findings=beside_a_score(cell))


def final_values(comparison: Comparison) -> Values:
    """The last agents' scores, and the baselines' evaluations at the nearest step to ours."""
    runs = pd.concat([comparison.ours, _baseline_scores(comparison)])
    runs = runs.loc[comparison.shown.index.intersection(runs.index, sort=False)]
    budgets_differ = comparison.ours.budget[comparison.ours.final_score.notna()].nunique() > 1
    values = {}
    for game, played in runs.groupby("game", sort=False):
        cells = played.groupby("label", sort=False)
        write = keeping_apart(cells.final_score.mean().dropna())
        for label, cell in cells:
            first, steps = cell.iloc[0], counts(cell.scored_steps[cell.final_score.notna()], "step")
            when = f"after {steps}" if budgets_differ and cell.final_score.notna().any() else ""
            if first.baseline:
                when = f"its evaluation at {steps}"
            tuned = cell_label(rounded(first.tuned) if first.candidates else first.tuned)
            values[label, game_title(game)] = _final_value(cell, write, tuned, when)
    return values


def _baseline_scores(comparison: Comparison) -> pd.DataFrame:
    theirs, curves = comparison.shown[comparison.shown.baseline != ""], comparison.curves
    rows = curves[curves.run.isin(theirs.index)]
    rows = rows[rows.metric.isin([EVALUATION_SCORE, FINAL_SCORE])]
    budgets = theirs.game.map(comparison.ours.groupby("game").budget.max())
    rows = rows.assign(
        distance=(rows.agent_steps - rows.run.map(budgets)).abs(),
        is_periodic=rows.metric != FINAL_SCORE,
    )
    nearest = rows.sort_values(["distance", "is_periodic"]).groupby("run").first()
    scored = theirs.loc[nearest.index]
    return scored.assign(final_score=nearest.value, scored_steps=nearest.agent_steps.astype(int))


def method(comparison: Comparison) -> str:
    """How the final scores were taken."""
    scored = comparison.ours[comparison.ours.final_score.notna()]
    if scored.empty:
        return f"No run has a final score yet. The rules of evaluation are: {comparison.rules}."
    environments = counts((config.env.num_envs for config in scored.config), "environment")
    sentences = [
        f"A run's score is its last agent's mean over {counts(scored.episodes, 'episode')}"
        f" ({comparison.rules}), after {counts(scored.scored_steps, 'step')} in {environments}.",
        _interval(scored.groupby(["label", "game"]).size().max(), "seeds"),
    ]
    if len(comparison.shown) < len(comparison.runs):
        keys = listed(key for tuned in scored.tuned for key in tuned)
        sentences.append(
            f"Each variant is shown at its best {keys}, chosen on these same seeds, which"
            " flatters it a little."
        )
    if len(searched := scored[scored.candidates > 0]):
        seeds = counts(searched.groupby(["label", "game"]).size(), "fresh seed")
        sentences.append(
            f"Each tuned variant is the best of {counts(searched.candidates, 'candidate')} in a"
            f" search of its own, trained again on {seeds} that had no part in choosing it."
        )
    if (scored.state.eq("diverged") & scored.remark.eq("")).any():  # and not in an extension
        sentences.append("A run that diverged counts, with the score of its diverged network.")
    return " ".join(sentences)


def _interval(most_seeds: int, which: str) -> str:
    if most_seeds < 2:
        return "Each value is one seed's, so it has no interval."
    return f"Each value is a mean over {which}, with its 95% interval (Student's t)."


def by_seed(runs: pd.DataFrame) -> pd.DataFrame:
    """One game's final scores, with a row for each seed and a column for each variant."""
    return runs.pivot(index="seed", columns="label", values="final_score")


def paired_effect(plus: pd.DataFrame, minus: pd.DataFrame) -> tuple[Estimate | None, int]:
    """The mean of some columns of `by_seed` less that of others, and how many seeds have all."""
    differences = (plus.mean(axis=1, skipna=False) - minus.mean(axis=1, skipna=False)).dropna()
    return (mean_interval(differences.tolist()) if len(differences) else None), len(differences)


def verdict(runs: pd.DataFrame) -> str:
    """For one game. A winner must beat every other variant, seed by seed, beyond the interval."""
    scores, game = by_seed(runs), runs.game.iloc[0]
    registration = f"registration of {game.rpartition(':')[2]}"
    on, unranked = f"On {game_title(game)},", "so no variant is ranked first."
    if scores.count().min() == 0:
        return f"{on} not every variant has a final score yet."
    if scores.count().min() == 1:
        return f"{on} one seed is too few for an interval, {unranked}"
    # A sweep over total_steps asks for that very comparison.
    if runs.budget[runs.final_score.notna() & ~runs.varies_budget].nunique() > 1:
        return f"{on} the scores are from different budgets, {unranked}"
    if len({one[registration] for one in runs.made_from if registration in one}) > 1:
        return f"{game} was registered with different arguments, {unranked}"
    best, *others = scores.mean().sort_values(ascending=False).index
    findings = beside_a_score(runs[runs.label == best])
    warning = f" Do not rely on “{best}”, though: {listed(findings)}." if findings else ""
    for other in others:
        effect, seeds = paired_effect(scores[[best]], scores[[other]])
        if effect is None or seeds < 2:
            return f"{on} the variants share too few seeds to be ranked."
        if scores[best].mean() == scores[other].mean():
            return f"{on} “{best}” and “{other}” share the highest mean.{warning}"
        if not (effect.excludes_zero and effect.value > 0):
            return (
                f"{on} “{best}” has the highest mean, but {seeds} seeds are too few to show that"
                f" it beats “{other}”: the difference is {effect.text(signed)}.{warning}"
            )
    return f"{on} “{best}” beats every other variant, beyond the 95% interval.{warning}"


def every_value(comparison: Comparison) -> Iterator[Table]:
    """The cells that best_over chose from."""
    if len(comparison.shown) == len(comparison.runs):
        return
    runs = comparison.runs[comparison.runs.tuned.map(bool)]
    runs = runs.assign(tried=runs.tuned.map(cell_label))
    tried, rows = list(runs.tried.unique()), []
    for (game, label), rivals in runs.groupby(["game", "label"], sort=False):
        cells = rivals.groupby("tried")
        write = keeping_apart(cells.final_score.mean().dropna())
        values = {value: _final_value(cell, write) for value, cell in cells}
        rows.append([game_title(game), label, *(values.get(value, "") for value in tried)])
    yield Table("Every value tried", ["Game", "Variant", *tried], rows)


def read_from_curves(
    comparison: Comparison, points: pd.DataFrame, lines: pd.DataFrame, options: Options
) -> Table:
    """The values of the figure's own lines, so that the two cannot disagree."""
    metric, values = lines.metric.iloc[0], Values()
    for game, drawn in lines.groupby("game", sort=False):
        played = dict(list(points[points.game == game].groupby("label")))
        for x in _points_of_training(drawn, options.clock):
            labels = [label for label in comparison.shown.label.unique() if label in played]
            seeds = {label: values_at(played[label], np.array([x])).value for label in labels}
            write = keeping_apart(one.mean() for one in seeds.values() if one.count())
            column = f"{game_title(game)} at {on_clock(x, options.clock)}"
            values |= {(label, column): _mean(one, write) for label, one in seeds.items()}
    note = [
        f"{captions.subject(metric, comparison.games)}, read from the learning curves.",
        _interval(lines.seeds.max(), "the seeds that got that far"),
        *captions.windows(lines, options),
        *captions.baseline_rules(comparison, lines),
    ]
    return score_table(metric_name(metric), values, " ".join(note))


def _points_of_training(lines: pd.DataFrame, clock: str) -> list[float]:
    """The furthest that all our seeds got, and the furthest that any did."""
    if (lines.baseline == "").any():
        lines = lines[lines.baseline == ""]
    whole = lines[lines.seeds == lines.groupby("label").seeds.transform("max")]
    by_all, by_any = whole.groupby("label").x.max().min(), lines.x.max()
    # On wall time the seeds end one by one, and the last point holds only the slowest.
    return [by_all] if clock == "time" or by_any < 1.05 * by_all else [by_all, by_any]
