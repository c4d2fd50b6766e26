"""What one seed logged, read from its metrics.jsonl."""

from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json  # twice as fast as json

from dqn_pl.runs.metrics import read_metrics

TRAINING_SCORE, EVALUATION_SCORE, FINAL_SCORE = "train/score", "eval/score_mean", "final_score"
PER_EPISODE = TRAINING_SCORE, "train/game_steps", "train/success"
_CLOCKS = "agent_steps", "frames", "updates", "wall_seconds"
_EPISODES_PER_LOSS_ROW = 8  # a row of loss is a mean already, so fewer are needed


class Curve(NamedTuple):
    steps: np.ndarray  # in order
    values: np.ndarray


@dataclass
class History:
    """One run of ours, or one seed of a baseline."""

    curves: dict[str, Curve] = field(default_factory=dict)
    agent_steps: float = 0  # how far it got
    frame_skip: int = 1
    seconds: Curve | None = None  # the wall time by step
    thinned: bool = False


def read_history(metrics: Path, most_episodes: int) -> History:
    """Episodes and rows of loss are thinned evenly if there are too many. No other row is."""
    content = metrics.read_bytes() if metrics.exists() else b""
    try:
        kinds, thinned = _split(content, most_episodes)
        columns = [_columns(from_json(b"[" + b",".join(lines) + b"]")) for lines in kinds]
    except (ValueError, TypeError, AttributeError):
        read_metrics(metrics.parent)  # names the damaged line
        raise
    curves = {}
    for key in dict.fromkeys(key for kind in columns for key in kind):
        steps, values = np.concatenate([kind[key] for kind in columns if key in kind], axis=1)
        order = np.argsort(steps, kind="stable")
        if len(order):
            curves[key] = Curve(steps[order], values[order])
    reached = max((curve.steps[-1] for curve in curves.values()), default=0)
    seconds = curves.pop("wall_seconds", None)
    return History(curves, reached, seconds=seconds, thinned=thinned)


def _split(content: bytes, most_episodes: int) -> tuple[list[list[bytes]], bool]:
    """The lines of episodes, of loss and of all else; and whether any were skipped."""
    episodes, losses, others = [], [], []
    for line in content.split(b"\n")[:-1]:  # what follows the last newline is still being written
        if b'"train/score"' in line:
            episodes.append(line)
        elif b'"train/loss"' in line:
            losses.append(line)
        elif line.strip():
            others.append(line)
    most_losses = most_episodes // _EPISODES_PER_LOSS_ROW
    thinned = len(episodes) > most_episodes or len(losses) > most_losses
    return [_evenly(episodes, most_episodes), _evenly(losses, most_losses), others], thinned


def _evenly(lines: list[bytes], most: int) -> list[bytes]:
    return [lines[round(at)] for at in np.linspace(0, len(lines) - 1, min(most, len(lines)))]


def _columns(rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """For each key, the steps and the values of the rows in which it is a finite number."""
    steps, columns = _numbers(rows, "agent_steps"), {}
    for key in sorted(set().union(*rows).difference(_CLOCKS) | {"wall_seconds"}):
        pairs = np.stack([steps, _numbers(rows, key)])
        columns[key] = pairs[:, np.isfinite(pairs).all(0)]
    return columns


def _numbers(rows: list[dict[str, Any]], key: str) -> np.ndarray:
    try:
        return np.fromiter(map(itemgetter(key), rows), float, len(rows))
    except (KeyError, TypeError, ValueError):  # some rows lack it, or it is text or a list
        values = (row.get(key) for row in rows)
        return np.array([v if isinstance(v, int | float) else np.nan for v in values], float)
