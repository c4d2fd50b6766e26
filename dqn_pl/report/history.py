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
_CHUNK_BYTES = 2**18  # stays in the processor's cache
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
    """The lines of episodes, of loss and of all else; and whether any were skipped.

    A full run has 100,000 lines, and a Python loop over them would take most of a report's time.
    """
    # What follows the last newline is a row still being written.
    text = np.frombuffer(content, np.uint8, content.rfind(b"\n") + 1)
    ends, slashes = _positions(text, "\n"), _positions(text, "/")
    starts = np.append(0, ends[:-1] + 1)
    episodes, losses = (
        np.searchsorted(ends, _occurrences(content, key, slashes))
        for key in (b'"train/score"', b'"train/loss"')
    )
    is_other = np.ones(len(ends), bool)
    is_other[episodes] = is_other[losses] = False
    chosen = [
        _evenly(episodes, most_episodes),
        _evenly(losses, most_episodes // _EPISODES_PER_LOSS_ROW),
        np.flatnonzero(is_other),
    ]
    spans = (zip(starts[lines].tolist(), ends[lines].tolist(), strict=True) for lines in chosen)
    kinds = [[line for a, b in span if (line := content[a:b].strip())] for span in spans]
    return kinds, sum(map(len, chosen)) < len(ends)


def _positions(text: np.ndarray, letter: str) -> np.ndarray:
    starts = range(0, len(text) + 1, _CHUNK_BYTES)
    chunks = (at + np.flatnonzero(text[at : at + _CHUNK_BYTES] == ord(letter)) for at in starts)
    return np.concatenate(list(chunks))


def _occurrences(content: bytes, key: bytes, slashes: np.ndarray) -> np.ndarray:
    """Of a key of 8 to 16 bytes that holds a slash. It is compared as two overlapping words."""
    words = np.ndarray(max(0, len(content) - 7), "<u8", content, strides=1)
    found = slashes - key.index(b"/")
    found = found[(found >= 0) & (found <= len(content) - len(key))]
    for at in len(key) - 8, 0:
        found = found[words[found + at] == int.from_bytes(key[at : at + 8], "little")]
    return np.asarray(found)


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    chosen = np.linspace(0, len(items) - 1, min(most, len(items)))
    return np.asarray(items[chosen.round().astype(int)])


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
