"""From recipes, files and overrides to one checked Config."""

from collections.abc import Iterable, Mapping
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from dqn_pl.config import environment
from dqn_pl.config.files import find, read_yaml, shipped
from dqn_pl.config.games import Game, resolve_game
from dqn_pl.config.keys import as_tree, validate
from dqn_pl.config.label import check_label
from dqn_pl.config.layers import Assignment, apply, is_saved_whole, read_layer
from dqn_pl.config.needs import OFFLINE, check_needs
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError

RUN_MARKER = "run.json"
Source = str | Path | Mapping[str, Any] | Config
_SECTIONS = {name for name, field in Config.model_fields.items() if field.description is None}


class Flag(dict[str, Any]):
    """One key of a command line. Each lies on the one before, but they are checked together."""


def load_config(*sources: Source) -> Config:
    """Merges recipe names, files and mappings (dotted or nested). Later ones win.

    >>> load_config("nature2015", {"env.id": "Pong"}).env.id
    'pong'
    """
    names: list[str] = []
    layers: list[list[Assignment]] = []
    own: list[list[Assignment]] = []  # those that are no shipped recipe
    stored_runs: list[Path] = []
    for previous, source in zip((None, *sources), sources, strict=False):
        if isinstance(source, Config):
            layer = _layer(as_tree(source))
        elif isinstance(source, Mapping):
            layer = _layer(source)
        else:
            path = find(source, "configs")
            names.append(path.stem)
            layer = _layer(read_yaml(path))
            if path.name == "config.yaml" and path.with_name(RUN_MARKER).exists():
                layer += _layer({"run_dir": path.parent})  # wherever it has been moved to
                stored_runs.append(path.parent)
            if path in shipped("configs").values():
                layers.append(layer)
                continue
        layers.append(layer)
        own.append(
            own.pop() + layer if isinstance(source, Flag) and isinstance(previous, Flag) else layer
        )
    if names:
        layers.insert(0, _layer({"recipe": "+".join(names)}))

    # First for any game, so that a mistyped key does not wait for the emulator to be imported.
    general = (each for each in chain(*layers) if each.path[0] != "per_game")
    draft = validate(Config, apply([*_layer({"env.noop_max": 0}), *general]))
    try:
        game = resolve_game(spelling := draft.env.id)
    except InputError:
        if draft.needs_environment:
            raise
        game = Game(spelling)  # only a name for the system that the data came from
    config = _merged(layers, game)
    environment.check_environment(config.env, spelling)
    environment.varied(config.env, config.eval.env)
    check_label(config, names, own)
    written = [layer for layer in own if not is_saved_whole(layer)]
    check_needs(config, [[*layer, *_for_game(layer, game.id)] for layer in written])
    if config.replay.offline:
        config = _merged([*layers, _layer(OFFLINE)], game)
    if any(_starts_from(config, run) and config.run_dir == str(run) for run in stored_runs):
        return config.model_copy(update={"run_dir": None})  # a child of that run, not the run
    return config


def _starts_from(config: Config, run: Path) -> bool:
    parents = filter(None, (config.init_from, config.branch_from))
    return any(Path(p).expanduser().resolve().is_relative_to(run.resolve()) for p in parents)


def _layer(tree: Mapping[str, Any]) -> list[Assignment]:
    # A section whose lines are all commented out reads as null.
    return read_layer({k: v for k, v in tree.items() if v is not None or k not in _SECTIONS})


def _merged(layers: Iterable[list[Assignment]], game: Game) -> Config:
    ordered: list[list[Assignment]] = []
    for layer in layers:
        ordered.append([each for each in layer if each.path[0] != "per_game"])
        # A file's exceptions lie directly on it, so that whatever comes later still wins.
        ordered.append(_for_game(layer, game.id))
    return validate(Config, apply(chain(*environment.layers_for(game, ordered))))


def _for_game(layer: list[Assignment], game: str) -> list[Assignment]:
    exceptions = [each for each in layer if each.path[0] == "per_game"]
    if any(len(each.path) < 3 and each.value not in ({}, None) for each in exceptions):
        raise InputError("per_game should map each game to the keys that differ for it.")
    named = ((each, *_game_and_key(each.path[1:])) for each in exceptions if len(each.path) > 2)
    return [each._replace(path=key) for each, name, key in named if resolve_game(name).id == game]


def _game_and_key(path: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The dots in an id such as `my.tasks:Maze-v0` belong to it."""
    before_a_key = takewhile(lambda part: part not in Config.model_fields, path[:-1])
    end = next((at for at, part in enumerate(before_a_key, start=1) if ":" in part), 1)
    return ".".join(path[:end]), path[end:]
