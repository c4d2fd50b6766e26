"""Who scored what, what their runs found, and whether the seeds support a winner."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

from dqn_pl.agent.estimates import Estimate, half_width, mean_interval
from dqn_pl.report import captions
from dqn_pl.report import quantities as words
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import counts, game_title, keeping_apart, listed
from dqn_pl.runs.findings import PHRASES
from dqn_pl.runs.study import cell_label
from dqn_pl.support.terminal import number, plural

Values = dict[tuple[str, str], Value]  # by variant and column


def score_table(title: str, values: Values, note: str = "") -> Table:
    """A row for each variant, or for each game if there are more of those."""
    labels, columns = ([*dict.fromkeys(names)] for names in zip(*values, strict=True))
    if len(columns) > max(len(labels), 2):
        rows = [[column, *(values.get((v, column), "") for v in labels)] for column in columns]
        return Table(title, ["Game", *labels], rows, note)
    rows = [[label, *(values.get((label, column), "") for column in columns)] for label in labels]
    return Table(title, ["Variant", *columns], rows, note)


def _mean(
    mean: float, margin: float, seeds: int, write: Callable[[float], str], *notes: str
) -> Value:
    notes = tuple(filter(None, notes))
    if not seeds:
        return Value("no score", notes)
    value = Value(write(mean), (plural(seeds, "seed"), *notes))
    if math.isnan(margin):
        return value
    interval = f"{write(mean - margin)} to {write(mean + margin)}"
    return replace(value, interval=interval, margin=number(margin))


def final_values(runs: pd.DataFrame) -> Values:
    """The last agents' scores, with what became of each variant's seeds."""
    budgets_differ, values = runs.budget[runs.final_score.notna()].nunique() > 1, {}
    for game, played in runs.groupby("game", sort=False):
        cells = played.groupby("label", sort=False)
        write = keeping_apart(cells.final_score.mean().dropna())
        for label, cell in cells:
            first, scores = cell.iloc[0], cell.final_score.dropna()
            others = cell.state[cell.state != "finished"].value_counts(sort=False)
            notes = [", ".join(f"{count} {state}" for state, count in others.items())]
            notes.append(
                cell_label(words.rounded(first.tuned) if first.candidates else first.tuned)
            )
            if budgets_differ and len(scores):
                notes.append(f"after {counts(cell.scored_steps[scores.index], 'step')}")
            margin = float(half_width(scores.std(), len(scores)))
            value = _mean(scores.mean(), margin, len(scores), write, *notes)
            values[label, game_title(game)] = replace(value, findings=findings_in_brief(cell))
    return values


def _findings(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each, with its run's label, game and seed."""
    rows = [run._asdict() | finding for run in runs.itertuples() for finding in run.findings]
    return pd.DataFrame(rows, columns=["label", "game", "seed", "kind", "agent_steps", "message"])


def findings_in_brief(cell: pd.DataFrame) -> tuple[str, ...]:
    """Such as `values diverged in 3 of 3 seeds, by step 40,000`."""
    return tuple(
        f"{PHRASES[kind]} in {found.seed.nunique()} of {plural(len(cell), 'seed')},"
        f" by step {found.agent_steps.max():,}"
        for kind, found in _findings(cell).groupby("kind", sort=False)
    )


def findings_explained(runs: pd.DataFrame) -> Iterator[str]:
    """The first of each kind, whose message names the cause and the key to try."""
    for one in _findings(runs).drop_duplicates("kind").itertuples():
        yield f"“{one.label}” on {game_title(one.game)}, seed {one.seed}: {one.message}"


def method(comparison: Comparison) -> str:
    """How the final scores were taken."""
    scored = comparison.ours[comparison.ours.final_score.notna()]
    if scored.empty:
        return f"No run has a final score yet. The rules of evaluation are: {comparison.rules}."
    environments = counts((config.env.num_envs for config in scored.config), "environment")
    sentences = [
        f"A run's score is its last agent's mean over {counts(scored.episodes, 'episode')}"
        f" ({comparison.rules}), after {counts(scored.scored_steps, 'step')} in {environments}.",
        _interval(scored.groupby(["label", "game"]).size().max()),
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


def _interval(most_seeds: int) -> str:
    if most_seeds < 2:
        return "Each value is one seed's, so it has no interval."
    return "Each value is a mean over seeds, with its 95% interval (Student's t)."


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
    if runs.budget[runs.final_score.notna()].nunique() > 1:
        return f"{on} the scores are from different budgets, {unranked}"
    if len({one[registration] for one in runs.made_from if registration in one}) > 1:
        return f"{game} was registered with different arguments, {unranked}"
    best, *others = scores.mean().sort_values(ascending=False).index
    findings = findings_in_brief(runs[runs.label == best])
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
                f" it beats “{other}”: the difference is {effect.text(words.signed)}.{warning}"
            )
    return f"{on} “{best}” beats every other variant, beyond the 95% interval.{warning}"


def read_from_curves(comparison: Comparison, lines: pd.DataFrame, options: Options) -> Table:
    """Each drawn line's last point with all its seeds, so that table and figure cannot disagree."""
    whole = lines[lines.seeds == lines.groupby(["label", "game"]).seeds.transform("max")]
    ends = whole.groupby(["label", "game"]).tail(1)
    ends = (
        comparison.shown[["label", "game"]].drop_duplicates().merge(ends)
    )  # in the legend's order
    metric, values = lines.metric.iloc[0], Values()
    for game, own in ends.groupby("game", sort=False):
        write = keeping_apart(own["mean"])
        for end in own.itertuples():
            at = f"at {words.on_clock(end.x, options.clock)}"
            values[end.label, game_title(game)] = _mean(end.mean, end.margin, end.seeds, write, at)
    note = [
        f"{captions.subject(metric, comparison.games)}, read from the learning curves.",
        _interval(lines.seeds.max()),
        *captions.windows(lines, options),
        *captions.baseline_rules(comparison, lines),
    ]
    return score_table(words.metric_name(metric), values, " ".join(note))
