"""What makes two runs the same experiment, and the names that follow from it.

`experiment` is the one definition. It names the folder, guards a resume and a sweep's extension,
and groups runs in reports and in W&B. It reads the config as data and imports nothing. What a
config cannot show, such as the code behind its class paths, is in `runs.sources`.
"""

import functools
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.keys import flatten
from dqn_pl.config.needs import unused_keys
from dqn_pl.config.schema import Config
from dqn_pl.config.sections.monitoring import USUAL_CAP
from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError

# Budget, evaluation, saving, logging and device keys may change while a run goes on.
_DEFINING = {"seed", "init_from", "branch_from", "env", "model", "optimizer", "replay", "epsilon"}
_LIGHTNING_OBSERVERS = re.compile(
    r"(lightning\.pytorch|pytorch_lightning)\.callbacks[\w.]*[.:]"
    r"(ModelCheckpoint|OnExceptionCheckpoint|LearningRateMonitor|DeviceStatsMonitor"
    r"|ThroughputMonitor|(Rich)?ModelSummary|(Rich|TQDM)ProgressBar)"
)
_ABSENT = object()


def learning_callbacks(config: Config) -> list[dict[str, Any]]:
    """The callbacks that may change what is learned: all but those known only to watch."""
    return [
        spec.model_dump(mode="json")
        for spec in config.trainer.callbacks
        if not spec.observes_only and not _LIGHTNING_OBSERVERS.fullmatch(spec.class_path)
    ]


def _defining_keys(config: Config) -> dict[str, Any]:
    tree = config.model_dump(mode="json", include=_DEFINING)
    del tree["replay"]["allow_other_env"]
    tree["model"]["value_min"], tree["model"]["value_max"] = config.value_range or (None, None)
    tree["env"]["wrappers"] = dict(enumerate(tree["env"]["wrappers"]))  # a key for each argument
    for index, callback in enumerate(learning_callbacks(config)):
        tree[f"trainer.callbacks.{index}"] = callback
        if callback["class_path"].endswith("EarlyStopping"):  # evaluations decide where a run ends
            tree["eval"] = config.eval.model_dump(exclude={"final_games"})
            tree["eval"]["max_game_frames"] = config.eval.max_game_frames or USUAL_CAP
            if not config.eval.env:
                del tree["eval"]["env"]
    return flatten(tree)


def experiment(config: Config, *others: Config) -> dict[str, Any]:
    """Each dotted key that can change what is learned, and has an effect in all the configs."""
    unused = set().union(*map(unused_keys, (config, *others)))
    if config.replay.offline:  # the dataset sets replay's size
        unused.add("replay.capacity")
    keys = _defining_keys(config).items()
    return {key: value for key, value in keys if ".".join(key.split(".")[:2]) not in unused}


def changes(old: Config, new: Config) -> dict[str, str]:
    """For each key of the experiment that differs, the difference in words."""
    return _differences(experiment(old, new), experiment(new, old))


def require_same(saved: Config, config: Config, where: object) -> None:
    """The guard of every resume."""
    if changed := [*changes(saved, config).values()]:
        raise InputError(
            f"{where} holds another experiment: {'; '.join(changed[:3])}."
            " Undo that to resume, or start a new run in another run_dir."
        )


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Names each flat key that differs, with both values."""
    return [*_differences(old, new).values()]


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    def show(value: Any) -> str:
        return "not given" if value is _ABSENT else dump_yaml(value, inline=True)

    keys, found = {**old, **new}, {}
    for key in keys:
        before, now = old.get(key, _ABSENT), new.get(key, _ABSENT)
        if before == now:
            continue
        # A mapping that was filled or emptied shows under its own keys.
        has_parts = {} in (before, now) and any(other.startswith(f"{key}.") for other in keys)
        # A stored run's literal secret may now be given in any way.
        is_secret = secrets.STAND_IN in str(before) and now is not _ABSENT
        if not has_parts and not is_secret:
            found[key] = f"{key} was {show(before)}, now {show(now)}"
    return found


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def slug(text: str) -> str:
    """A short form of `text` that is safe as a file name and in a command."""
    return re.sub(r"[^A-Za-z0-9_.+=-]+", "-", text).strip("-.")[:80] or "run"


@functools.cache
def _defaults() -> dict[str, Any]:
    return _defining_keys(Config())


def _changed(keys: dict[str, Any]) -> dict[str, Any]:
    """Defaults are left out, so that a key added by a later release moves no run's folder."""
    return {k: v for k, v in keys.items() if v != _defaults().get(k, _ABSENT) and k != "seed"}


def group_name(config: Config, sources: str = "") -> str:
    """The same for all seeds of an experiment. `sources` is `RunFolder.sources_fingerprint()`."""
    keys = _changed(experiment(config))
    if sources:
        keys["sources"] = sources
    return f"{slug(config.recipe)}-{slug(config.env.id)}-{fingerprint(keys)}"


def run_dir(config: Config) -> Path:
    """A command must find its run again in every release, so unused keys still count here."""
    if config.run_dir is not None:
        return Path(config.run_dir).expanduser()
    stem = f"{slug(config.recipe)}-{slug(config.env.id)}-seed{config.seed}"
    return Path("runs", f"{stem}-{fingerprint(_changed(_defining_keys(config)))}")
