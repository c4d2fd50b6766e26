"""Hides the secrets among a class's arguments in whatever leaves a run's folder.

A hidden value keeps a digest, so it still tells two experiments apart. Nothing is built from one:
`support.imports.resolve_arguments` refuses it. docs/runs.md states the rule for users.
"""

import copy
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dqn_pl.config.keys import OWN_ARGUMENTS, as_tree
from dqn_pl.config.schema import Config
from dqn_pl.support.imports import HIDDEN, VARIABLE, resolve_arguments

_SECRET_NAME = re.compile(
    r"(^|_)(pass(word|wd|phrase)|pwd|secret|token|credential|authorization|auth|cookie|dsn|webhook"
    r"|(api|access|auth|secret|private|licen[cs]e|wandb)_?(key|token))(s|_id|_url)?$|^key$"
)
_URL_WITH_SECRET = re.compile(r"://[^/\s]*@|[?&]\w*(key|token|sig|secret)\w*=", re.IGNORECASE)
# Format 2 hid some values with no digest, and others with one that cannot be compared with ours.
_OF_FORMAT_2 = re.compile(r"<hidden( [0-9a-f]{8})?>")


def _is_secret(key: str, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower().split(".")
    start = next((i + 1 for i, word in enumerate(words) if word in OWN_ARGUMENTS), len(words))
    names = words[start:]
    if type(value) is int:  # YAML reads an unquoted password of digits as a number
        return any(name.endswith(("password", "api_key")) for name in names)
    if not (names and value and isinstance(value, str)) or names[-1] == "class_path":
        return False
    if HIDDEN.fullmatch(value) or VARIABLE.fullmatch(value):
        return False
    return bool(any(map(_SECRET_NAME.search, names)) or _URL_WITH_SECRET.search(value))


def is_unknown(value: Any) -> bool:
    """Whether a stored value was hidden in a way that says nothing about what it was."""
    return isinstance(value, str) and bool(_OF_FORMAT_2.fullmatch(value))


@functools.cache
def _hidden(secret: str) -> str:
    # A slow hash, so that the digest is no quick way to try passwords.
    digest = hashlib.scrypt(secret.encode(), salt=b"dqn_pl", n=2**14, r=8, p=1, dklen=6)
    return f"<hidden {digest.hex()}>"


def _map_leaves(change: Callable[[str, Any], Any], node: Any, key: str = "") -> Any:
    """A copy of the tree, with `change(dotted key, value)` in the place of each value."""
    prefix = f"{key}." if key else ""
    if isinstance(node, Mapping):
        return {name: _map_leaves(change, item, f"{prefix}{name}") for name, item in node.items()}
    if isinstance(node, list):
        return [_map_leaves(change, item, f"{prefix}{index}") for index, item in enumerate(node)]
    return change(key, node)


def _leaves(config: Config) -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    _map_leaves(leaves.setdefault, as_tree(config))
    return leaves


def redact(tree: Any, key: str = "") -> Any:
    """A config's tree, or the value of one dotted key, with its secrets hidden."""
    return _map_leaves(lambda k, v: _hidden(repr(v)) if _is_secret(k, v) else v, tree, key)


def public(config: Config) -> dict[str, Any]:
    """The whole config as nested keys, fit for W&B, a report or the terminal."""
    tree: dict[str, Any] = redact(as_tree(config))
    return tree


def for_checkpoint(config: Config) -> dict[str, Any]:
    """As `public`, and without what an agent does not need: callbacks, loggers and the folder."""
    tree = public(config)
    trainer = {key: tree["trainer"][key] for key in ("accelerator", "devices", "precision")}
    return tree | {"run_dir": None, "trainer": trainer}


def restore(tree: Any, config: Config) -> Any:
    """A checkpoint's config, with each hidden value that the run's own `config` still holds."""
    known = _leaves(config)

    def put(key: str, shown: Any) -> Any:
        is_same = key in known and (is_unknown(shown) or redact(known[key], key) == shown)
        return known[key] if is_same else shown

    return _map_leaves(put, tree)


def secrets(config: Config) -> dict[str, str]:
    """Each secret that a class is given, under its dotted key or as env:NAME."""
    leaves = _leaves(config)
    names = {name for value in leaves.values() for name in VARIABLE.findall(str(value))}
    written = {key: str(value) for key, value in leaves.items() if _is_secret(key, value)}
    return written | {f"env:{name}": os.environ[name] for name in names if os.environ.get(name)}


def take_out(state: Any, known: Mapping[str, str]) -> Any:
    """Text or state of a user's class, with each of the `secrets` named in place of its value."""
    if not known:
        return state
    names = {secret: name for name, secret in known.items()}
    any_secret = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    as_a_word = re.compile(f"(?<![A-Za-z0-9])({any_secret})(?![A-Za-z0-9])")
    return _substitute(state, as_a_word, lambda found: f"<hidden {names[found[0]]}>")


def put_back(state: Any, config: Config) -> Any:
    """Undoes `take_out`."""
    known = _leaves(config) | secrets(config)
    return _substitute(state, HIDDEN, lambda found: str(known.get(found[1], found[0])))


def _substitute(node: Any, pattern: re.Pattern[str], text: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(node, str):
        return pattern.sub(text, node)
    if isinstance(node, dict):
        changed = copy.copy(node)  # a state_dict also has attributes
        changed.clear()
        changed.update(_substitute(list(node.items()), pattern, text))
        return changed
    if type(node) in (list, tuple):
        return type(node)(_substitute(item, pattern, text) for item in node)
    return node


def scrub(text: str, config: Config) -> str:
    """For text that a user's class wrote."""
    return str(take_out(text, secrets(config)))


@contextmanager
def scrubbing_errors(config: Config) -> Iterator[None]:
    """A user's class may quote its arguments in an error."""
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            link.args = take_out(link.args, secrets(config))
            link = link.__cause__ or link.__context__
        raise


def refuse_hidden(config: Config) -> None:
    """Before anything is written: every secret is given, and every ${env:NAME} is set."""
    resolve_arguments(as_tree(config))
