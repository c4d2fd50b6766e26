"""Builds the user's Gymnasium environment, and names what is wrong with it."""

import importlib
import importlib.util
import inspect
import itertools
import math
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dqn_pl.config.games import MINATAR_PREFIX, is_cartridge
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs.spec import Spec
from dqn_pl.support import secrets, terminal
from dqn_pl.support.errors import InputError

MAX_ACTIONS = 100_000
GymEnv = gymnasium.Env[Any, Any]


def make_gymnasium(config: EnvConfig, render: bool) -> GymEnv:
    """Without `env.wrappers`."""
    if config.id.startswith(MINATAR_PREFIX) and "MinAtar/Breakout-v0" not in gymnasium.registry:
        if importlib.util.find_spec("minatar") is None:
            raise InputError("env.id: MinAtar is not installed. Run: pip install minatar")
        importlib.import_module("minatar.gym").register_envs()
    if (known := gymnasium.registry.get(config.id)) and is_cartridge(known):
        raise InputError(f"env.id: import the module that registers your own {config.id} first.")
    drawing = {"render_mode": "rgb_array"} if render else {}
    arguments = {"disable_env_checker": True, **secrets.fill(config.kwargs), **drawing}
    try:
        with warnings.catch_warnings():
            # MinAtar's v1 is no upgrade of v0: it has other actions.
            warnings.filterwarnings("ignore", f".*{MINATAR_PREFIX}.* is out of date")
            return gymnasium.make(config.id, **arguments)
    except Exception as error:  # a constructor refuses its arguments in any way that it likes
        given = " with these env.kwargs" if config.kwargs else ""
        raise InputError(f"env.id: cannot make {config.id}{given}: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    line = str(error).partition("\n")[0].partition(" was raised from the environment creator")[0]
    plain = isinstance(error, gymnasium.error.Error | ImportError | TypeError | ValueError)
    return (line if plain else f"{type(error).__name__}: {line}")[:300]


def check_interface(name: str, env: GymEnv) -> None:
    for role in "observation_space", "action_space":
        if not isinstance(getattr(env, role, None), spaces.Space):
            raise InputError(f"env.id: the {role} of {name} is not from gymnasium.spaces.")
    try:
        inspect.signature(type(env.unwrapped).reset).bind(env, seed=0, options=None)
    except TypeError:
        raise InputError(
            f"{name} uses the old Gym API. In Gymnasium, reset(seed, options) returns (observation,"
            " info), and step returns (observation, reward, terminated, truncated, info). Port it,"
            " or wrap it with shimmy."
        ) from None
    if isinstance(actions := env.action_space, spaces.Box):
        wrappers = "[{class_path: gymnasium.wrappers.DiscretizeAction, init_args: {bins: 5}}]"
        raise InputError(
            f"env.id: DQN needs discrete actions; {name} has continuous ones. Divide them into bins"
            f" with: --env.wrappers {terminal.quoted(wrappers)}"
        )
    if not isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(
            f"env.id: DQN needs Discrete or MultiDiscrete actions; {name} has {actions!s:.80}."
            " Number their combinations with a gymnasium.ActionWrapper in env.wrappers."
        )
    sizes = actions.n if isinstance(actions, spaces.Discrete) else actions.nvec
    if (count := math.prod(np.ravel(sizes).tolist())) > MAX_ACTIONS:
        raise InputError(f"env.id: {name} has {count:,} actions; the limit is {MAX_ACTIONS:,}.")


def action_names(space: Any) -> tuple[str, ...]:
    """Each action as JSON. Those of a MultiDiscrete space are all its combinations."""
    if isinstance(space, spaces.Discrete):
        return tuple(map(str, range(space.start, space.start + space.n)))
    choices = map(range, space.start.ravel(), (space.start + space.nvec).ravel())
    return tuple(str(np.reshape(one, space.shape).tolist()) for one in itertools.product(*choices))


def action_indices(spec: Spec) -> dict[tuple[Any, ...], int]:
    """The network's output for each of the environment's actions, flattened."""
    return {tuple(np.ravel(spec.env_action(index))): index for index in range(spec.num_actions)}


def layers(env: GymEnv) -> list[GymEnv]:
    """The bare environment, then each wrapper around it."""
    return [*layers(env.env), env] if isinstance(env, gymnasium.Wrapper) else [env]
