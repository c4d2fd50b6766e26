"""From recipes, files and overrides to one checked Config."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from dqn_pl.config import environment, identity
from dqn_pl.config.files import find, read_yaml, shipped
from dqn_pl.config.games import Game, is_atari, resolve_game
from dqn_pl.config.keys import as_tree, validate
from dqn_pl.config.label import check_label
from dqn_pl.config.layers import Assignment, apply, read_layer
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)

RUN_MARKER = "run.json"
Source = str | Path | Mapping[str, Any] | Config
_SECTIONS = {name for name, field in Config.model_fields.items() if field.description is None}


def load_config(*sources: Source) -> Config:
    """Merges recipe names, files and mappings (dotted or nested). Later ones win.

    >>> load_config("nature2015", {"env.id": "Pong"}).env.id
    'pong'
    """
    names: list[str] = []
    layers: list[list[Assignment]] = []
    recipes: list[list[Assignment]] = []
    stored_runs: list[Path] = []
    for source in sources:
        if isinstance(source, Config):
            layers.append(_layer(as_tree(source)))
        elif isinstance(source, Mapping):
            layers.append(_layer(source))
        else:
            path = find(source, "configs")
            names.append(path.stem)
            layers.append(_layer(read_yaml(path)))
            if path in shipped("configs").values():
                recipes.append(layers[-1])
            if path.name == "config.yaml" and path.with_name(RUN_MARKER).exists():
                layers.append(_layer({"run_dir": path.parent}))  # wherever it has been moved to
                stored_runs.append(path.parent)
    if names:
        layers.insert(0, _layer({"recipe": "+".join(names)}))

    # First for any game, so that a mistyped key does not wait for the emulator to be imported.
    general = (each for each in chain(*layers) if each.path[0] != "per_game")
    spelling = validate(Config, apply([*_layer({"env.noop_max": 0}), *general])).env.id
    game, given = resolve_game(spelling), environment.env_keys(*layers)
    earlier = None if is_atari(game.id) or "atari_rules" in given else _as_begun(layers, game)
    config = earlier or _merged(layers, game)
    environment.check_environment(config.env, spelling)
    environment.varied(config.env, config.eval.env)
    check_label(config, names, own=[layer for layer in layers if layer not in recipes])
    if any(_starts_from(config, run) and config.run_dir == str(run) for run in stored_runs):
        return config.model_copy(update={"run_dir": None})  # a child of that run, not the run
    return config


def _starts_from(config: Config, run: Path) -> bool:
    parents = filter(None, (config.init_from, config.branch_from))
    return any(Path(p).expanduser().resolve().is_relative_to(run.resolve()) for p in parents)


def _as_begun(layers: list[list[Assignment]], game: Game) -> Config | None:
    """The config under the defaults of release 1.0, if a run that it began with them is there."""
    with suppress(InputError):
        config = _merged([_layer({"env.atari_rules": True}), *layers], game)
        if identity.holds(folder := identity.run_dir(config), config):
            log.warning(
                f"{folder} began with env.atari_rules true, and goes on so."
                " Set it to false for a new run that leaves the environment unaltered."
            )
            return config
    return None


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
    return [
        each._replace(path=each.path[2:])
        for each in exceptions
        if len(each.path) > 2 and resolve_game(each.path[1]).id == game
    ]
