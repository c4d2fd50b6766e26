"""What environments and wrappers remember between episodes, such as a level, as plain data."""

import pickle
from collections import Counter, defaultdict, deque
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash
from gymnasium.wrappers.utils import RunningMeanStd

_SCALARS = (bool, int, float, type(None))
_MAPPINGS = (dict, defaultdict, Counter)
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


class _NotPlainError(Exception):
    pass


def save(owner: object, text: bool = False) -> dict[str, Any]:
    """Its attributes that are numbers, arrays, generators or collections of those.

    Text is left out unless asked for, since it may be a secret among the arguments.
    """
    state = {}
    for name, value in vars(owner).items():
        with suppress(_NotPlainError, RecursionError):
            state[name] = _as_data(value, text)
    return state


def scalars(owner: object) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if type(value) in _SCALARS}


def digests(state: dict[str, Any]) -> dict[str, bytes]:
    return {name: xxhash.xxh3_64_digest(pickle.dumps(data)) for name, data in state.items()}


def changed(state: dict[str, Any], since: dict[str, bytes]) -> dict[str, Any]:
    return {name: state[name] for name, now in digests(state).items() if now != since.get(name)}


def restore(owner: object, state: dict[str, Any]) -> None:
    for name, data in state.items():
        present, value = vars(owner).get(name), _from_data(data)
        if isinstance(present, dict) and isinstance(value, dict):  # a Counter must stay one
            present.clear()
            dict.update(present, value)
        else:
            vars(owner)[name] = value


def _as_data(value: Any, text: bool) -> Any:
    kind = type(value)
    if kind in _SCALARS or (text and kind is str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"array" if kind is np.ndarray else "scalar": np.array(value)}
    if kind in _SEQUENCES.values():
        return {kind.__name__: [_as_data(item, text) for item in value]}
    if kind is deque:
        return {"deque": [_as_data(list(value), text), value.maxlen]}
    if kind in _MAPPINGS:
        pairs = [[_as_data(k, text or type(k) is str), _as_data(v, text)] for k, v in value.items()]
        return {"dict": pairs}
    if kind is RunningMeanStd:
        return {"running_mean": save(value)}
    if kind is np.random.Generator and isinstance(value.bit_generator, np.random.PCG64):
        return {"generator": value.bit_generator.state}
    raise _NotPlainError


def _from_data(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    match kind:
        case "array":
            return content.copy()
        case "scalar":
            return content[()]
        case "deque":
            return deque(_from_data(content[0]), content[1])
        case "dict":
            return {_from_data(key): _from_data(item) for key, item in content}
        case "running_mean":
            statistics = RunningMeanStd()  # type: ignore[no-untyped-call]
            restore(statistics, content)
            return statistics
        case "generator":
            (generator := np.random.default_rng()).bit_generator.state = content
            return generator
    return _SEQUENCES[kind](map(_from_data, content))
