"""What a user may choose about a report, and the runs and metrics that those choices name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dqn_pl.report.quantities import listed, quoted
from dqn_pl.runs.study import cell_label
from dqn_pl.support.errors import InputError, suggestion


@dataclass(frozen=True)
class Options:
    baselines: Sequence[Path] = ()
    metrics: Sequence[str] = ()  # the first is the headline
    clock: str = "steps"  # or frames, or time
    smooth: float | None = None  # a window's width, on the clock
    range: tuple[float, float] | None = None  # on the clock
    variants: Sequence[str] = ()
    labels: Sequence[str] = ()
    band: str = "range"  # or ci, or none
    width: float = 6.75  # inches


def choose_variants(runs: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The runs of its variants, in that order, under their new labels."""
    chosen, labels = [_find(name, runs) for name in options.variants], options.labels
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--variants names “{max(chosen, key=chosen.count)}” twice.")
    runs = pd.concat(runs[runs.label == label] for label in chosen)
    runs = runs[runs.game.isin(runs.game[runs.baseline == ""])]
    if alone := [label for label in chosen if label not in set(runs.label)]:
        raise InputError(f"--variants names the baseline “{alone[0]}”, but no run on its game.")
    if not labels:
        return runs
    runs = runs.assign(label=runs.label.map(dict(zip(chosen, labels, strict=True))))
    names = ([run.label, cell_label(run.tuned)] for run in runs.itertuples())
    return runs.assign(variant=[", ".join(filter(None, parts)) for parts in names])


def _find(name: str, runs: pd.DataFrame) -> str:
    """The label of the variant that has this name, or of the only one whose name holds it."""
    found = runs.label[(runs.label == name) | (runs.variant == name)].unique()
    if not len(found):
        found = [label for label in runs.label.unique() if name.casefold() in label.casefold()]
    if len(found) == 1:
        return str(found[0])
    problem, choices = ("several variants", found) if len(found) else ("no variant", runs.label)
    raise InputError(
        f"--variants: {name[:80]!r} matches {problem}. Choose from {listed(quoted(choices))}."
    )


def check_metrics(runs: pd.DataFrame, metrics: Sequence[str]) -> None:
    logged = sorted(set().union(*runs.metrics))
    for metric in metrics:
        if metric not in logged:
            hint = suggestion(metric, logged) or f" They logged: {', '.join(logged)[:400]}."
            raise InputError(f"--metric: no run logged {metric[:80]}.{hint}")
