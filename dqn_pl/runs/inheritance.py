"""The keys that a run takes from its dataset and from `init_from`, unless the user names others."""

import operator
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from dqn_pl.config import recorded
from dqn_pl.config.games import resolve_game
from dqn_pl.config.keys import named_code, require_trust, validate
from dqn_pl.config.layers import Layer, is_whole, read_layer
from dqn_pl.config.needs import in_effect
from dqn_pl.config.sections.learning import ReplayConfig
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
_OF_ONE_GAME = {"env.kwargs", "env.mode", "env.difficulty"}
_HARMLESS = re.compile(r"gymnasium\.wrappers\.(?!RecordVideo)[A-Z]\w+")  # that one writes files


def with_inherited(layers: list[Layer], users: Sequence[Layer]) -> list[Layer]:
    """A config's layers, with the environment of its dataset and the keys of its parent."""
    if any(map(is_whole, layers)):  # it has inherited already, and needs neither to exist
        return layers
    named = {each.key: each.value for each in chain(*users) if not each.appends}
    of_dataset = _of_dataset({each.key: each.value for each in chain(*layers)}, named)
    of_parent = _of_parent(of_dataset | named)
    over_recipes = {key: of_parent[key] for key in _OVER_A_RECIPE if key in of_parent} | of_dataset
    # The user's layers may come before a recipe, so whatever they set is left out of the top one.
    taken = [each.path for each in chain(*users)]
    top = [
        each
        for each in read_layer(over_recipes)
        if not any(all(map(operator.eq, each.path, path)) for path in taken)
    ]
    return [read_layer(of_parent), *layers, top]


def _of_dataset(keys: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    if not keys.get("replay.dataset"):
        return {}
    replay = validate(
        ReplayConfig,
        {
            "offline": keys.get("replay.offline", False),
            "capacity": keys.get("replay.capacity", ReplayConfig().capacity),
            "batch_size": 1,
        },
    )
    game = str(named["env.id"]) if "env.id" in named else None
    capacity = replay.capacity if replay.offline else None
    return recorded.keys_from(str(keys["replay.dataset"]), game, capacity)


def _of_parent(named: dict[str, Any]) -> dict[str, Any]:
    if not (parent := named.get("init_from")):
        return {}
    try:
        keys = _keys_of(str(parent))
    except (RunError, KeyError):  # a run with a save goes on without it, and `fit` tells a new one
        return {}
    unwanted = {key for key in keys if key in named or f"{key}.class_path" in named}
    if "env.id" in named and not _is_same_game(str(named["env.id"]), keys["env.id"]):
        unwanted |= _OF_ONE_GAME
    if "model.class_path" in named:
        unwanted.add("model.init_args")
    brought = {key: value for key, value in keys.items() if key not in unwanted}
    try:
        code = [name for name in named_code(brought) if not _HARMLESS.fullmatch(name)]
        require_trust(code, named.get("trust_code") is True)
    except InputError as error:
        raise InputError(f"init_from: {parent}: {error}") from None
    # Off Atari, a layer's game tells that its keys for the emulator are to be left out.
    return brought | {"env.id": keys["env.id"]}


def _keys_of(agent: str) -> dict[str, Any]:
    from dqn_pl.runs.checkpoint import HEADER, config_of, read_checkpoint  # these import torch
    from dqn_pl.runs.hub import agent_file
    from dqn_pl.runs.migrations.checkpoints import UNNAMED

    checkpoint = read_checkpoint(agent_file(agent))
    config = config_of(checkpoint)
    tree = in_effect(config.model_copy(update={"model": config.resolved_model}))
    keys = {f"env.{name}": value for name, value in tree["env"].items() if name != "num_envs"}
    keys |= {f"model.{name}": tree["model"][name] for name in NETWORK_KEYS if name in tree["model"]}
    if checkpoint[HEADER]["built_by"] not in (None, UNNAMED):
        keys["model.class_path"] = checkpoint[HEADER]["built_by"]
        keys["model.init_args"] = config.model.init_args
    if config.model.memory:  # it learns from windows
        keys["replay.sequence_steps"] = config.replay.sequence_steps
        keys["replay.burn_in_steps"] = config.replay.burn_in_steps
    return keys


def _is_same_game(spelling: str, game: str) -> bool:
    try:
        return resolve_game(spelling).id == game
    except InputError:  # merging says what is wrong with it
        return False
