"""Which keys define an experiment, and the names that follow from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.keys import flatten
from dqn_pl.config.schema import Config

# Budget, evaluation, saving, logging and device keys may change while a run goes on.
_DEFINING = {"seed", "env", "model", "optimizer", "replay", "epsilon"}


def experiment(config: Config) -> dict[str, Any]:
    return flatten(config.model_dump(mode="json", include=_DEFINING))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Names each flat key that differs, with both values."""
    pairs = {key: (old.get(key), new.get(key)) for key in {**old, **new}}
    return [
        f"{key} was {dump_yaml(before, inline=True)}, now {dump_yaml(now, inline=True)}"
        for key, (before, now) in pairs.items()
        if before != now and {} not in (before, now)  # a filled mapping shows under its own keys
    ]


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def slug(text: str) -> str:
    """A short form of `text` that is safe as a file name and in a command."""
    return re.sub(r"[^A-Za-z0-9_.+=-]+", "-", text).strip("-.")[:80] or "run"


def _setting(config: Config) -> str:
    # Defaults are left out, so that a key added by a later release moves no run's folder.
    defaults = experiment(Config())
    changed = {k: v for k, v in experiment(config).items() if v != defaults.get(k) and k != "seed"}
    return fingerprint(changed)


def group_name(config: Config) -> str:
    return f"{slug(config.recipe)}-{slug(config.env.id)}-{_setting(config)}"


def run_dir(config: Config) -> Path:
    if config.run_dir is not None:
        return Path(config.run_dir).expanduser()
    name = f"{slug(config.recipe)}-{slug(config.env.id)}-seed{config.seed}-{_setting(config)}"
    return Path("runs", name)
