"""Builds the user's Gymnasium environment, and names what is wrong with it."""

import importlib
import importlib.util
import inspect
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dqn_pl.config.games import MINATAR_PREFIX, is_cartridge
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs.adapters import GymEnv, OwnRewards
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class, resolve_arguments

MAX_ACTIONS = 100_000
_OLD_API = (
    "In Gymnasium, reset(seed, options) returns (observation, info), and step returns"
    " (observation, reward, terminated, truncated, info). Port it, or wrap it with shimmy."
)


def make_gymnasium(config: EnvConfig, render: bool) -> GymEnv:
    """With its wrappers."""
    return wrapped(_make_bare(config, render), config)


def _make_bare(config: EnvConfig, render: bool) -> GymEnv:
    if config.id.startswith(MINATAR_PREFIX):
        _register_minatar()
    if (known := gymnasium.registry.get(config.id)) and is_cartridge(known):
        raise InputError(f"env.id: import the module that registers your own {config.id} first.")
    drawing = {"render_mode": "rgb_array"} if render else {}
    arguments = {"disable_env_checker": True, **resolve_arguments(config.kwargs), **drawing}
    try:
        with warnings.catch_warnings():
            # MinAtar's v1 is no upgrade of v0: it has other actions.
            warnings.filterwarnings("ignore", f".*{MINATAR_PREFIX}.* is out of date")
            return gymnasium.make(config.id, **arguments)
    except Exception as error:  # a constructor refuses its arguments in any way that it likes
        reason = _first_line(error)
        if "Gym is incompatible" in reason or "must inherit from the gymnasium.Env" in reason:
            reason = f"it is not a gymnasium.Env, as those of the old Gym API are not. {_OLD_API}"
        given = " with these env.kwargs" if config.kwargs else ""
        raise InputError(f"env.id: cannot make {config.id}{given}: {reason}") from error


def wrapped(env: GymEnv, config: EnvConfig) -> GymEnv:
    env = OwnRewards(env) if config.wrappers else env
    for wrapper in config.wrappers:
        wrap, init_args = import_class(wrapper.class_path), resolve_arguments(wrapper.init_args)
        try:
            env = wrap(env, **_with_tuples(wrap, init_args))
        except Exception as error:
            reason = _first_line(error)
            raise InputError(f"env.wrappers: {wrapper.class_path} failed: {reason}") from error
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"env.wrappers: {wrapper.class_path} is not a gymnasium.Wrapper.")
    _check_spaces(config.id, env)
    return env


def _with_tuples(wrap: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """YAML has no tuples, and wrappers such as ResizeObservation insist on them."""
    for name, parameter in inspect.signature(wrap).parameters.items():
        if "tuple[" in str(parameter.annotation).lower() and isinstance(arguments.get(name), list):
            arguments[name] = tuple(arguments[name])
    return arguments


def _first_line(error: Exception) -> str:
    line = str(error).partition("\n")[0].partition(" was raised from the environment creator")[0]
    plain = isinstance(error, gymnasium.error.Error | ImportError | TypeError | ValueError)
    return (line if plain else f"{type(error).__name__}: {line}")[:300]


def _register_minatar() -> None:
    if any(name.startswith(MINATAR_PREFIX) for name in gymnasium.registry):
        return
    if importlib.util.find_spec("minatar") is None:
        raise InputError("env.id: MinAtar is not installed. Run: pip install minatar")
    importlib.import_module("minatar.gym").register_envs()


def _check_spaces(name: str, env: GymEnv) -> None:
    for role in "observation_space", "action_space":
        space = getattr(env, role, None)
        if not isinstance(space, spaces.Space):
            old = ", but of the old Gym API" * type(space).__module__.startswith("gym.")
            raise InputError(f"env.id: the {role} of {name} is not from gymnasium.spaces{old}.")
    check_actions(name, env.action_space)


def check_actions(name: str, actions: Any) -> None:
    if isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
        sizes = (
            [actions.n] if isinstance(actions, spaces.Discrete) else actions.nvec.ravel().tolist()
        )
        if (count := math.prod(sizes)) > MAX_ACTIONS:
            raise InputError(f"env.id: {name} has {count:,} actions; the limit is 100,000.")
    elif isinstance(actions, spaces.Box):
        raise InputError(
            f"env.id: DQN needs discrete actions; {name} has continuous ones. Divide them into bins"
            " with: --env.wrappers '[{class_path: gymnasium.wrappers.DiscretizeAction,"
            " init_args: {bins: 5}}]'"
        )
    else:
        raise InputError(
            f"env.id: DQN needs Discrete or MultiDiscrete actions; {name} has"
            f" {type(actions).__name__} ones."
            " Number their combinations with a gymnasium.ActionWrapper in env.wrappers."
        )


def action_names(space: Any) -> tuple[str, ...]:
    """Each action as JSON. Those of a MultiDiscrete space are all its combinations."""
    if isinstance(space, spaces.Discrete):
        return tuple(map(str, range(space.start, space.start + space.n)))
    choices = map(range, space.start.ravel(), (space.start + space.nvec).ravel())
    return tuple(str(np.reshape(one, space.shape).tolist()) for one in itertools.product(*choices))


def time_limit(env: GymEnv) -> int:
    """The steps that its registration or a wrapper allows an episode, or 0."""
    limits = (layer for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limits), default=0)


def layers(env: GymEnv) -> list[GymEnv]:
    """The bare environment, then each wrapper around it."""
    return [*layers(env.env), env] if isinstance(env, gymnasium.Wrapper) else [env]


def refuse_old_api(name: str, env: GymEnv, action: Any) -> None:
    """After a failed call, tries each layer in turn, since wrappers hide what it returned."""
    for layer in layers(env):
        try:
            started: Any = layer.reset(seed=0, options=None)
            old = not is_reset_result(started) or len(layer.step(action)) == 4
        except Exception as error:
            signs = "keyword argument 'seed'", "keyword argument 'options'", "unpack (expected 4)"
            if not (old := any(sign in str(error) for sign in signs)):
                return
        if old:
            culprit = name if layer is env.unwrapped else f"The wrapper {type(layer).__name__}"
            raise InputError(f"{culprit} uses the old Gym API. {_OLD_API}") from None


def is_reset_result(result: Any) -> bool:
    return isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)
