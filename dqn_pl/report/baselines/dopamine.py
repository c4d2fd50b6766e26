"""Dopamine's Atari baselines (github.com/google/dopamine, baselines/atari/data).

A file holds one game, which only its name gives. A row is one seed's mean score over the training
episodes of one iteration, and the seeds are the repeats of an agent and iteration.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from dqn_pl.config import Config
from dqn_pl.config.keys import flatten
from dqn_pl.report.curves import TRAINING_SCORE
from dqn_pl.report.quantities import listed
from dqn_pl.runs.study import show
from dqn_pl.support.errors import InputError

ITERATION_STEPS = 250_000
FRAME_SKIP = 4
_NETWORKS = "CNN", "Impala"  # later files name theirs: breakout_CNN.json
# The keys that change what a training score means: their names in a caption, and Dopamine's values.
_PROTOCOL = {
    "env.sticky_action_probability": ("sticky actions", 0.25),
    "env.noop_max": ("no-op starts", 0),
    "env.life_loss_terminal": ("a lost life as terminal", False),
    "env.frame_skip": ("frame skip", FRAME_SKIP),
    "env.full_action_space": ("all 18 actions", False),
    "env.max_game_frames": ("the cap on an episode's frames", 108_000),
    "env.observation": ("what the agent sees", "screen"),
    "env.mode": ("game mode", None),
    "env.difficulty": ("difficulty", None),
    "epsilon.end": ("final training ε", 0.01),
}


def read(text: str, file: Path) -> pd.DataFrame:
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    if not isinstance(rows, list):
        raise InputError("it is not a list of rows with Iteration, Value and Agent")
    network = "".join(f" ({name})" for name in _NETWORKS if name.lower() in file.stem.lower())
    read = []
    for number, row in enumerate(rows, start=1):
        match row:
            case {"Agent": str(), "Iteration": int() | float(), "Value": int() | float() | None}:
                steps = (row["Iteration"] + 1) * ITERATION_STEPS
                read.append((f"Dopamine {row['Agent']}{network}", steps, row["Value"]))
            case _:
                raise InputError(f"row {number} needs an Agent, and numbers as Iteration and Value")
    points = pd.DataFrame(read, columns=["variant", "agent_steps", "value"])
    points["seed"] = points.groupby(["variant", "agent_steps"]).cumcount()
    return points.astype({"value": float}).assign(game="", metric=TRAINING_SCORE, kind="dopamine")


def in_a_caption(configs: Iterable[Config]) -> Iterator[str]:
    """What its curves are, and where the training of these runs of ours differs."""
    yield (
        "Dopamine's curves are its published baselines (Castro et al. 2018): the mean training"
        f" score over each iteration of {ITERATION_STEPS:,} steps."
    )
    ours = [flatten(config.model_dump(include={"env", "epsilon"})) for config in configs]
    phrases = []
    for key, (name, theirs) in _PROTOCOL.items():
        if any(one.get(key) != theirs for one in ours):
            here = listed((_word(one.get(key)) for one in ours), "or")
            phrases.append(f"{name} ({_word(theirs)} there, {here} here)")
    if phrases:
        yield f"Its protocol differs from ours in {listed(phrases)}."
    else:
        yield "Its rules of play and its final ε are the same as ours."


def _word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return show(value) if value else "none"
