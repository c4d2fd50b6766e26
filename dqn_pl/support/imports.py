"""Imports that depend on what the user wrote or installed."""

import gc
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError


def import_class(path: str) -> Callable[..., Any]:
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path}: {error}") from error
    if not callable(found):
        raise InputError(f"{path} is not a class.")
    return found


def instantiate(path: str, /, *args: Any, **kwargs: Any) -> Any:
    build, kwargs = import_class(path), secrets.fill(kwargs)
    try:
        return build(*args, **kwargs)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"Cannot build {path}: {error}") from error


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f'This needs {module}. Run: pip install "dqn-pl[{extra}]"')


@contextmanager
def large_imports() -> Iterator[None]:
    """What libraries load is never garbage. Not searching it saves a second of a short command."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()
