"""The CSV files that other tools write: Stable-Baselines3's monitor.csv, and a chart from W&B."""

import re
from pathlib import Path

import pandas as pd

from dqn_pl.report.baselines.sheets import Sheet, in_range
from dqn_pl.report.curves import EVALUATION_SCORE, TRAINING_SCORE
from dqn_pl.support.errors import InputError

# That of Stable-Baselines3's AtariWrapper, beneath which its Monitor counts frames.
_ATARI_FRAME_SKIP = 4
# What CleanRL and Stable-Baselines3 call our metrics.
_OUR_NAMES = {
    "charts/episodic_return": TRAINING_SCORE,
    "charts/episodic_length": "train/game_steps",
    "rollout/ep_rew_mean": TRAINING_SCORE,
    "rollout/ep_len_mean": "train/game_steps",
    "eval/mean_reward": EVALUATION_SCORE,
}


def is_monitor(names: list[str]) -> bool:
    return names[:3] == ["r", "l", "t"]


def read_monitor(sheet: Sheet, text: str, file: Path) -> pd.DataFrame:
    """A row is an episode's return, its length, and the seconds from the start to its end."""
    # The first line is JSON, unless a spreadsheet has since split it into cells.
    stated = dict(re.findall(r'(t_start|env_id)"*:\s*"*([^",;}]+)', text.partition("\n")[0]))
    game = "" if stated.get("env_id") in (None, "None", "null") else stated["env_id"]
    episodes = sheet.numbers(["r", "l", "t"])
    # 0.monitor.csv, 1.monitor.csv and so on are the environments of one run.
    is_numbered = file.name.partition(".")[0].isdigit()
    points = pd.DataFrame(
        {
            "agent_steps": episodes.l / (_ATARI_FRAME_SKIP if "NoFrameskip" in game else 1),
            "value": episodes.r,
            "time": episodes.t + pd.to_numeric(stated.get("t_start", 0), errors="coerce"),
            "seed": str(file.parent if is_numbered else file),
        }
    )
    return in_range(points).assign(
        variant="Stable-Baselines3",
        game=game,
        metric=TRAINING_SCORE,
        kind="monitor",
        source="monitor.csv",
    )


def with_monitors_joined(points: pd.DataFrame) -> pd.DataFrame:
    """An episode's steps become the sum over all that its run had ended by then."""
    if "time" in points:
        episodes = points[points.kind == "monitor"].sort_values("time", kind="stable")
        lengths = episodes.groupby(["game", "seed"]).agent_steps
        points.loc[episodes.index, "agent_steps"] = lengths.cumsum()
    return points


def is_wandb_chart(names: list[str]) -> bool:
    """The x axis, then `RUN - METRIC` for each line, with its `__MIN` and `__MAX`."""
    return len(names) > 1 and " - " not in names[0] and " - " in names[1] and " - " in names[-1]


def read_wandb_chart(sheet: Sheet) -> pd.DataFrame:
    axis, *names = sheet.cells.columns
    if "step" not in axis.lower():
        raise InputError(f"its x axis is {axis[:40]!r}. Export the chart against the agent's steps")
    lines = [name for name in names if not name.endswith(("__MIN", "__MAX", " - _step"))]
    if len(set(lines)) < len(lines):
        raise InputError("two of its runs have one name. Group or rename them in W&B")
    numbers = sheet.numbers([axis, *lines]).rename(columns={axis: "agent_steps"})
    points = in_range(numbers.melt("agent_steps", var_name="line", ignore_index=False))
    return points.assign(
        variant=[line.rpartition(" - ")[0] for line in points.line],
        metric=[_OUR_NAMES.get(name := line.rpartition(" - ")[2], name) for line in points.line],
        game="",
        seed="",
        # W&B's own Step counts calls of log, unless the program gave the step.
        kind="wandb step" if axis == "Step" else "wandb",
    )
