"""From layers of keys to one checked Config."""

from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from typing import Any

from dqn_pl.config import environment
from dqn_pl.config.games import Game, resolve_game
from dqn_pl.config.keys import validate
from dqn_pl.config.layers import Layer, apply, read_layer
from dqn_pl.config.needs import OFFLINE, refuse_unused
from dqn_pl.config.schema import Config
from dqn_pl.support.errors import InputError


def merge(layers: Sequence[Layer], users: Sequence[Layer]) -> Config:
    """Later layers win. Those that are the `users` own may set no key that does nothing."""
    # First for any game, so that a mistyped key does not wait for the emulator to be imported.
    general = (each for each in chain(*layers) if each.path[0] != "per_game")
    draft = validate(Config, apply([*read_layer({"env.noop_max": 0}), *general]))
    spelling = draft.env.id
    try:
        game = resolve_game(spelling)
    except InputError:
        if draft.needs_environment:
            raise
        game = Game(spelling)  # only a name for the system that the data came from
    config = _merged_for(game, layers)
    environment.check_environment(config.env, spelling)
    environment.varied(config.env, config.eval.env)
    refuse_unused(config, [[*layer, *_exceptions_for(game, layer)] for layer in users])
    if config.replay.offline:
        return _merged_for(game, [*layers, read_layer(OFFLINE)])
    return config


def _merged_for(game: Game, layers: Iterable[Layer]) -> Config:
    ordered: list[Layer] = []
    for layer in layers:
        ordered.append([each for each in layer if each.path[0] != "per_game"])
        # A file's exceptions lie directly on it, so that whatever comes later still wins.
        ordered.append(_exceptions_for(game, layer))
    return validate(Config, apply(chain(*environment.layers_for(game, ordered))))


def _exceptions_for(game: Game, layer: Layer) -> Layer:
    """What the layer's `per_game` sets for this game."""
    exceptions = []
    for each in layer:
        if each.path[0] == "per_game" and len(each.path) > 2:
            name, path = _game_and_key(each.path[1:])
            if resolve_game(name).id == game.id:
                exceptions.append(each._replace(path=path))
        elif each.path[0] == "per_game" and each.value not in ({}, None):
            raise InputError("per_game should map each game to the keys that differ for it.")
    return exceptions


def _game_and_key(path: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The dots in an id such as `my.tasks:Maze-v0` belong to it."""
    before_a_key = takewhile(lambda part: part not in Config.model_fields, path[:-1])
    end = next((at for at, part in enumerate(before_a_key, start=1) if ":" in part), 1)
    return ".".join(path[:end]), path[end:]
