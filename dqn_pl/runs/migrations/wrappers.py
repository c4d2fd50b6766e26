"""What environments and wrappers had remembered, in a checkpoint of format 3 or older."""

import re
from collections import Counter, deque
from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd


def upgrade_wrappers(checkpoint: dict[str, Any]) -> None:
    """In place. Its arrays are NumPy's by now, and the best agent within it gets its own call."""
    header = checkpoint["dqn_pl"]
    if header["wrappers"]:
        counts: Counter[str] = Counter()
        old, header["wrappers"] = header["wrappers"], {}
        for name, state in old.items():  # the class's path, a hash of its arguments, and a number
            kind = re.split("[.:]", name.split()[0])[-1]
            counts[kind] += 1
            if state:
                header["wrappers"][f"{kind} {counts[kind]}"] = _attributes(state)
    for env in checkpoint.get("DQNData", {}).get("actor", {}).get("envs", []):
        env["own"] = _attributes(env.get("own", {}))
        env["beginning"]["carried"] = [*map(_attributes, env["beginning"].get("carried", []))]


def _attributes(state: dict[str, Any]) -> dict[str, Any]:
    return {name: _value(data) for name, data in state.items()}


def _value(data: Any) -> Any:
    """Anything but a number or text was a dict whose one key named its type."""
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    match kind:
        case "array":
            return content
        case "scalar":
            return content[()]
        case "deque":
            return deque(_value(content[0]), content[1])
        case "dict":
            return {_value(key): _value(item) for key, item in content}
        case "running_mean":
            statistics = RunningMeanStd()  # type: ignore[no-untyped-call]
            vars(statistics).update(_attributes(content))
            return statistics
        case "generator":
            generator = np.random.default_rng()
            generator.bit_generator.state = content
            return generator
    return {"list": list, "tuple": tuple, "set": set}[kind](map(_value, content))
