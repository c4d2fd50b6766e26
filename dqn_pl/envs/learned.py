"""What wrappers have learned about observations, such as a running mean. It is part of an agent."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium

from dqn_pl.config import identity, redaction
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import carried_state, making
from dqn_pl.envs.adapters import GymEnv


def _observation_wrappers(env: GymEnv, config: EnvConfig) -> Iterator[tuple[str, Any]]:
    """Each under a name that holds in any environment that has the same wrapper."""
    seen: Counter[str] = Counter()
    for spec, layer in zip(reversed(config.wrappers), reversed(making.layers(env)), strict=False):
        if isinstance(layer, gymnasium.ObservationWrapper):
            arguments = repr(redaction.redact(spec.init_args, "init_args"))
            name = f"{spec.class_path} {identity.fingerprint(arguments)}"
            seen[name] += 1
            yield f"{name} {seen[name]}", layer


def states_of(env: GymEnv, config: EnvConfig) -> dict[str, Any]:
    """A wrapper's generator is no part of it, or each episode would get the same noise."""
    return {
        name: {
            key: data
            for key, data in carried_state.save(layer).items()
            if key != "_saved_kwargs" and not (isinstance(data, dict) and "generator" in data)
        }
        for name, layer in _observation_wrappers(env, config)
    }


def freeze(env: GymEnv, config: EnvConfig, states: dict[str, Any]) -> None:
    """Call before each episode. A wrapper that cannot be frozen at least starts from the same."""
    for name, layer in _observation_wrappers(env, config):
        if name in states:
            carried_state.restore(layer, states[name])
            if hasattr(layer, "update_running_mean"):  # Gymnasium's switch
                layer.update_running_mean = False
