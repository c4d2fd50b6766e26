"""The code that a stored config names, which is imported only if the user trusts it."""

from collections.abc import Iterable
from typing import Any

from dqn_pl.config.keys import flatten
from dqn_pl.support import trees
from dqn_pl.support.errors import InputError


def named_code(keys: dict[str, Any]) -> list[str]:
    """The classes, and the modules of environments, that these keys would have imported."""
    named = []
    for key, value in trees.leaves(flatten(keys)):
        is_environment = key.endswith("env.id") and ":" in str(value)
        # eval.env holds its wrappers as they were typed, so one may be a bare path.
        is_wrapper = key.rstrip("0123456789.").endswith("env.wrappers")
        if value and (key.endswith("class_path") or is_environment or is_wrapper):
            named.append(str(value))
    return list(dict.fromkeys(named))


def require_trust(code: Iterable[str], trusted: bool) -> None:
    if (names := ", ".join(code)) and not trusted:
        raise InputError(
            f"It names code to import ({names}). If you trust it, pass --trust_code, or"
            " trust_code=True in Python."
        )
