"""The results as CSV files, and as rows for W&B."""

from pathlib import Path
from typing import Any

import pandas as pd

from dqn_pl.agent.estimates import half_width
from dqn_pl.report.comparison import Comparison, Evidence
from dqn_pl.report.curves import CSV_COLUMNS
from dqn_pl.report.quantities import number_or_text
from dqn_pl.report.scores import findings_in_brief
from dqn_pl.runs import storage
from dqn_pl.runs.study import show

# A curve in curves.csv has at most its share of the first figure, or the second if that is more.
_POINTS_IN_ALL, _POINTS_OF_A_CURVE = 200_000, 100
_OF_A_CELL = ["variant", "game", "protocol", "seeds", "mean", "low", "high", "headline", "budgets"]


def of_runs(runs: pd.DataFrame) -> pd.DataFrame:
    own = runs[["variant", "game", "seed", "state", "agent_steps", "final_score", "best_score"]]
    params = [{key: number_or_text(value) for key, value in one.items()} for one in runs.params]
    own = own.assign(run_dir=[str(Path(path).absolute()) for path in runs.path])
    varied = pd.DataFrame(params, runs.index, dtype=object).drop(columns=list(own), errors="ignore")
    return own.join(varied).assign(
        cause=runs.remark,
        budget=runs.budget.astype(object).where(runs.budget > 0),
        findings=[", ".join(one["kind"] for one in found) for found in runs.findings],
    )


def of_cells(comparisons: list[Comparison]) -> pd.DataFrame:
    rows = []
    for comparison in comparisons:
        ours = comparison.runs[comparison.runs.baseline == ""]
        for (variant, game), cell in ours.groupby(["variant", "game"], sort=False):
            scores, is_shown = cell.final_score.dropna(), cell.index[0] in comparison.ours.index
            mean, margin = scores.mean(), half_width(scores.std(), len(scores))
            protocol = str(next(iter(cell.protocol.dropna()), comparison.protocol))
            budgets = " and ".join(map(str, sorted(set(cell.scored_steps[scores.index]))))
            numbers = len(scores), mean, mean - margin, mean + margin
            findings = "; ".join(findings_in_brief(cell))
            rows.append([variant, game, protocol, *numbers, show(is_shown), budgets, findings])
    return pd.DataFrame(rows, columns=[*_OF_A_CELL, "findings"])


def of_curves(evidence: Evidence) -> pd.DataFrame:
    """Every metric of every seed, before any smoothing or range."""
    in_a_search = evidence.runs[evidence.runs.study.ne("") & ~evidence.runs.is_compared]
    runs = pd.concat([*(comparison.runs for comparison in evidence.comparisons), in_a_search])
    names = runs.loc[~runs.index.duplicated(), ["variant", "game", "seed"]]
    rows = evidence.curves[evidence.curves.run.isin(names.index)]
    if len(rows) > _POINTS_IN_ALL:  # a point then stands for consecutive rows, at the last's step
        curves = rows.groupby(["run", "metric"], observed=True)
        most = max(_POINTS_OF_A_CURVE, _POINTS_IN_ALL // curves.ngroups)
        point = (curves.cumcount() * most // curves.value.transform("size")).rename("point")
        points = rows.groupby(["run", "metric", point], observed=True, sort=False)
        rows = points.agg({"agent_steps": "last", "value": "mean"}).reset_index()
    return rows.join(names, on="run").astype({"agent_steps": "int64"})[CSV_COLUMNS]


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if is_formula else value


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    frame = frame.rename(columns=_as_text)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").map(_as_text)  # once for each name
    storage.write_text(path, frame.to_csv(index=False, lineterminator="\r\n"))


def as_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """The header, then plain Python values, with None for what is missing."""
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]
