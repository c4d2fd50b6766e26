"""From the observation that an environment returns to a frame."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import screens, stored_spaces
from dqn_pl.envs.parts import READABLE, MismatchError, Planes, Reader, reader_for
from dqn_pl.envs.spec import Spec
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

_MAX_IMAGE_VALUES = 2**24
_MAX_VECTOR_VALUES = 2**20


class Encoder:
    """Keeps all of an observation: each simple space within it becomes one part of the frame."""

    def __init__(self, space: spaces.Space[Any], config: EnvConfig) -> None:
        self._space, self._config = space, config
        self._readers = [self._reader(name, leaf) for name, leaf in leaves(space)]
        self._is_simple = _children(space) is None
        parts = [reader.part for reader in self._readers]
        if not sum(part.size for part in parts):
            raise InputError(f"env.id: the observations of {config.id} are empty.")
        resized = any(isinstance(reader, Planes) and reader.resize for reader in self._readers)
        if config.preprocessing != "none" and not resized:
            raise InputError(
                f"env.preprocessing {config.preprocessing} greys and resizes images of bytes, and"
                f" {config.id} gives none. Set env.preprocessing to none."
            )
        one_image = len(parts) == 1 and parts[0].is_image
        self._shape = parts[0].shape if one_image else (sum(part.size for part in parts),)
        has_image = any(part.is_image for part in parts)
        in_bytes = has_image and all(reader.fits_bytes for reader in self._readers)
        self._dtype = "uint8" if in_bytes else "float32"

    def _reader(self, name: str, space: spaces.Space[Any]) -> Reader:
        what = f"the observation part {name}" if name else "the observation"
        what += f" of {self._config.id}"
        limit = _MAX_IMAGE_VALUES if len(space.shape or ()) > 1 else _MAX_VECTOR_VALUES
        if isinstance(space, READABLE) and (size := spaces.flatdim(space)) > limit:
            raise InputError(f"env.id: {what} has {size:,} values; the limit is {limit:,}.")
        if isinstance(space, READABLE):
            return reader_for(name, space, self._config.preprocessing)
        raise InputError(
            f"env.id: {what} is {type(space).__name__}, which a network cannot learn from."
            f" {_way_to_drop(self._space)}"
        )

    def spec(self, action_meanings: tuple[str, ...]) -> Spec:
        parts, space = tuple(r.part for r in self._readers), stored_spaces.dumps(self._space)
        stack = self._config.frame_stack
        return Spec(self._shape, stack, action_meanings, self._dtype, parts, space)

    def __call__(self, observation: Any) -> np.ndarray:
        """Always a copy, since an environment may draw each observation into the same array."""
        if self._is_simple:
            array = self._readers[0](observation)
            return np.array(array, self._dtype, order="C").reshape(self._shape)
        values = _values(self._space, observation)
        arrays = [read(value) for read, value in zip(self._readers, values, strict=True)]
        joined = np.concatenate(arrays, axis=None, dtype=self._dtype, casting="unsafe")
        return joined.reshape(self._shape)

    def __str__(self) -> str:
        return "; ".join(f"{r.part.name}: {r.kind}".removeprefix(": ") for r in self._readers)

    @property
    def layout(self) -> str:
        """How to make a frame by hand."""
        steps = [f"{r.part.name or 'the observation'} {r.layout}" for r in self._readers]
        if len(steps) > 1:
            steps.append("each flattened, and joined in that order")
        return "; ".join(steps)


class Release1Encoder:
    """For the runs of release 1.0: bytes that could be an image are a screen, all else a vector."""

    _CHANNELS = (1, 3, 4)

    def __init__(self, space: spaces.Space[Any], config: EnvConfig) -> None:
        self._space, self._config = space, config
        shape = space.shape if isinstance(space, spaces.Box) and space.dtype == np.uint8 else ()
        has_channels = len(shape) == 3 and not {shape[0], shape[2]}.isdisjoint(self._CHANNELS)
        self._is_screen = len(shape) == 2 or has_channels
        self._shape = (screens.SIDE,) * 2 if self._is_screen else (spaces.flatdim(space),)

    def spec(self, action_meanings: tuple[str, ...]) -> Spec:
        return Spec(self._shape, self._config.frame_stack, action_meanings)

    def __call__(self, observation: Any) -> np.ndarray:
        if self._space.shape is not None and np.shape(observation) != self._space.shape:
            raise MismatchError(f"does not have its space's shape, {self._space.shape}")
        if self._is_screen:
            image = np.atleast_3d(observation)
            image = image if image.shape[2] in self._CHANNELS else np.moveaxis(image, 0, 2)
            return screens.RESIZERS[self._config.preprocessing](screens.grey(image))
        try:
            vector = np.array(spaces.flatten(self._space, observation), np.float32)
        except (LookupError, TypeError, ValueError) as error:
            raise MismatchError(f"does not match its space ({error})") from None
        if not np.isfinite(vector).all():
            raise MismatchError(f"holds {vector[~np.isfinite(vector)][0]}")
        return vector

    def __str__(self) -> str:
        if self._is_screen:
            return f"1 channel of {screens.SIDE}x{screens.SIDE}, greyed and resized, divided by 255"
        return f"{self._shape[0]:,} numbers"


def encoder_for(space: spaces.Space[Any], config: EnvConfig) -> Encoder | Release1Encoder:
    return (Release1Encoder if config.release_1_encoder else Encoder)(space, config)


def split_batch(batch: Any) -> list[Any]:
    """A list of observations, or those of a vector environment, one by one."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, one, strict=True)) for one in split_batch(tuple(batch.values()))]
    return list(zip(*map(split_batch, batch), strict=True) if isinstance(batch, tuple) else batch)


def _children(space: spaces.Space[Any]) -> dict[Any, spaces.Space[Any]] | None:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else None


def leaves(space: spaces.Space[Any], name: str = "") -> Iterator[tuple[str, spaces.Space[Any]]]:
    if (children := _children(space)) is None:
        yield name, space
        return
    for key, child in children.items():
        yield from leaves(child, f"{name}.{key}".removeprefix("."))


def _values(space: spaces.Space[Any], observation: Any) -> Iterator[Any]:
    """The observation's values, in the order of `leaves`."""
    if (children := _children(space)) is None:
        yield observation
        return
    if isinstance(space, spaces.Tuple) and (
        isinstance(observation, tuple | list) or np.ndim(observation) == 1
    ):
        observation = dict(enumerate(observation))
    if not isinstance(observation, Mapping):
        kinds = f"{type(observation).__name__}, but its space is {type(space).__name__}"
        raise MismatchError(f"is {kinds}")
    if observation.keys() != children.keys():
        raise MismatchError(f"has the parts {[*observation]}, but its space has {[*children]}")
    for key, child in children.items():
        yield from _values(child, observation[key])


def _way_to_drop(space: spaces.Space[Any]) -> str:
    readable = [
        key
        for key, child in (_children(space) or {}).items()
        if all(isinstance(leaf, READABLE) for _, leaf in leaves(child))
    ]
    if not readable:
        return "Turn it into numbers with a gymnasium.ObservationWrapper in env.wrappers."
    arguments = f"{{filter_keys: [{', '.join(map(str, readable))}]}}"
    wrappers = f"[{{class_path: gymnasium.wrappers.FilterObservation, init_args: {arguments}}}]"
    return f"Drop it with: --env.wrappers {terminal.quoted(wrappers)}"
