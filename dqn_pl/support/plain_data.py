"""State in a form that loads without pickled code.

torch's safe loader takes tensors, numbers, text, lists and dicts. Other values that users keep,
such as arrays, paths and deques, are stored as dicts with a tag. Arrays are not copied.
"""

import datetime
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from dqn_pl.support import trees

_TAG = "dqn_pl.type"
_LOADED_AS_THEY_ARE = (bool, int, float, str, bytes, type(None))
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def _taken_apart(value: Any) -> dict[str, Any] | None:
    """The tagged dict that stands for a value, or None if it needs or has none."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        dtype = np.lib.format.dtype_to_descr(value.dtype)
        tag = "array" if isinstance(value, np.ndarray) else "scalar"
        return {_TAG: tag, "dtype": dtype, "shape": value.shape}
    if isinstance(value, PurePath):
        return {_TAG: "path", "content": str(value)}
    if kind is datetime.timedelta:
        return {_TAG: "duration", "content": value.total_seconds()}
    if kind is deque:
        return {_TAG: "deque", "content": list(value), "maxlen": value.maxlen}
    if kind in (set, frozenset, Counter):
        content = list(value.items() if kind is Counter else value)
        return {_TAG: kind.__name__, "content": content}
    if kind is defaultdict:
        factory = getattr(value.default_factory, "__name__", None)
        return {_TAG: "defaultdict", "content": list(value.items()), "factory": factory}
    if kind in (dict, OrderedDict) and any(type(key) not in _LOADED_AS_THEY_ARE for key in value):
        return {_TAG: "pairs", "content": list(value.items())}
    if kind is np.random.Generator:
        return {_TAG: "generator", "content": value.bit_generator.state}
    if kind is RunningMeanStd:
        return {_TAG: "running_mean", "content": vars(value)}
    return None


def _put_together(parts: dict[str, Any]) -> Any:
    content = decode(parts["content"])
    match parts[_TAG]:
        case "array" | "scalar" as tag:
            dtype = np.lib.format.descr_to_dtype(parts["dtype"])
            array = np.frombuffer(content.numpy(force=True), dtype).reshape(parts["shape"])
            return array if tag == "array" else array[()]
        case "duration":
            return datetime.timedelta(seconds=content)
        case "deque":
            return deque(content, parts["maxlen"])
        case "Counter":
            return Counter(dict(content))
        case "defaultdict":
            return defaultdict(_FACTORIES.get(parts["factory"]), content)
        case "generator" if content["bit_generator"] in _BIT_GENERATORS:
            bits = getattr(np.random, content["bit_generator"])()
            bits.state = content
            return np.random.Generator(bits)
        case "running_mean":
            statistics = RunningMeanStd()  # type: ignore[no-untyped-call]
            vars(statistics).update(content)
            return statistics
    return {"path": Path, "set": set, "frozenset": frozenset, "pairs": dict}[parts[_TAG]](content)


def is_plain(value: Any) -> bool:
    """Whether a checkpoint can hold it."""
    if type(value) in _LOADED_AS_THEY_ARE or type(value).__name__ == "Tensor":
        return True
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    if (parts := _taken_apart(value)) is not None:
        return is_plain(parts.get("content"))
    return type(value) in (dict, OrderedDict) and all(map(is_plain, value.values()))


def encode(state: Any) -> Any:
    """What is already encoded stays as it is."""

    def encoded(value: Any) -> Any:
        import torch  # slow, and an emulator's process has no use for it

        parts = encode(_taken_apart(value))
        if parts[_TAG] in ("array", "scalar"):
            array = np.require(value, requirements=["C", "W"])
            parts["content"] = torch.from_numpy(array.reshape(-1).view(np.uint8))
        return parts

    return trees.replace(state, _taken_apart, encoded)


def decode(state: Any) -> Any:
    """What is already decoded stays as it is."""
    return trees.replace(state, lambda part: type(part) is dict and _TAG in part, _put_together)
