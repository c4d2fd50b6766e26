"""The results as rows, for CSV files and W&B."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dqn_pl.report.accounts import remark
from dqn_pl.report.baselines.baseline import Point
from dqn_pl.report.blocks import Rows
from dqn_pl.report.collect import Study
from dqn_pl.report.comparison import Comparison, every_series
from dqn_pl.report.history import Curve
from dqn_pl.runs import storage
from dqn_pl.runs.study import show

# A curve in curves.csv has at most its share of the first figure, or the second if that is more.
_POINTS_IN_ALL, _POINTS_OF_A_CURVE = 200_000, 100


def trial_rows(studies: list[Study]) -> Rows:
    entries = [entry for study in studies for entry in study.entries]
    fixed = ["variant", "game", "seed", "state", "agent_steps", "final_score", "best_score"]
    varied = list(dict.fromkeys(key for entry in entries for key in entry.params))
    rows: Rows = [[*fixed, "run_dir", *varied, "cause", "budget"]]
    for entry in entries:
        params = [_plain(entry.params[key]) if key in entry.params else None for key in varied]
        own = [getattr(entry, name) for name in fixed]
        rows.append(
            [*own, str(entry.path.absolute()), *params, remark(entry), entry.budget or None]
        )
    return rows


def cell_rows(comparisons: list[Comparison]) -> Rows:
    columns = ["variant", "game", "protocol", "seeds", "mean", "low", "high", "headline", "budgets"]
    rows: Rows = [columns]
    for comparison in comparisons:
        headline = comparison.headline
        for cell in comparison.cells:
            mean, interval = cell.estimate or (None, None)
            where = [cell.variant, cell.game, str(comparison.protocol), len(cell.scores)]
            budgets = " and ".join(map(str, cell.budgets))
            rows.append(
                [*where, mean, *(interval or (None, None)), show(cell in headline), budgets]
            )
    return rows


def _plain(value: Any) -> Any:
    return value if type(value) in (int, float) else show(value)


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that begins like a formula
        return f"'{value}" if value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
    return None if value != value else value


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Rows) -> None:
    storage.write_text(path, _csv(rows))


def write_curves(path: Path, comparisons: list[Comparison]) -> None:
    """Every metric of every seed, before any smoothing or range."""
    curves = [
        ((one.variant, one.game, seed, metric), curve)
        for one in every_series(comparisons)
        for seed, history in one.histories.items()
        for metric, curve in history.curves.items()
    ]
    most = _longest_curve([len(curve.steps) for _, curve in curves])
    parts = [_csv([Point._fields])]
    for names, curve in curves:
        # Only the names need quoting, and the csv module would take seconds over a large report.
        start, (steps, values) = _csv([names]).rstrip("\r\n"), _averaged(curve, most)
        pairs = zip(steps.round().astype(np.int64).tolist(), values.tolist(), strict=True)
        parts += [f"{start},{step},{value}\r\n" for step, value in pairs]
    storage.write_text(path, "".join(parts))


def _longest_curve(lengths: list[int]) -> int:
    """Short curves stay whole, and the long ones share the room that is left."""
    room = _POINTS_IN_ALL
    for index, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - index)):
            return max(share, _POINTS_OF_A_CURVE)
        room -= length
    return _POINTS_IN_ALL


def _averaged(curve: Curve, most: int) -> Curve:
    """A point stands for consecutive rows, at the step of the last."""
    if (length := len(curve.steps)) <= most:
        return curve
    edges = np.linspace(0, length, most + 1).round().astype(int)
    means = np.add.reduceat(curve.values, edges[:-1]) / np.diff(edges)
    return Curve(curve.steps[edges[1:] - 1], means)
