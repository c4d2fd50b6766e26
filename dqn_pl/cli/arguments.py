"""Arguments that several commands share."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dqn_pl.config.files import parse_flag
from dqn_pl.config.loading import Flag
from dqn_pl.config.values import Count
from dqn_pl.support.errors import InputError

# Taken as typed: a folder named 1e3 or a run named "a: b" is not YAML.
_TEXT_KEYS = {
    "recipe",
    "variant",
    "run_dir",
    "init_from",
    "branch_from",
    "env.id",
    "replay.dataset",
} | {f"wandb.{key}" for key in ("project", "entity", "group", "name")}


def overrides(words: list[str]) -> list[dict[str, Any]]:
    """`--KEY VALUE` and `--KEY=VALUE`, each as a source for `load_config`."""
    sources: list[dict[str, Any]] = []
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise InputError(f"Unexpected {word!r}. Give --config NAME or --section.key VALUE.")
        key, equals, text = word[2:].partition("=")
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise InputError(f"--{key} needs a value.")
        as_typed = key in _TEXT_KEYS and text not in ("null", "None")
        sources.append(Flag({key: text if as_typed else parse_flag(text, f"--{key}")}))
    return sources


def count(text: str) -> int:
    """As in a config: 1000, 1_000 or 1e3. argparse reports a ValueError under this name."""
    value: int = TypeAdapter(Count).validate_python(text)
    return value


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_run(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        nargs="?" if optional else None,
        help="a run folder (its best agent, or else its last), a checkpoint file, or hf://USER/NAME",
    )
    parser.add_argument(
        "--trust_code", action="store_true", help="import the class or module that it names"
    )


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=path,
        metavar="DIR",
        help="a run, a sweep, or a folder that holds some; they need not be finished",
    )


def check_output(file: Path, suffixes: Collection[str]) -> None:
    if file.suffix.lower() not in suffixes:
        raise InputError(f"{file} should end in {' or '.join(suffixes)}.")
    if file.is_dir():
        raise InputError(f"{file} is a folder.")
