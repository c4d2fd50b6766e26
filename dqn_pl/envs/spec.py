"""What a network must know of its environment. A checkpoint stores it."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np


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

    def fits(self, other: "Spec") -> bool:
        """Whether a network for one can play the other. Bounds may differ."""

        def layout(spec: Spec) -> tuple[Any, ...]:
            parts = [(part.name, part.shape) for part in spec.parts]
            return spec.observation_shape, spec.dtype, parts, spec.action_meanings

        return layout(self) == layout(other)
