"""Stored configs. They carry no version of their own, but their keys show it."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from dqn_pl.config.games import is_atari
from dqn_pl.config.keys import OWN_ARGUMENTS, is_literal_secret
from dqn_pl.support import secrets, trees

HIDDEN = re.compile(r"<hidden(?: ([^<>]+))?>")  # how formats 2 and 3 showed a secret
_SECTIONS = {"env", "model", "optimizer", "replay", "epsilon", "eval", "checkpoint", "trainer"}
_ENV_OF_FORMAT_1 = {
    *("id", "num_envs", "frame_skip", "frame_stack", "preprocessing", "noop_max", "clip_rewards"),
    *("sticky_action_probability", "full_action_space", "life_loss_terminal", "max_game_frames"),
}


def is_older(tree: Mapping[str, Any]) -> bool:
    """Whether it is a whole config that an earlier release stored or printed."""
    env = tree.get("env")
    if not (tree.keys() >= _SECTIONS and isinstance(env, dict)):
        return False
    return "atari_rules" in env or env.keys() == _ENV_OF_FORMAT_1


def upgrade_config(tree: dict[str, Any]) -> dict[str, Any]:
    """Format 1 treated every environment as Atari, and formats 2 and 3 had a key for that."""
    if not is_older(tree):
        return tree
    env = dict(tree["env"])
    if env.pop("atari_rules", True) and not is_atari(env["id"]):
        without_effect = {"noop_max": 0, "life_loss_terminal": False}
        env = {"action_mask": False, **env, **without_effect, "release_1_encoder": True}
    upgraded: dict[str, Any] = trees.map_leaves(_unknown_if_hidden, tree | {"env": env})
    return upgraded


def upgrade_stored(tree: dict[str, Any]) -> dict[str, Any]:
    """A run's own config, which unlike a typed one may hold literal secrets."""
    keys: dict[str, Any] = secrets_to_variables(upgrade_config(tree))
    if is_older(tree) and keys.get(
        "variant"
    ):  # a sweep of format 1 wrote its grid's values into the label
        keys["variant"] = secrets.hide(keys["variant"])
    return keys


def keys_that_were_implied(anchor_config: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults beneath a study's file, if it began while Atari's applied everywhere."""
    if not upgrade_config(dict(anchor_config))["env"].get("release_1_encoder"):
        return {}
    env = {"frame_skip": 4, "frame_stack": 4, "preprocessing": "nature2015", "clip_rewards": True}
    return {"env": env | {"action_mask": False, "release_1_encoder": True}}


def _unknown_if_hidden(key: str, value: Any) -> Any:
    """The user can give the value in the variable that the error then names."""
    if set(OWN_ARGUMENTS) & set(key.split(".")) and HIDDEN.fullmatch(str(value)):
        name = re.sub(r"\W", "_", key.rpartition(".")[2]).upper()
        return f"${{env:{secrets.STAND_IN}{name}}}"
    return value


def secrets_to_variables(tree: Any) -> Any:
    """Moves each literal secret into a variable of this process, so that the one rule holds."""

    def moved(key: str, value: Any) -> Any:
        if not is_literal_secret(key, value):
            return value
        # A slow hash, so that the name is no quick way to try passwords.
        digest = hashlib.scrypt(str(value).encode(), salt=b"dqn_pl", n=2**14, r=8, p=1, dklen=6)
        name = secrets.STAND_IN + digest.hex().upper()
        os.environ[name] = str(value)
        secrets.keep_hidden(name)
        return f"${{env:{name}}}"

    return trees.map_leaves(moved, tree)


def variables_to_secrets(tree: Any) -> Any:
    """Undoes that for the run's own config.yaml, which may hold the only copy."""

    def restored(key: str, value: Any) -> Any:
        stand_in = secrets.VARIABLE.fullmatch(str(value))
        if stand_in and stand_in[1].startswith(secrets.STAND_IN):
            return os.environ.get(stand_in[1], value)
        return value

    return trees.map_leaves(restored, tree)
