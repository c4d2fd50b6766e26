"""Other people's curves, as more rows of `runs` and `curves`.

Each kind of file is read into points: the columns of curves.csv, with the `kind` of file and the
`source` that a caption names.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from ale_py import roms

from dqn_pl.config.games import resolve_game
from dqn_pl.report.baselines import dopamine, sheets, tools
from dqn_pl.report.quantities import listed
from dqn_pl.report.reading import Run, as_tables
from dqn_pl.support.errors import InputError

MAX_BYTES = 100_000_000


def with_baselines(
    runs: pd.DataFrame, curves: pd.DataFrame, files: Sequence[Path]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Both tables with the baselines' rows, and a sentence for each game that is left out."""
    frame_skips = runs[runs.config.notna()].groupby("game").frame_skip.first()
    points, notes = read_points(files, list(frame_skips.index)), []
    for file, absent in points[~points.game.isin(frame_skips.index)].groupby("file"):
        notes.append(
            f"{file.name} is not drawn for {listed(absent.game)}: no run here played that."
        )

    read, taken = (
        [],
        {*zip(runs.label, runs.game, strict=True), *zip(runs.variant, runs.game, strict=True)},
    )
    for (kind, source), own in points.groupby(["kind", "source"], sort=False):
        own = own[own.game.isin(frame_skips.index)]
        # A name that is in use on one of its games gets the file's name too.
        pairs = set(zip(own.variant, own.game, strict=True))
        labels = {name: name for name, _ in pairs} | {
            name: f"{name} ({source})" for name, _ in pairs & taken
        }
        taken |= pairs
        for (name, game, seed), rows in own.groupby(["variant", "game", "seed"], sort=False):
            run = Run(source, baseline=kind, game=game, seed=seed, state="finished")
            run.variant = run.label = labels[name]
            run.frame_skip = dopamine.FRAME_SKIP if kind == "dopamine" else frame_skips[game]
            rows = rows[["metric", "agent_steps", "value"]].sort_values(
                "agent_steps", kind="stable"
            )
            read.append((run, rows.assign(wall_seconds=float("nan"))))
    if not read:
        return runs, curves, notes
    their_runs, their_curves = as_tables(read, first=len(runs))
    return (
        pd.concat([runs, their_runs]),
        pd.concat([curves, their_curves], ignore_index=True),
        notes,
    )


def read_points(files: Sequence[Path], our_games: list[str]) -> pd.DataFrame:
    """Refuses them all if any cannot be read, with a line for each of those."""
    read, problems = [], []
    for file in {file.resolve(): file for file in files}.values():
        is_namesake = sum(other.name == file.name for other in set(files)) > 1
        try:
            points = _read(file, our_games).assign(file=file)
            if "source" not in points:
                points["source"] = str(file) if is_namesake else file.name
            read.append(points)
        except UnicodeDecodeError:
            problems.append(f"{file}: it is not UTF-8 text. In a spreadsheet, save as CSV UTF-8")
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except InputError as error:
            problems.append(f"{file}: {error}")
    if problems:
        raise InputError("\n".join(f"Cannot read the baseline {line}." for line in problems))
    return tools.with_monitors_joined(pd.concat(read, ignore_index=True))


def _read(file: Path, our_games: list[str]) -> pd.DataFrame:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES:,} bytes")
    text, suffix = content.decode("utf-8-sig"), file.suffix.lower()
    if suffix == ".json" or (suffix != ".csv" and text.lstrip().startswith(("[", "{"))):
        if not (game := _game_in_name(file, [])):
            raise InputError(
                "its name gives no Atari game. Name it as Dopamine does: breakout.json"
            )
        points = dopamine.read(text, file).assign(game=game)
    elif sheet := sheets.find(text, tools.is_monitor):
        points = tools.read_monitor(sheet, text, file)
    elif sheet := sheets.find(text, tools.is_wandb_chart):
        points = tools.read_wandb_chart(sheet)
    else:
        points = sheets.read_curves(text)
    if points.empty:
        raise InputError("it holds no values")
    games = {spelling: _game(spelling, file, our_games) for spelling in points.game.unique()}
    return points.assign(game=points.game.map(games))


def _game(spelling: str, file: Path, our_games: list[str]) -> str:
    """As our runs spell it. A file that does not state its game is for the one in its name."""
    if not spelling:
        if not (named := _game_in_name(file, our_games)) and len(our_games) != 1:
            raise InputError(
                f"it does not state its game. Put one in its name: {listed(our_games, 'or')}"
            )
        return named or our_games[0]
    try:
        return resolve_game(spelling).id
    except InputError:  # an environment of the user's own, which our runs name with its module
        return next((game for game in our_games if game.endswith(f":{spelling}")), spelling)


def _game_in_name(file: Path, our_games: list[str]) -> str | None:
    def words(name: str) -> list[str]:
        return re.findall(r"[a-z0-9]+", name.lower())

    games = [*roms.get_all_rom_ids(), *our_games]
    known = {"".join(words(game.rpartition(":")[2])): str(game) for game in games}
    spans = itertools.combinations(range(len(own := words(file.stem)) + 1), 2)
    named = known.keys() & {"".join(own[start:end]) for start, end in spans}
    return known[max(sorted(named), key=len)] if named else None
