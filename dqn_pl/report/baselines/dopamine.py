"""Dopamine's Atari baselines (github.com/google/dopamine, baselines/atari/data).

A file holds one game, which only its name gives. A row is one seed's mean score over the training
episodes of one iteration, and the seeds are the repeats of an agent and iteration.
"""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ale_py import roms

from dqn_pl.config import Config
from dqn_pl.config.keys import flatten
from dqn_pl.report.baselines.baseline import Point
from dqn_pl.report.history import TRAINING_SCORE
from dqn_pl.runs.study import show
from dqn_pl.support.errors import InputError

ITERATION_STEPS = 250_000
FRAME_SKIP = 4
_NETWORKS = {"cnn": "CNN", "impala": "Impala"}  # later files name theirs: breakout_CNN.json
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


def read(text: str, file: Path) -> Iterator[Point]:
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    if not isinstance(rows, list):
        raise InputError("it is not a list of rows with Iteration, Value and Agent")
    words = re.findall(r"[a-z0-9]+", file.stem.lower())
    game, repeats = _game(words), Counter[tuple[str, float]]()
    network = "".join(f" ({name})" for word, name in _NETWORKS.items() if word in words)
    for number, row in enumerate(rows, start=1):
        match row:
            case {
                "Agent": str(agent),
                "Iteration": int() | float() as iteration,
                "Value": int() | float() | None as value,
            } if 0 <= iteration < 1e9 and not abs(value or 0) > 1e300:
                seed = repeats[agent, iteration]
                repeats[agent, iteration] += 1
                if value is not None and not math.isnan(value):
                    steps = (iteration + 1) * ITERATION_STEPS
                    label = f"Dopamine {agent}{network}"
                    yield Point(label, game, seed, TRAINING_SCORE, steps, value)
            case _:
                raise InputError(f"row {number} needs an Agent, and numbers as Iteration and Value")


def _game(words: list[str]) -> str:
    known = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    spans = itertools.combinations(range(len(words) + 1), 2)
    if named := known.keys() & {"".join(words[start:end]) for start, end in spans}:
        return str(known[max(sorted(named), key=len)])
    raise InputError("its name gives no Atari game. Name it as Dopamine does: breakout.json")


def differences(configs: Iterable[Config]) -> list[str]:
    """Where the training of these runs differs from Dopamine's, as phrases."""
    ours = [
        flatten(config.model_dump(mode="json", include={"env", "epsilon"})) for config in configs
    ]
    phrases = []
    for key, (name, theirs) in _PROTOCOL.items():
        values = dict.fromkeys(keys.get(key) for keys in ours)
        if set(values) - {theirs}:
            phrases.append(
                f"{name} ({_word(theirs)} there, {' or '.join(map(_word, values))} here)"
            )
    return phrases


def _word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return show(value) if value else "none"
