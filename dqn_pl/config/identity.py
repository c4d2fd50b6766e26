"""What makes two runs the same experiment, and the names that follow from it.

`experiment` is the one definition. It names the folder, guards a resume and a sweep's extension,
and groups runs in reports and in W&B. It reads the config as data and imports nothing. What a
config cannot show, the code behind its class paths, is in `runs.sources`.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.keys import flatten
from dqn_pl.config.redaction import is_unknown, redact
from dqn_pl.config.schema import Config
from dqn_pl.config.sections.monitoring import USUAL_CAP
from dqn_pl.config.sections.trainer import CallbackSpec

# Budget, evaluation, saving, logging and device keys may change while a run goes on.
_DEFINING = {"seed", "init_from", "branch_from", "env", "model", "optimizer", "replay", "epsilon"}
_LIGHTNING_OBSERVERS = re.compile(
    r"(lightning\.pytorch|pytorch_lightning)\.callbacks[\w.]*[.:]"
    r"(ModelCheckpoint|OnExceptionCheckpoint|LearningRateMonitor|DeviceStatsMonitor"
    r"|ThroughputMonitor|(Rich)?ModelSummary|(Rich|TQDM)ProgressBar)"
)
_ABSENT = object()


def learning_callbacks(config: Config) -> list[CallbackSpec]:
    """The callbacks that may change what is learned: all but those known only to watch."""
    return [
        spec
        for spec in config.trainer.callbacks
        if not spec.observes_only and not _LIGHTNING_OBSERVERS.fullmatch(spec.class_path)
    ]


def _defining(spec: CallbackSpec) -> dict[str, Any]:
    return spec.model_dump(mode="json", include={"class_path", "init_args"})


def callback_digest(spec: CallbackSpec) -> str:
    """Stands for a callback in a checkpoint, which holds none of its arguments."""
    return fingerprint(flatten(redact(_defining(spec))))


def callback_digests(config: Config) -> list[str]:
    return [callback_digest(spec) for spec in learning_callbacks(config)]


def experiment(config: Config) -> dict[str, Any]:
    """Every key that can change what is learned, dotted, with secrets hidden."""
    tree = config.model_dump(mode="json", include=_DEFINING)
    tree["env"]["wrappers"] = dict(enumerate(tree["env"]["wrappers"]))  # a key for each argument
    for index, spec in enumerate(learning_callbacks(config)):
        tree[f"trainer.callbacks.{index}"] = _defining(spec)
        if spec.class_path.endswith("EarlyStopping"):  # evaluations then decide where a run ends
            tree["eval"] = config.eval.model_dump(exclude={"final_games", "env"}) | {
                "max_game_frames": config.eval.max_game_frames or USUAL_CAP,
                **({"env": config.eval.env} if config.eval.env else {}),
            }
    return flatten(redact(tree))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Names each flat key that differs, with both values."""

    def show(value: Any) -> str:
        return "not given" if value is _ABSENT else dump_yaml(value, inline=True)

    keys = {**old, **new}
    sections = {key[:i] for key in keys for i, letter in enumerate(key) if letter == "."}
    pairs = {key: (old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in keys}
    return [
        f"{key} was {show(before)}, now {show(now)}"
        for key, (before, now) in pairs.items()
        # A mapping that was filled or emptied shows under its own keys.
        if before != now
        and not is_unknown(before)
        and not (key in sections and {} in (before, now))
    ]


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def slug(text: str) -> str:
    """A short form of `text` that is safe as a file name and in a command."""
    return re.sub(r"[^A-Za-z0-9_.+=-]+", "-", text).strip("-.")[:80] or "run"


def _changed_keys(config: Config) -> dict[str, Any]:
    # Defaults are left out, so that a key added by a later release moves no run's folder.
    defaults = experiment(Config())
    keys = experiment(config)
    return {k: v for k, v in keys.items() if v != defaults.get(k, _ABSENT) and k != "seed"}


def group_name(config: Config, sources: str = "") -> str:
    """The same for all seeds of an experiment. `sources` is `RunFolder.sources_fingerprint()`."""
    keys = _changed_keys(config) | ({"sources": sources} if sources else {})
    return f"{slug(config.recipe)}-{slug(config.env.id)}-{fingerprint(keys)}"


def run_dir(config: Config) -> Path:
    if config.run_dir is not None:
        return Path(config.run_dir).expanduser()
    stem = f"{slug(config.recipe)}-{slug(config.env.id)}-seed{config.seed}"
    return Path("runs", f"{stem}-{fingerprint(_changed_keys(config))}")
