"""Other people's curves, as more rows of `runs` and `curves`."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dqn_pl.report.baselines import dopamine
from dqn_pl.report.baselines.files import read_points
from dqn_pl.report.quantities import listed
from dqn_pl.report.reading import Run, as_tables


def with_baselines(
    runs: pd.DataFrame, curves: pd.DataFrame, files: Sequence[Path]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Both tables with the baselines' rows, and a sentence for each file with other games."""
    frame_skips = runs[runs.config.notna()].groupby("game").frame_skip.first()
    points = read_points(files, list(frame_skips.index))
    is_played = points.game.isin(frame_skips.index)
    notes = [
        f"{file.name} is not drawn for {listed(games)}: no run here played that."
        for file, games in points[~is_played].groupby("file").game
    ]
    points = _with_labels(points[is_played], runs)
    read = []
    for (label, game, seed), own in points.groupby(["label", "game", "seed"], sort=False):
        kind, source = own.kind.iloc[0], own.source.iloc[0]
        run = Run(source, baseline=kind, variant=label, label=label, game=game, seed=seed)
        run.state = "finished"
        run.frame_skip = dopamine.FRAME_SKIP if kind == "dopamine" else frame_skips[game]
        own = own.sort_values("agent_steps", kind="stable").assign(wall_seconds=math.nan)
        read.append((run, own[["metric", "agent_steps", "wall_seconds", "value"]]))
    if read:
        their_runs, their_curves = as_tables(read, first=len(runs))
        runs = pd.concat([runs, their_runs])
        curves = pd.concat([curves, their_curves], ignore_index=True)
    return runs, curves, notes


def _with_labels(points: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """A name that is already in use on one of its games gets its file's name too."""
    taken = {(name, run.game) for run in runs.itertuples() for name in (run.label, run.variant)}
    labels = points.variant.copy()
    for (source, name), own in points.groupby(["source", "variant"], sort=False):
        used = {(name, game) for game in own.game.unique()}
        if used & taken:
            labels[own.index] = f"{name} ({source})"
        taken |= used
    return points.assign(label=labels)
