"""Arguments that several commands share."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dqn_pl.config.files import parse_yaml
from dqn_pl.config.keys import fields
from dqn_pl.config.values import Count
from dqn_pl.runs.loading import Flag
from dqn_pl.support.errors import InputError

# Taken as typed: a folder named 1e3 or a run named "a: b" is not YAML.
_TEXT_KEYS = {
    *("recipe", "variant", "run_dir", "init_from", "branch_from", "env.id", "replay.dataset"),
    *("wandb.project", "wandb.entity", "wandb.group", "wandb.name"),
}
_SWITCHES = {key for key, field in fields() if field.annotation is bool}


def overrides(words: list[str]) -> list[dict[str, Any]]:
    """`--KEY VALUE`, `--KEY=VALUE` and `--KEY ITEM ITEM`, each as a source for `load_config`."""
    flags: list[tuple[str, list[str]]] = []
    for word in words:
        if word.startswith("--"):
            key, equals, text = word[2:].partition("=")
            flags.append((key, [text] if equals else []))
        elif flags:
            flags[-1][1].append(word)
        else:
            raise InputError(f"Unexpected {word!r}. Give --config NAME or --section.key VALUE.")
    return [Flag({key: _value(key, values)}) for key, values in flags]


def _value(key: str, words: list[str]) -> Any:
    if not words:
        if key not in _SWITCHES:
            raise InputError(f"--{key} needs a value.")
        return True
    text = " ".join(words)
    if key in _TEXT_KEYS and text not in ("null", "None"):
        if len(words) > 1:
            raise InputError(f"--{key} takes one word. Put text with spaces in quotes.")
        return text
    # The shell splits an unquoted `[64, 64]` at its space.
    is_split = text.startswith(("[", "{")) and not words[0].endswith(("]", "}"))
    if len(words) == 1 or is_split:
        return parse_yaml(text, f"--{key}")
    return [parse_yaml(word.removesuffix(","), f"--{key}") for word in words]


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
        help="a run folder (its best agent), a checkpoint, pong or breakout,"
        " hf://USER/NAME[@REVISION] or wandb://ENTITY/PROJECT/RUN",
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
