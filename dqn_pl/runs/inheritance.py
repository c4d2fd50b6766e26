"""The keys that `init_from` brings: its agent's game and network, unless the user names others."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from dqn_pl.config.games import resolve_game
from dqn_pl.config.layers import Layer, is_whole, read_layer
from dqn_pl.config.named_code import named_code, require_trust
from dqn_pl.config.needs import in_effect
from dqn_pl.support.errors import InputError, RunError

NETWORK_KEYS = (
    *("network", "mlp_hidden", "memory", "memory_width", "center_input", "layer_norm", "dueling"),
    *("dueling_shares_hidden", "noisy", "head", "atoms", "value_min", "value_max", "quantiles"),
    "cosines",
)
# A recipe's game and widths are only examples, so these win over it. Its method is never changed.
_OVER_A_RECIPE = (
    *("env.id", "env.frame_stack", "model.network", "model.mlp_hidden", "model.layer_norm"),
    "model.center_input",
)
_OF_ONE_GAME = ("env.kwargs", "env.mode", "env.difficulty")
_HARMLESS = re.compile(r"gymnasium\.wrappers\.(?!RecordVideo)[A-Z]\w+")  # that one writes files


def with_parent(layers: list[Layer], users: Sequence[Layer]) -> list[Layer]:
    """The layers of a config, with those of the agent that its `init_from` names."""
    given = {each.key: each.value for each in chain(*users) if not each.appends}
    if not given.get("init_from") or any(map(is_whole, layers)):
        return layers
    try:
        keys = _keys_of(str(given["init_from"]))
    except (RunError, KeyError):  # a run with a save goes on without it, and `fit` tells a new one
        return layers
    if "env.id" in given and not _is_same_game(str(given["env.id"]), keys["env.id"]):
        keys = {key: value for key, value in keys.items() if key not in _OF_ONE_GAME}
    if "model.class_path" in given:
        keys.pop("model.init_args", None)
    brought = {k: v for k, v in keys.items() if k not in given and f"{k}.class_path" not in given}
    try:
        code = [name for name in named_code(brought) if not _HARMLESS.fullmatch(name)]
        require_trust(code, given.get("trust_code") is True)
    except InputError as error:
        raise InputError(f"init_from: {given['init_from']}: {error}") from None
    # A layer's own game decides whether its keys for Atari apply, so the lower one keeps that.
    beneath = read_layer(brought | {"env.id": keys["env.id"]})
    on_top = {
        key: value
        for key, value in brought.items()
        if key in _OVER_A_RECIPE and not any(each.key.startswith(key) for each in chain(*users))
    }
    return [beneath, *layers, read_layer(on_top)]


def _keys_of(agent: str) -> dict[str, Any]:
    from dqn_pl.runs.checkpoint import HEADER, config_of, read_checkpoint  # these import torch
    from dqn_pl.runs.hub import agent_file

    checkpoint = read_checkpoint(agent_file(agent))
    config = config_of(checkpoint)
    tree = in_effect(config.model_copy(update={"model": config.resolved_model}))
    keys = {f"env.{name}": value for name, value in tree["env"].items() if name != "num_envs"}
    keys |= {f"model.{name}": tree["model"][name] for name in NETWORK_KEYS if name in tree["model"]}
    if checkpoint[HEADER]["built_by"] and config.model.class_path:
        keys |= {f"model.{name}": tree["model"][name] for name in ("class_path", "init_args")}
    if config.model.memory:
        keys |= {
            f"replay.{name}": tree["replay"][name] for name in ("sequence_steps", "burn_in_steps")
        }
    return keys


def _is_same_game(spelling: str, game: str) -> bool:
    try:
        return resolve_game(spelling).id == game
    except InputError:  # merging says what is wrong with it
        return False
