"""The one rule for secrets: a config says ${env:NAME}, and only the user's class gets the value.

A class may copy that value into its state or an error, so it is hidden in whatever we write.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dqn_pl.support import trees
from dqn_pl.support.errors import InputError

VARIABLE = re.compile(r"\$\{env:(\w+)\}")
# A stored run that holds a literal secret gets a variable of this prefix in its place.
STAND_IN = "DQN_PL_SECRET_"

_ALWAYS_SECRET = re.compile(r"(pass(word|wd|phrase)|api_?key)$")
_SECRET_IF_LONG = re.compile(
    r"(key|token|secret|pwd|credential|authorization|auth|cookie|dsn|webhook)(s|_id|_url)?$"
)
_LONG = 16
_WORDS = re.compile(r"[~./]*[A-Za-z]+\d?([_/.][A-Za-z]+\d?)+")  # a name such as eval/score_mean
_URL_WITH_CREDENTIALS = re.compile(r"://[^/\s]+@|[?&]\w*(key|token|sig|secret)\w*=[^&]", re.I)
_SHORTEST_HIDDEN = 8  # a shorter value, such as `train`, is found in harmless text too

_handed_out: dict[str, str] = {}  # the variables that this process has filled in


def is_secret(key: str, value: Any) -> bool:
    """Whether a literal value, under this dotted key of a class's arguments, looks like one."""
    names = key.lower().replace("-", "_").split(".")
    if type(value) not in (str, int) or names[-1] == "class_path":
        return False
    text = VARIABLE.sub("", str(value))
    if VARIABLE.search(str(value)):  # what stands around it may be a scheme or a host
        return bool(re.search(r"://[^/\s:]*:[^/\s]+@", text))
    if text and any(map(_ALWAYS_SECRET.search, names)):
        return True
    is_long = isinstance(value, str) and len(text) >= _LONG and not _WORDS.fullmatch(text)
    if is_long and any(map(_SECRET_IF_LONG.search, names)):
        return True
    return bool(_URL_WITH_CREDENTIALS.search(text))


def fill(arguments: Any) -> Any:
    """A copy of a config's arguments as their class gets them, with each variable filled in."""

    def filled(key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        for name in VARIABLE.findall(value):
            if name not in os.environ:
                raise InputError(f"The argument {key} needs the environment variable {name}.")
            if len(os.environ[name]) >= _SHORTEST_HIDDEN or is_secret(key, os.environ[name]):
                keep_hidden(name)
        text = VARIABLE.sub(lambda found: os.environ[found[1]], value)
        return filled(key, text) if STAND_IN in value else text  # a stored literal may name others

    return trees.map_leaves(filled, arguments)


def keep_hidden(variable: str) -> None:
    _handed_out[variable] = os.environ[variable]


def hide(state: Any) -> Any:
    """Text or plain data, with the name of its variable in the place of each filled-in value."""
    names = sorted(_handed_out, key=lambda name: -len(_handed_out[name]))  # one may hold another
    return _substituted(state, {_handed_out[name]: f"<hidden env:{name}>" for name in names})


def reveal(state: Any) -> Any:
    """Undoes `hide`. A file cannot ask for a variable that the config has not named."""
    return _substituted(state, {f"<hidden env:{name}>": text for name, text in _handed_out.items()})


def _substituted(state: Any, replacements: dict[str, str]) -> Any:
    if not replacements:
        return state
    any_of_them = re.compile("|".join(map(re.escape, replacements)))

    def changed(text: Any) -> Any:
        if isinstance(text, bytes):
            return changed(text.decode("latin-1")).encode("latin-1")
        return any_of_them.sub(lambda found: replacements[found[0]], text)

    return trees.replace(state, lambda part: type(part) in (str, bytes), changed)


@contextmanager
def hiding_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            link.args = hide(link.args)
            link = link.__cause__ or link.__context__
        raise
