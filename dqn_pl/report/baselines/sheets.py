"""Baselines in CSV: the layout of curves.csv, Stable-Baselines3's monitor.csv, and a W&B chart."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from dqn_pl.report.curves import CSV_COLUMNS, EVALUATION_SCORE, TRAINING_SCORE
from dqn_pl.support.errors import InputError

_NO_VALUE = ["", "-", "NA", "N/A", "#N/A", "nan", "NaN", "null", "None"]
# That of Stable-Baselines3's AtariWrapper, beneath which its Monitor counts frames.
_ATARI_FRAME_SKIP = 4
# What CleanRL and Stable-Baselines3 call our metrics.
_OUR_NAMES = {
    "charts/episodic_return": TRAINING_SCORE,
    "rollout/ep_rew_mean": TRAINING_SCORE,
    "eval/mean_reward": EVALUATION_SCORE,
}


def read(text: str, file: Path) -> pd.DataFrame:
    first, _, rest = text.partition("\n")
    comment = first if first.lstrip('"').startswith("#") else ""
    # Spreadsheets write semicolons where the decimal mark is a comma.
    separator = ";" if ";" in (rest if comment else text).partition("\n")[0] else ","
    try:
        lines = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=separator,
            skiprows=int(bool(comment)),
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
        ).map(str.strip)
    except ValueError as error:
        raise InputError(f"it is not CSV: {str(error).strip()}") from error
    lines.index += 2 if comment else 1  # as an editor numbers them
    header = list(lines.iloc[0])
    cells = lines.iloc[1:].set_axis(header, axis=1)
    cells = cells[(cells != "").any(axis=1)]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"it has two columns named {repeated[0]}")
    if header[:3] == ["r", "l", "t"]:
        return _monitor(_numbers(cells[["r", "l", "t"]], separator), comment, file)
    if " - " in header[-1]:
        return _wandb_chart(cells, separator)
    return _curves(cells.rename(columns=lambda name: name.lower().replace(" ", "_")), separator)


def _numbers(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """A cell without a value is NaN. Thousands separators are refused, as 1,234 is ambiguous."""
    plain = cells.replace({r"\.": "?", ",": "."}, regex=True) if separator == ";" else cells
    numbers = plain.apply(pd.to_numeric, errors="coerce").astype(float)
    rows, columns = np.nonzero(~(np.isfinite(numbers) | cells.isin(_NO_VALUE)).to_numpy(bool))
    if len(rows):
        example = "1234,5" if separator == ";" else "1234.5"
        text = cells.iloc[rows[0], columns[0]]
        raise InputError(f"line {cells.index[rows[0]]}: {text[:40]!r} is no number like {example}")
    return numbers


def _curves(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    for name in CSV_COLUMNS:
        if name not in cells:
            raise InputError(f"its first line has no column named {name}, between commas")
        if name not in ("seed", "value") and len(empty := cells.index[cells[name] == ""]):
            raise InputError(f"line {empty[0]} has no {name}")
    # We put a quotation mark before a name that a spreadsheet would run as a formula.
    names = cells[["variant", "game", "seed", "metric"]].replace(r"^'(?=\s*[-=+@])", "", regex=True)
    return names.join(_numbers(cells[["agent_steps", "value"]], separator)).assign(kind="curves")


def _monitor(episodes: pd.DataFrame, comment: str, file: Path) -> pd.DataFrame:
    """A row is an episode's return and length, and the seconds from the start to its end.

    Its `agent_steps` are its length, until those of all the run's files are added up.
    """
    # The comment is JSON, unless a spreadsheet has since split it into cells.
    stated = dict(re.findall(r'(t_start|env_id)"*:\s*"*([^",;}]+)', comment))
    game = "" if stated.get("env_id") in (None, "None", "null") else stated["env_id"]
    # 0.monitor.csv, 1.monitor.csv and so on are the environments of one run.
    run = file.parent if file.name.partition(".")[0].isdigit() else file
    steps = episodes.l / (_ATARI_FRAME_SKIP if "NoFrameskip" in game else 1)
    time = episodes.t + pd.to_numeric(stated.get("t_start", 0), errors="coerce")
    points = pd.DataFrame({"agent_steps": steps, "value": episodes.r, "time": time})
    points = points.assign(variant="Stable-Baselines3", game=game, seed=str(run))
    return points.assign(metric=TRAINING_SCORE, kind="monitor", source="monitor.csv")


def _wandb_chart(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """The x axis, then `RUN - METRIC` for each line, with its `__MIN` and `__MAX`."""
    axis, *names = cells.columns
    if "step" not in axis.lower():
        raise InputError(f"its x axis is {axis[:40]!r}. Export the chart against the agent's steps")
    lines = [name for name in names if not name.endswith(("__MIN", "__MAX", " - _step"))]
    numbers = _numbers(cells[[axis, *lines]], separator).rename(columns={axis: "agent_steps"})
    points = numbers.melt("agent_steps", var_name="line", ignore_index=False)
    points["variant"] = [line.rpartition(" - ")[0] for line in points.line]
    points["metric"] = [line.rpartition(" - ")[2] for line in points.line]
    # W&B's own Step counts calls of log, unless the program gave the step.
    kind = "wandb step" if axis == "Step" else "wandb"
    return points.replace({"metric": _OUR_NAMES}).assign(game="", seed="", kind=kind)
