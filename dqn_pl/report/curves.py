"""A run's metrics.jsonl as rows of the table `curves`."""

import math
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json  # twice as fast as json

from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import read_metrics

TRAINING_SCORE, EVALUATION_SCORE, FINAL_SCORE = "train/score", "eval/score_mean", "final_score"
PER_EPISODE = TRAINING_SCORE, "train/game_steps", "train/success"
CSV_COLUMNS = ["variant", "game", "seed", "metric", "agent_steps", "value"]  # of curves.csv
_CLOCKS = ["agent_steps", "frames", "updates", "wall_seconds"]
_EPISODES_PER_LOSS_ROW = 8  # a row of loss is a mean already, so fewer are needed


def read_rows(run: RunFolder, most_episodes: int) -> list[dict[str, Any]]:
    """Episodes and rows of loss are thinned evenly if there are too many. No other row is."""
    if not run.metrics.exists():
        return []
    episodes: list[str] = []
    losses, others = [], []
    seen, every = 0, 1  # whenever there are too many episodes, half are dropped
    with run.metrics.open(encoding="utf-8", errors="replace", newline="\n") as file:
        for line in file:
            if '"train/score"' in line:
                seen += 1
                if seen % every == 0:
                    episodes.append(line)
                    if len(episodes) > most_episodes:
                        episodes, every = episodes[1::2], 2 * every
            elif '"train/loss"' in line:
                losses.append(line)
            else:
                others.append(line)
    every_loss = max(1, math.ceil(len(losses) * _EPISODES_PER_LOSS_ROW / most_episodes))
    lines = episodes + losses[::every_loss] + others
    # A line without its end is still being written.
    whole = ",".join(line for line in lines if line.endswith("\n") and not line.isspace())
    try:
        return list(from_json(f"[{whole}]"))
    except ValueError:
        read_metrics(run.path)  # names the damaged line
        raise


def tidy(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each finite number, metric by metric, in the order of their steps."""
    wide = pd.DataFrame(sorted(rows, key=itemgetter("agent_steps")) or {"agent_steps": []})
    for name in wide.columns[wide.dtypes != "float64"]:  # a user may log text
        wide[name] = pd.to_numeric(wide[name], errors="coerce")
    steps = wide.agent_steps.to_numpy(float)
    seconds = np.full(len(steps), np.nan)
    if "wall_seconds" in wide:  # some rows lack it, such as the final score's
        timed = wide.wall_seconds.dropna()
        seconds = np.interp(steps, np.append(0, steps[timed.index]), np.append(0, timed))
    metrics = wide.columns.drop(_CLOCKS, errors="ignore")
    values = wide[metrics].to_numpy(float).T
    metric, row = np.isfinite(values).nonzero()
    long = pd.DataFrame({"agent_steps": steps[row], "wall_seconds": seconds[row]})
    names = pd.Categorical.from_codes(metric, metrics.astype(object))
    return long.assign(metric=names, value=values[metric, row])
