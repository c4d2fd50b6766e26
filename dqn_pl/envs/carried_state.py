"""What environments and wrappers remember between episodes, such as a level."""

import copy
import pickle
from collections import deque
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import xxhash

from dqn_pl.support import plain_data, trees

_SCALARS = (bool, int, float, type(None))


def _holds_text(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset | deque):
        return any(map(_holds_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | bytes | PurePath)


def save(owner: object, text: bool = False) -> dict[str, Any]:
    """Copies of its attributes that a checkpoint can hold.

    Text is left out unless asked for, since it may be a path, or made from a secret.
    """
    state = {}
    for name, value in vars(owner).items():
        if type(value) in _SCALARS:  # most are, and this runs at each episode's start
            state[name] = value
            continue
        with suppress(RecursionError):  # it holds itself
            if plain_data.is_plain(value) and (text or not _holds_text(value)):
                state[name] = copy.deepcopy(value)
    return state


def scalars(owner: object) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if type(value) in _SCALARS}


def digests(state: dict[str, Any]) -> dict[str, bytes]:
    # A tensor's pickle holds its address, so equal ones would differ.
    state = trees.replace(state, lambda it: type(it).__name__ == "Tensor", lambda it: it.tolist())
    return {name: xxhash.xxh3_64_digest(pickle.dumps(value)) for name, value in state.items()}


def changed(state: dict[str, Any], since: dict[str, bytes]) -> dict[str, Any]:
    return {name: state[name] for name, now in digests(state).items() if now != since.get(name)}


def restore(owner: object, state: dict[str, Any]) -> None:
    for name, value in copy.deepcopy(state).items():
        present = vars(owner).get(name)
        if isinstance(present, dict) and isinstance(value, dict):  # a defaultdict keeps its factory
            present.clear()
            dict.update(present, value)
        else:
            vars(owner)[name] = value
