"""Imports that depend on what the user wrote or installed."""

import importlib.util
import os
import pkgutil
import re
from collections.abc import Callable
from typing import Any

from dqn_pl.support.errors import InputError

VARIABLE = re.compile(r"\$\{env:(\w+)\}")
HIDDEN = re.compile(r"<hidden(?: ([^<>]+))?>")  # what `config.redaction` leaves of a secret


def import_class(path: str) -> Callable[..., Any]:
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path}: {error}") from error
    if not callable(found):
        raise InputError(f"{path} is not a class.")
    return found


def resolve_arguments(value: Any, name: str = "") -> Any:
    """A copy of a config's arguments as their class gets them, with each ${env:NAME} filled in."""
    if type(value) is dict:
        return {key: resolve_arguments(item, key) for key, item in value.items()}
    if type(value) is list:
        return [resolve_arguments(item, name) for item in value]
    if not isinstance(value, str):
        return value
    if HIDDEN.fullmatch(value):
        raise InputError(
            f"The argument {name} was hidden as a secret. Give it again, or use the run's folder,"
            " whose config.yaml holds it."
        )
    try:
        return VARIABLE.sub(lambda found: os.environ[found[1]], value)
    except KeyError as unset:
        raise InputError(f"The argument {name} needs the environment variable {unset}.") from None


def instantiate(path: str, /, *args: Any, **kwargs: Any) -> Any:
    build, kwargs = import_class(path), resolve_arguments(kwargs)
    try:
        return build(*args, **kwargs)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"Cannot build {path}: {error}") from error


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f'This needs {module}. In the dqn_pl checkout, run: pip install -e ".[{extra}]"'
            )
