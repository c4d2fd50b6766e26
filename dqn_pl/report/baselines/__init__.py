"""Other people's curves, as more rows of `runs` and `curves`.

A file is first read into points. Those have the columns of curves.csv, the `kind` of file, and the
`source` that a caption names.
"""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from ale_py import roms

from dqn_pl.config.games import resolve_game
from dqn_pl.report.baselines import dopamine, sheets
from dqn_pl.report.quantities import listed
from dqn_pl.report.reading import Run, as_tables
from dqn_pl.support.errors import InputError

MAX_BYTES = 100_000_000


def with_baselines(
    runs: pd.DataFrame, curves: pd.DataFrame, files: Sequence[Path]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Both tables with the baselines' rows, and a sentence for each file with other games."""
    frame_skips = runs[runs.config.notna()].groupby("game").frame_skip.first()
    files = list({file.resolve(): file for file in files}.values())
    points = pd.concat([read_points(f, list(frame_skips.index)) for f in files], ignore_index=True)
    if "time" in points:  # a monitor's episode ends after all that its run had ended before
        episodes = points[points.kind == "monitor"].sort_values("time", kind="stable")
        points.update(episodes.groupby(["game", "seed"]).agent_steps.cumsum())
    is_played = points.game.isin(frame_skips.index)
    notes = [
        f"{source} is not drawn for {listed(games)}: no run here played that."
        for source, games in points[~is_played].groupby("source").game
    ]
    # A name that ours or another file has on the same game gets its own file's name too.
    sources = points.groupby(["variant", "game"]).source.transform("nunique")
    is_taken = points.variant.isin({*runs.label, *runs.variant, *points.variant[sources > 1]})
    points["label"] = points.variant.mask(is_taken, points.variant + " (" + points.source + ")")

    read = []
    for (label, game, seed), own in points[is_played].groupby(
        ["label", "game", "seed"], sort=False
    ):
        kind, source = own.kind.iloc[0], own.source.iloc[0]
        run = Run(source, baseline=kind, variant=label, label=label, game=game, seed=seed)
        run.frame_skip = dopamine.FRAME_SKIP if kind == "dopamine" else frame_skips[game]
        own = own.sort_values("agent_steps", kind="stable").assign(wall_seconds=math.nan)
        read.append((run, own[["metric", "agent_steps", "wall_seconds", "value"]]))
    if read:
        their_runs, their_curves = as_tables(read, first=len(runs))
        runs = pd.concat([runs, their_runs])
        curves = pd.concat([curves, their_curves], ignore_index=True)
    return runs, curves, notes


def read_points(file: Path, our_games: list[str]) -> pd.DataFrame:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES:,} bytes")
        read = dopamine.read if file.suffix.lower() == ".json" else sheets.read
        points = read(content.decode("utf-8-sig"), file).dropna(subset="value")
        if points.empty:
            raise InputError("it holds no values")
        if len(odd := points.index[~points.agent_steps.between(0, 1e15)]):
            raise InputError(f"line {odd[0]}: its steps are missing or out of range")
        games = {spelling: _game(spelling, file, our_games) for spelling in points.game.unique()}
    except (InputError, OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the baseline {file}: {error}.") from error
    return points.assign(game=points.game.map(games), source=points.get("source", str(file)))


def _game(spelling: str, file: Path, our_games: list[str]) -> str:
    """As our runs spell it. A file that does not state its game is for the one in its name."""
    if spelling:
        try:
            return resolve_game(spelling).id
        except InputError:  # an environment of the user's own, which our runs name with its module
            return next((game for game in our_games if game.endswith(f":{spelling}")), spelling)
    known = {"".join(_words(game)): str(game) for game in [*roms.get_all_rom_ids(), *our_games]}
    spans = itertools.combinations(range(len(words := _words(file.stem)) + 1), 2)
    if named := known.keys() & {"".join(words[start:end]) for start, end in spans}:
        return known[max(sorted(named), key=len)]
    if len(our_games) != 1 or file.suffix.lower() == ".json":  # Dopamine's names always give it
        raise InputError(f"its name must give its game, such as {listed(our_games, 'or')}")
    return our_games[0]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.rpartition(":")[2].lower())
