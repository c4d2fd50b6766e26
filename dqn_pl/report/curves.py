"""A run's metrics.jsonl as rows of the table `curves`."""

import math

import numpy as np
import pandas as pd
from pydantic_core import from_json  # twice as fast as json

from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import read_metrics

TRAINING_SCORE, EVALUATION_SCORE, FINAL_SCORE = "train/score", "eval/score_mean", "final_score"
PER_EPISODE = TRAINING_SCORE, "train/game_steps", "train/success"
_CLOCKS = ["agent_steps", "frames", "updates", "wall_seconds"]
_EPISODES_PER_LOSS_ROW = 8  # a row of loss is a mean already, so fewer are needed


def read_rows(run: RunFolder, most_episodes: int) -> tuple[list[dict[str, object]], bool]:
    """The rows, and whether any were skipped. Only episodes and rows of loss ever are."""
    content = run.metrics.read_bytes() if run.metrics.exists() else b""
    episodes, losses, others = [], [], []
    for line in content.split(b"\n")[:-1]:  # what follows the last newline is still being written
        if b'"train/score"' in line:
            episodes.append(line)
        elif b'"train/loss"' in line:
            losses.append(line)
        elif line.strip():
            others.append(line)
    kept = _evenly(episodes, most_episodes) + _evenly(
        losses, most_episodes // _EPISODES_PER_LOSS_ROW
    )
    try:
        rows = from_json(b"[" + b",".join(kept + others) + b"]")
    except ValueError:
        read_metrics(run.path)  # names the damaged line
        raise
    return rows, len(kept) < len(episodes) + len(losses)


def _evenly(lines: list[bytes], most: int) -> list[bytes]:
    return lines[:: math.ceil(len(lines) / most) or 1]


def tidy(rows: list[dict[str, object]]) -> pd.DataFrame:
    """A row for each finite number, metric by metric, in the order of their steps."""
    wide = pd.DataFrame(rows or {"agent_steps": []}).sort_values("agent_steps", kind="stable")
    for name in wide.select_dtypes(exclude="number"):  # a user may log text
        wide[name] = pd.to_numeric(wide[name], errors="coerce")
    steps = wide.agent_steps.to_numpy(float)
    seconds = np.full(len(steps), np.nan)
    if "wall_seconds" in wide:  # some rows lack it, such as the final score's
        timed = wide[["agent_steps", "wall_seconds"]].dropna().to_numpy(float)
        seconds = np.interp(steps, *np.vstack([(0, 0), timed]).T)
    metrics = wide.columns.drop(_CLOCKS, errors="ignore")
    values = wide[metrics].to_numpy(float).T
    metric, row = np.isfinite(values).nonzero()
    return pd.DataFrame(
        {
            "metric": pd.Categorical.from_codes(metric, metrics.astype(object)),
            "agent_steps": steps[row],
            "wall_seconds": seconds[row],
            "value": values[metric, row],
        }
    )
