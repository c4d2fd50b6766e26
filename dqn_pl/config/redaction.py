"""Goes as soon as nothing imports it."""

from typing import Any

from dqn_pl.config.keys import as_tree
from dqn_pl.config.keys import for_checkpoint as for_checkpoint
from dqn_pl.config.schema import Config
from dqn_pl.support import secrets

public = as_tree


def redact(tree: Any, key: str = "") -> Any:
    return tree


def restore(tree: Any, config: Config) -> Any:
    return tree


def scrub(text: str, config: Config) -> str:
    return str(secrets.hide(text))


def scrubbing_errors(config: Config) -> Any:
    return secrets.hiding_errors()


def refuse_hidden(config: Config) -> None:
    secrets.fill(as_tree(config))
