"""Masks of legal actions: where environments put them, and how they are obeyed."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.spec import Spec

KEYS = ("action_mask", "action_masks")


def method_of(env: gymnasium.Env[Any, Any]) -> Any:
    """sb3-contrib's way to give a mask, or None."""
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None


def find(observation: Any, info: Any, method: Any = None) -> Any:
    """The mask as the environment gave it, or None."""
    for place in info, observation:
        if isinstance(place, Mapping) and place:
            for key in KEYS:
                if (mask := place.get(key)) is not None:
                    return mask
    return method() if callable(method) else None


def checked(mask: Any, spec: Spec) -> np.ndarray:
    """As bool [A]. The error's message completes "an action mask that ...".

    For MultiDiscrete actions, it lists the choices of each dimension in turn.
    """
    sizes = spec.action_sizes or (spec.num_actions,)
    array = np.concatenate(mask, axis=None) if spec.action_sizes else np.asarray(mask)
    if array.shape != (sum(sizes),):
        there = f"{sum(sizes)} {'choices' if spec.action_sizes else 'actions'}"
        raise MismatchError(f"has shape {array.shape}, but there are {there}")
    legal: np.ndarray = array == 1
    if not (legal | (array == 0)).all():
        raise MismatchError("holds values other than 0 and 1")
    if spec.action_sizes:
        return functools.reduce(
            np.logical_and.outer, np.split(legal, np.cumsum(sizes)[:-1])
        ).ravel()
    return legal


def as_given(legal: np.ndarray, spec: Spec) -> np.ndarray:
    """Undoes `checked`."""
    grid = legal.reshape(spec.action_sizes or -1)
    axes = range(grid.ndim)
    return np.concatenate([grid.any(tuple(a for a in axes if a != axis)) for axis in axes])


def legal_only(q: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The Q-values, with minus infinity for each illegal action."""
    return q if mask is None else np.where(mask, q, -np.inf)


def random_action(rng: np.random.Generator, num_actions: int, mask: np.ndarray | None) -> int:
    return int(rng.integers(num_actions) if mask is None else rng.choice(np.flatnonzero(mask)))
