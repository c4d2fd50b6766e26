"""The environment that a Minari dataset was recorded in, as config keys. Nothing is imported."""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from dqn_pl.config.games import MINATAR_PREFIX, is_atari, resolve_game
from dqn_pl.support.errors import InputError

OURS = "dqn_pl"  # in the metadata of a dataset that `collect` made: its format and its env keys
PREPROCESSORS = {"nature2015": "AtariPreprocessing", "nips2013": "Nips2013Preprocessing"}
# ale-py's arguments, with our key for each.
EMULATOR_KEYS = {
    "repeat_action_probability": "sticky_action_probability",
    "full_action_space": "full_action_space",
    "mode": "mode",
    "difficulty": "difficulty",
}
# Wrappers whose work on Atari shows in the frames' shape, or only varies the start.
_ATARI_WRAPPERS = {
    *PREPROCESSORS.values(),
    *("FrameStackObservation", "FrameStack", "GrayscaleObservation", "ResizeObservation"),
    *("WarpFrame", "MaxAndSkipObservation", "MaxAndSkipEnv", "NoopResetEnv", "FireResetEnv"),
}


class Recording(NamedTuple):
    keys: dict[str, Any]  # of the env section, as far as the dataset tells them
    wrappers: list[str] | None  # those whose work is in the data; None: all, as release 3.0 had it


def datasets_folder() -> Path:
    """As Minari finds it."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari/datasets")).absolute()


def find(name: str) -> Path:
    """The folder with metadata.json. An existing folder wins over an id."""
    given, by_id = Path(name).expanduser(), datasets_folder() / name
    for folder in given, given / "data", by_id / "data":
        if os.path.isfile(folder / "metadata.json"):
            return folder.absolute()
    raise InputError(f"replay.dataset: there is no Minari dataset in {given}, nor in {by_id}.")


def read_metadata(name: str) -> tuple[dict[str, Any], Recording]:
    path = find(name) / "metadata.json"
    try:
        metadata = json.loads(path.read_bytes())
        return metadata, _recording(metadata)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"replay.dataset: {path} is damaged or unreadable: {error}") from error


def _recording(metadata: dict[str, Any]) -> Recording:
    ours = metadata.get(OURS, {})
    keys = dict(ours.get("env", {}))
    if not is_atari(keys.get("id")):
        keys.pop("preprocessing", None)  # outside Atari, it comes after the recording
    if not metadata.get("env_spec"):
        return Recording(keys, None if ours else [])
    spec = json.loads(metadata["env_spec"])
    wrappers = {one["name"]: one["kwargs"] or {} for one in spec["additional_wrappers"]}
    names = [one["name"] for one in spec["additional_wrappers"]]
    if str(spec["entry_point"]).startswith(("ale_py", "shimmy.atari")):
        others = [name for name in names if name not in _ATARI_WRAPPERS]
        return Recording(_atari_keys(spec["kwargs"], wrappers), others)
    kwargs = {name: value for name, value in spec["kwargs"].items() if name != "render_mode"}
    if spec["max_episode_steps"]:
        kwargs["max_episode_steps"] = spec["max_episode_steps"]
    return Recording({"id": spec["id"], "kwargs": kwargs, "frame_skip": 1} | keys, names)


def _atari_keys(kwargs: dict[str, Any], wrappers: dict[str, Any]) -> dict[str, Any]:
    kwargs = {"repeat_action_probability": 0.25, "full_action_space": False} | kwargs  # ale-py's
    keys = {key: kwargs.get(name) for name, key in EMULATOR_KEYS.items()}
    keys["id"], keys["frame_skip"] = kwargs["game"], kwargs.get("frameskip", 4)
    keys["observation"] = "ram" if kwargs.get("obs_type") == "ram" else "screen"
    for name, arguments in wrappers.items():
        if name == "AtariPreprocessing" or name.startswith("MaxAndSkip"):
            keys["frame_skip"] *= arguments.get("frame_skip", arguments.get("skip", 4))
    for preprocessing, name in PREPROCESSORS.items():
        if name in wrappers:
            keys["preprocessing"] = preprocessing
    return keys


def as_json(arguments: Any) -> Any:
    """As a dataset would store them."""
    return json.loads(json.dumps(arguments, default=str))


def bare_id(game: str) -> str:
    """Without the module that registers it."""
    return game.rpartition(":")[2]


def registration(game: str) -> Any:
    import gymnasium  # slow, so only once there is a dataset

    return gymnasium.registry.get(bare_id(game))


def keys_from(dataset: str, named_id: str | None, offline_capacity: int | None) -> dict[str, Any]:
    """What a run takes from its dataset. If it names the game, that is only its arguments."""
    try:
        metadata, (keys, _) = read_metadata(dataset)
        is_another = named_id and bare_id(resolve_game(named_id).id) != bare_id(keys.get("id", ""))
    except InputError:  # said when the dataset is opened, or the game is looked up
        return {}
    keys.pop("preprocessing", None)  # that is the agent's choice
    if named_id or not isinstance(keys.get("frame_skip"), int):
        keys.pop("frame_skip", None)
    if named_id:
        keys.pop("id", None)
    elif "id" in keys and keys["id"].rpartition(":")[0] not in sys.modules:
        keys["id"] = bare_id(
            keys["id"]
        )  # a dataset may be a stranger's, so it gets nothing imported
    game = named_id or keys.get("id", "")
    # Others are registered only at times, and a config must not depend on when it was loaded.
    if ":" not in game and not game.startswith(MINATAR_PREFIX) and (known := registration(game)):
        usual = as_json(known.kwargs) | {"max_episode_steps": known.max_episode_steps}
        given = keys.pop("kwargs", {}).items()
        if unusual := {name: v for name, v in given if name not in usual or usual[name] != v}:
            keys["kwargs"] = unusual
    taken = {} if is_another else {f"env.{key}": value for key, value in keys.items()}
    if offline_capacity and metadata.get("total_steps", 0) > offline_capacity:
        taken["replay.capacity"] = metadata["total_steps"]
    return taken
