"""From what a user hands to an agent, to a batch for its network."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import atari, making, masks, stored_spaces
from dqn_pl.envs.handover import STARTS
from dqn_pl.envs.observations import encoder_for, split_batch
from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.spec import Spec
from dqn_pl.support.errors import InputError


class Inputs(NamedTuple):
    rows: np.ndarray  # one for each environment
    are_frames: bool  # and must still be stacked; otherwise they are the network's input
    each: Sequence[Any] | None  # as they were given, if that was a batch


class InputReader:
    """The observation space decides what it is given: one observation, or else a batch of them.

    Only what is neither can be the network's own input.
    """

    def __init__(self, spec: Spec, config: EnvConfig) -> None:
        self._spec, self._config = spec, config

    def read(self, given: Any) -> Inputs:
        # Where no space was stored, asking for it would take the environment.
        if not self._spec.observation_space and (ready := self._as_network_input(given)):
            return ready
        try:
            return Inputs(self._encode(given)[None], True, None)
        except MismatchError as error:
            problem = error
        ready = self._as_network_input(given)
        # A one-hot vector could also be read as a batch of the states 0 and 1.
        is_discrete = (self._spec.observation_space or "").startswith('{"Discrete"')
        if ready and ready.each is None and is_discrete and np.asarray(given).dtype.kind == "f":
            return ready
        with suppress(ValueError, TypeError):
            if each := split_batch(given):
                return Inputs(np.stack([*map(self._encode, each)]), True, each)
        if ready:
            return ready
        raise InputError(
            f"Expected an observation of {self._config.id}, not one that {problem}. Play in"
            " agent.make_env(), or give the network's own input: shape"
            f" {self._spec.observation_shape}, {self._spec.dtype}, or a batch of that."
        )

    @functools.cached_property
    def _encode(self) -> Callable[[Any], np.ndarray]:
        if is_atari(self._config.id):
            return functools.partial(atari.frame_from_gymnasium, self._config)
        if self._spec.observation_space:
            return encoder_for(stored_spaces.loads(self._spec.observation_space), self._config)
        with closing(making.make_gymnasium(self._config, render=False)) as env:  # release 1.0's
            return encoder_for(env.observation_space, self._config)

    def _as_network_input(self, given: Any) -> Inputs | None:
        shape, dtype = self._spec.observation_shape, self._spec.dtype
        try:
            array = np.asarray(given)
        except ValueError:
            return None
        right_type = array.dtype == np.uint8 if dtype == "uint8" else array.dtype.kind in "biuf"
        if not right_type or shape not in (array.shape, array.shape[1:]):
            return None
        rows = array.astype(dtype, order="C").reshape(-1, *shape)
        return Inputs(rows, False, None if array.shape == shape else list(rows))


def infos_of(info: Any, inputs: Inputs) -> list[Mapping[str, Any]]:
    """One for each row."""
    count = len(inputs.rows)
    if inputs.each is None or info is None:
        return [info or {}] * count
    if isinstance(info, Mapping):  # as in Gymnasium's vectors, where `_key` says which rows count
        keys = [key for key in (*masks.KEYS, STARTS) if key in info]
        present = {key: info.get(f"_{key}", [True] * count) for key in keys}
        return [{key: info[key][row] for key in keys if present[key][row]} for row in range(count)]
    # Stable-Baselines3's give a new episode's observation with the last info of the old one.
    infos = [{STARTS: True} if "terminal_observation" in (one or {}) else one or {} for one in info]
    return [*infos, *[{}] * count][:count]


def legal_actions(found: list[Any], given: Any, is_batch: bool, spec: Spec) -> list[Any]:
    """Each row's mask or None: the one `found` beside its observation, unless any are `given`."""
    if given is not None and is_batch and any(map(np.ndim, given)):
        if len(given) != len(found):
            raise InputError(f"There are {len(given)} action masks for {len(found)} observations.")
        found = list(given)
    elif given is not None:
        if not any(map(np.any, given)):
            raise InputError("The action mask allows no action.")
        found = [given] * len(found)
    try:
        legal = [None if mask is None else masks.checked(mask, spec) for mask in found]
    except MismatchError as error:
        raise InputError(f"The action mask {error}.") from None
    # A finished game has no legal action, but a vector of environments still wants one.
    return [mask if mask is not None and mask.any() else None for mask in legal]
