"""The user's wrappers, and what they learn about observations, such as a running mean.

What a wrapper has learned is what has changed since it was built. It is part of the agent.
"""

import inspect
import pickle
from collections import Counter
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from dqn_pl.config.values import ClassSpec
from dqn_pl.envs import carried_state, making
from dqn_pl.envs.base import missing_wrapper
from dqn_pl.envs.making import GymEnv
from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class

WrapperStates = dict[str, dict[str, Any]]  # by a name such as "NormalizeObservation 1"


class Tap:
    """Listens to an environment's method in place, so that no layer of ours lies in the stack."""

    def __init__(self, env: GymEnv, method: str, listener: Callable[..., None]) -> None:
        self._method, self._listener = getattr(env, method), listener
        setattr(env, method, self)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = self._method(*arguments, **options)
        self._listener(result, *arguments, **options)
        return result


class _FirstObservation:
    """Which object an environment's last reset gave, and what that held at the time."""

    def __init__(self, env: GymEnv) -> None:
        self.seen: tuple[int, bytes] | None = None
        Tap(env, "reset", self._note)

    def _note(self, result: Any, **options: Any) -> None:
        self.seen = id(result[0]), pickle.dumps(result[0])


def short_name(class_path: str) -> str:
    return class_path.replace(":", ".").rpartition(".")[2]


def _wrap(env: GymEnv, wrapper: ClassSpec) -> GymEnv:
    build, arguments = import_class(wrapper.class_path), secrets.fill(wrapper.init_args)
    try:
        # YAML has no tuples, and wrappers such as ResizeObservation insist on them.
        for name, parameter in inspect.signature(build).parameters.items():
            wants_tuple = "tuple[" in str(parameter.annotation).lower()
            if wants_tuple and isinstance(arguments.get(name), list):
                arguments[name] = tuple(arguments[name])
        wrapped = build(env, **arguments)
    except Exception as error:
        reason = making.first_line(error)
        raise InputError(f"env.wrappers: {wrapper.class_path} failed: {reason}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise InputError(f"env.wrappers: {wrapper.class_path} is not a gymnasium.Wrapper.")
    return wrapped


class WrapperStack:
    """`levels` are the environment as it was made, and then as each of `env.wrappers` left it."""

    def __init__(self, made: GymEnv, wrappers: list[ClassSpec]) -> None:
        self.levels = [made]
        for wrapper in wrappers:
            self.levels.append(_wrap(self.levels[-1], wrapper))
        listed = zip(self.levels[1:], wrappers, strict=True)
        kinds = {id(level): short_name(wrapper.class_path) for level, wrapper in listed}
        counts: Counter[str] = Counter()
        self._layers: dict[str, Any] = {}  # those that may change observations
        self._resets: dict[str, list[_FirstObservation]] = {}  # beneath one, and above it
        for layer in reversed(making.layers(self.levels[-1])[1:]):
            is_observer = isinstance(layer, gymnasium.ObservationWrapper)
            is_known = isinstance(layer, gymnasium.RewardWrapper | gymnasium.ActionWrapper)
            if is_observer or not (is_known or type(layer).__module__.startswith("gymnasium.")):
                kind = kinds.get(id(layer), type(layer).__name__)
                counts[kind] += 1
                self._layers[name := f"{kind} {counts[kind]}"] = layer
                if not is_observer:
                    self._resets[name] = [*map(_FirstObservation, making.layers(layer)[-2:])]
        self._as_built = {
            name: carried_state.digests(carried_state.save(layer))
            for name, layer in self._layers.items()
        }

    def __len__(self) -> int:
        """The number of wrappers that may learn."""
        return len(self._layers)

    def __contains__(self, name: str) -> bool:
        return name in self._layers

    def _passes_observations_on(self, name: str) -> bool:
        """The state of such a wrapper, as of a bonus or a curriculum, is no part of an agent."""
        if name not in self._resets:
            return False
        given, gave = self._resets[name]
        return given.seen is not None and given.seen == gave.seen

    def learned(self) -> WrapperStates:
        states = {}
        for name, layer in self._layers.items():
            changed = carried_state.changed(carried_state.save(layer), self._as_built[name])
            # With the state of its generator, each episode would get the same noise.
            changed = {k: v for k, v in changed.items() if not isinstance(v, np.random.Generator)}
            if changed and not self._passes_observations_on(name):
                states[name] = changed
        return states

    def teach(self, states: WrapperStates, frozen: bool) -> None:
        for name, state in states.items():
            if name not in self._layers:
                raise missing_wrapper(name)
            carried_state.restore(layer := self._layers[name], state)
            if frozen and hasattr(layer, "update_running_mean"):  # Gymnasium's switch
                layer.update_running_mean = False
