"""What became of every run that the report was given."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Comparison, Evidence
from dqn_pl.report.quantities import listed, quoted
from dqn_pl.report.style import not_in_the_font
from dqn_pl.report.variants import differing_keys
from dqn_pl.runs.study import show
from dqn_pl.support.terminal import number, plural

_RUNS_NAMED = 5
_RULES = {"on_atari": "the kind of environment", "env": "the task", "own_rewards": "the rewards"}


def overview(evidence: Evidence) -> Iterator[str]:
    runs = evidence.runs
    states = ", ".join(f"{n} {state}" for state, n in runs.state.value_counts(sort=False).items())
    yield f"{plural(len(runs), 'run')}: {states}."
    precisions = runs[runs.precision != ""].groupby(["variant", "game"]).precision.unique()
    for (variant, game), used in precisions.items():
        if len(used) > 1:
            yield f"The seeds of “{variant}” on {game} differ in precision: {listed(sorted(used))}."
    # A failed trial is counted beside its cell's score, unless an earlier score stands in for it.
    is_plain = runs.state.isin(["failed", "pruned"]) & runs.final_score.isna()
    noted = runs[runs.remark.ne("") & ~is_plain]
    for run in noted.head(_RUNS_NAMED).itertuples():
        yield f"{run.path}: {run.remark.removesuffix('.')}."
    if len(noted) > _RUNS_NAMED:
        yield f"results.csv and the end of the page explain {len(noted) - _RUNS_NAMED} more runs."
    yield from evidence.notes
    yield from _protocols(evidence.comparisons)
    names = (name for one in evidence.comparisons for name in [*one.shown.label, *one.games])
    if undrawn := not_in_the_font(dict.fromkeys(names)):
        yield (
            f"The figures' font lacks letters of {listed(quoted(undrawn))}, and draws boxes for"
            " them. Give other names with --variants and --labels."
        )


def _protocols(comparisons: list[Comparison]) -> Iterator[str]:
    if len(comparisons) > 1:
        first, *others = (comparison.protocol for comparison in comparisons)
        rules = [rule.name for rule in dataclasses.fields(first) if rule.compare]
        differing = [r for r in rules if any(getattr(o, r) != getattr(first, r) for o in others)]
        yield (
            f"They were scored under {len(comparisons)} protocols, which differ in"
            f" {listed(_RULES.get(rule, rule) for rule in differing)}. Such scores cannot be"
            " compared, so they are kept apart."
        )


def of_runs(runs: pd.DataFrame) -> Iterator[Table]:
    known = runs[runs.is_compared & runs.config.notna()]
    if keys := differing_keys(known.settings):
        rows = [
            [variant, *(listed((show(s[k]) for s in settings if k in s), "or") for k in keys)]
            for variant, settings in known.groupby("variant", sort=False).settings
        ]
        yield Table("Config keys that differ", ["Variant", *keys], rows)
    rows = []
    for run in runs.itertuples():
        tags = run.config.wandb.tags if run.config else []
        name = Value(run.variant, (Path(run.path).name, *tags))
        scores = ["-" if math.isnan(s) else number(s) for s in (run.final_score, run.best_score)]
        state = f"{run.state}: {run.remark}" if run.remark else run.state
        rows.append([name, run.game, str(run.seed), state, f"{run.agent_steps:,}", *scores])
    columns = ["Variant", "Game", "Seed", "State", "Steps", "Final score", "Best agent"]
    yield Table("Every run", columns, rows)
