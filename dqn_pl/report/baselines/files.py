"""Reads each kind of file into points.

Those have the columns of curves.csv, the `kind` of file, and the `source` that a caption names.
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
from dqn_pl.support.errors import InputError

MAX_BYTES = 100_000_000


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
            raise InputError("its name gives no Atari game, as Dopamine's breakout.json does")
        points = dopamine.read(text, file).assign(game=game)
    elif sheet := sheets.find(text, sheets.is_curves):
        points = sheets.read_curves(sheet)
    elif sheet := sheets.find(text, tools.is_monitor):
        points = tools.read_monitor(sheet, text, file)
    elif sheet := sheets.find(text, tools.is_wandb_chart):
        points = tools.read_wandb_chart(sheet)
    else:
        raise InputError(f"it has no column named {', '.join(sheets.lacking_columns(text))}")
    if points.empty:
        raise InputError("it holds no values")
    games = {spelling: _game(spelling, file, our_games) for spelling in points.game.unique()}
    return points.assign(game=points.game.map(games))


def _game(spelling: str, file: Path, our_games: list[str]) -> str:
    """As our runs spell it. A file that does not state its game is for the one in its name."""
    if not spelling:
        if not (named := _game_in_name(file, our_games)) and len(our_games) != 1:
            raise InputError(f"its name must give its game: {listed(our_games, 'or')}")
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
