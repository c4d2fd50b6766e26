"""The defaults and refusals that depend on which environment is played."""

import logging
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.games import Game, is_atari, namesake, resolve_game
from dqn_pl.config.keys import validate
from dqn_pl.config.layers import Layer, apply, read_layer
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)

# Each key's value that asks nothing of an emulator.
_EMULATOR_KEYS = {
    "noop_max": 0,
    "life_loss_terminal": False,
    "sticky_action_probability": 0.0,
    "full_action_space": False,
    "observation": "screen",
    "mode": None,
    "difficulty": None,
}
# The two that Atari recipes switch on as a matter of course.
_ATARI_HABITS = ("noop_max", "life_loss_terminal")
_MAY_VARY = ("id", "kwargs", "wrappers", "mode", "difficulty")
_UNALTERED = {"frame_skip": 1, "frame_stack": 1, "preprocessing": "none", "clip_rewards": False}


def env_keys(*layers: Layer) -> dict[str, Any]:
    """The keys of the env section that these layers give, unchecked. Later ones win."""
    given = (each for layer in layers for each in layer if each.path[0] == "env")
    return {each.path[1]: each.value for each in given if len(each.path) > 1}


def layers_for(game: Game, layers: Sequence[Layer]) -> list[Layer]:
    """A config's layers, with this environment's defaults beneath them and its id on top."""
    defaults: dict[str, Any] = {}
    if not is_atari(game.id):
        neutral = {key: _EMULATOR_KEYS[key] for key in _ATARI_HABITS}
        defaults = {"env": _UNALTERED | neutral, "model.network": "auto"}
        for_atari = [*(f"env.{key}" for key in _ATARI_HABITS), "eval.max_game_frames"]
        layers = [_without(layer, for_atari) for layer in layers]
    elif game.ram or env_keys(*layers).get("observation") == "ram":
        defaults = {"env": {"observation": "ram", "preprocessing": "none"}, "model.network": "auto"}
        layers = [_without(layer, ["env.preprocessing"]) for layer in layers]
    return [read_layer(defaults), *layers, read_layer({"env.id": game.id})]


def _without(layer: Layer, keys: Container[str]) -> Layer:
    """Leaves these keys out of a recipe that was written for an Atari game's screens."""
    env = env_keys(layer)
    if not is_atari(env.get("id")) or env.get("observation") == "ram":
        return layer
    return [each for each in layer if each.key not in keys]


def check_environment(env: EnvConfig, spelling: str) -> None:
    """Refuses the keys that this environment cannot honour."""
    if is_atari(env.id):
        _check_atari(env, spelling)
        return
    for key, neutral in _EMULATOR_KEYS.items():
        if getattr(env, key) != neutral:
            instead = dump_yaml(neutral, inline=True)
            raise InputError(
                f"env.{key} applies to Atari only, not to {env.id}. Set it to {instead}."
            )


def _check_atari(env: EnvConfig, spelling: str) -> None:
    implied = resolve_game(spelling)
    if env.kwargs:
        raise InputError(
            "env.kwargs is not for Atari, which runs without gymnasium.make. Use env.mode,"
            " env.difficulty, env.observation and the other env keys."
        )
    if implied.ram and env.observation != "ram":
        raise InputError(f"{spelling} is a RAM id, but env.observation is {env.observation}.")
    if env.observation == "ram" and env.preprocessing != "none":
        raise InputError("env.preprocessing is for screens. With env.observation ram, use none.")
    if env.observation == "screen" and env.preprocessing == "none":
        raise InputError("env.preprocessing must be nature2015 or nips2013 for Atari's screens.")
    if implied.stickiness not in (None, env.sticky_action_probability):
        log.warning(
            f"{spelling} names the game only. In Gymnasium it has sticky actions at"
            f" {implied.stickiness}; this run uses env.sticky_action_probability"
            f" {env.sticky_action_probability}."
        )
    if spelling == env.id and (other := namesake(env.id)):
        log.warning(f"{spelling} is the Atari cartridge. Gymnasium's environment is {other}.")


def varied(env: EnvConfig, keys: Mapping[str, Any]) -> EnvConfig:
    """The environment for evaluation. `kwargs` add to its own, unless the id is another."""
    if not keys:
        return env
    if unknown := keys.keys() - _MAY_VARY:
        raise InputError(
            f"env.{min(unknown)} cannot differ in evaluation. These can: {', '.join(_MAY_VARY)}."
        )
    game = spelling = str(keys.get("id", env.id))
    with suppress(InputError):  # a report need not know it, and making it says what is wrong
        game = resolve_game(spelling).id
    if is_atari(game) != is_atari(env.id):
        raise InputError(f"An agent of {env.id} cannot be scored on {game}.")
    own = env.model_dump()
    if game != env.id:
        own |= {"kwargs": {}, "mode": None, "difficulty": None}
    tree = apply([*read_layer({"env": own}), *read_layer({"env": {**keys, "id": game}})])
    check_environment(changed := validate(EnvConfig, tree["env"]), spelling)
    return changed
