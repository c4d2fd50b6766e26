"""What a network must know of its environment. A checkpoint stores it."""

import functools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl.envs import stored_spaces
from dqn_pl.support.errors import InputError


@dataclass(frozen=True)
class Part:
    """One array within a frame. The network sees `(value - offset) * scale`."""

    name: str
    shape: tuple[int, ...]  # (channels, height, width), or (length,)
    offset: tuple[float, ...] = (0.0,)  # one for all, or one for each entry of the first axis
    scale: tuple[float, ...] = (1.0,)
    logarithmic: tuple[bool, ...] = (False,)  # and then sign(x) log(1 + |x|) of that

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3


@dataclass(frozen=True)
class Spec:
    """A frame is one observation in the network's layout. Several parts are joined end to end."""

    frame_shape: tuple[int, ...]  # (height, width), (channels, height, width) or (length,)
    frame_stack: int
    action_meanings: tuple[str, ...]
    # Left empty, these two mean the papers' screens or an unscaled vector, by the frame's shape.
    dtype: str = ""
    parts: tuple[Part, ...] = ()
    observation_space: str | None = None  # Gymnasium's, as JSON
    action_sizes: tuple[int, ...] = ()  # of a MultiDiscrete space, whose product the actions are

    def __post_init__(self) -> None:
        shape, parts = self.frame_shape, self.parts
        whole = Part("", (1, *shape), scale=(1 / 255,)) if self.is_image else Part("", shape)
        parts = tuple(Part(**part) if isinstance(part, dict) else part for part in parts)
        object.__setattr__(self, "parts", parts or (whole,))
        object.__setattr__(self, "dtype", self.dtype or ("uint8" if self.is_image else "float32"))

    @property
    def is_image(self) -> bool:
        """Whether a frame is one image or grid, and nothing else."""
        return len(self.frame_shape) > 1

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """Images are stacked as channels and vectors joined end to end, oldest first."""
        first, *rest = self.parts[0].shape if self.is_image else self.frame_shape
        return (self.frame_stack * first, *rest)

    @property
    def num_actions(self) -> int:
        return len(self.action_meanings)

    @property
    def first_action(self) -> int:
        """The environment's number for the network's output 0: `Discrete.start`."""
        name = self.action_meanings[0]
        return int(name) if name.lstrip("-").isdecimal() else 0

    def env_action(self, index: int) -> Any:
        """What the environment's `step` takes for this output of the network."""
        if self.action_sizes:
            return np.array(json.loads(self.action_meanings[index]))
        return self.first_action + index

    def split(self, observations: Any) -> Any:
        """The parts of a stored `Dict` or `Tuple`, nested as in the environment's space.

        It takes an array or a tensor of frames or of observations, with any leading axes. Each
        part is as stored: one-hot or channels first, and stacked along its first axis.
        """
        space, axes = self._composite_space, len(self.frame_shape)
        leading, own = observations.shape[:-axes], tuple(observations.shape[-axes:])
        if own not in (self.frame_shape, self.observation_shape):
            raise InputError(f"split needs shapes that end in {self.observation_shape}, not {own}.")
        frame_size = math.prod(self.frame_shape)
        stack = math.prod(own) // frame_size
        frames = observations.reshape(*leading, stack, frame_size)
        pieces, start = [], 0
        for part in self.parts:
            piece = frames[..., start : start + part.size]
            pieces.append(piece.reshape(*leading, stack * part.shape[0], *part.shape[1:]))
            start += part.size
        return _nested(space, iter(pieces))

    def join(self, parts: Any) -> Any:
        """Undoes `split`, into a new array or tensor of the type that is stored."""
        pieces = list(_flattened(self._composite_space, parts))
        first_axis = -len(self.parts[0].shape)
        leading = tuple(pieces[0].shape[:first_axis])
        is_frame = pieces[0].shape[first_axis] == self.parts[0].shape[0]
        stack = 1 if is_frame else self.frame_stack
        columns = []
        for part, piece in zip(self.parts, pieces, strict=True):
            shape = (*leading, stack * part.shape[0], *part.shape[1:])
            if tuple(piece.shape) != shape:
                raise InputError(f"join needs {part.name} as {shape}, not {tuple(piece.shape)}.")
            columns.append(piece.reshape(*leading, stack, part.size))
        joined: Any
        if isinstance(columns[0], np.ndarray):
            joined = np.concatenate(columns, -1).astype(self.dtype, copy=False)
        else:
            import torch  # an emulator's process uses this file, and must stay small

            joined = torch.cat(columns, -1).to(getattr(torch, self.dtype))
        return joined.reshape(*leading, *(self.frame_shape if is_frame else self.observation_shape))

    @property
    def _composite_space(self) -> spaces.Space[Any]:
        space = _load_space(self.observation_space) if self.observation_space else None
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            raise InputError("split and join need observations that are a Dict or a Tuple.")
        return space

    def fits(self, other: "Spec") -> bool:
        """Whether a network for one can play the other. Bounds may differ."""

        def layout(spec: Spec) -> tuple[Any, ...]:
            parts = [(part.name, part.shape) for part in spec.parts]
            return spec.observation_shape, spec.dtype, parts, spec.action_meanings

        return layout(self) == layout(other)


_load_space = functools.cache(stored_spaces.loads)


def _nested(space: spaces.Space[Any], pieces: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(child, pieces) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(child, pieces) for child in space)
    return next(pieces)


def _flattened(space: spaces.Space[Any], parts: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict):
        if set(parts) != set(space):
            raise InputError(f"join needs the parts {list(space)}, not {list(parts)}.")
        for key, child in space.items():
            yield from _flattened(child, parts[key])
    elif isinstance(space, spaces.Tuple):
        for child, part in zip(space, parts, strict=True):
            yield from _flattened(child, part)
    else:
        yield parts
