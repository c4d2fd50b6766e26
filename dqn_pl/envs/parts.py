"""How each simple space becomes one part of a frame, and what counts as a value of it."""

import abc
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_pl.envs import screens
from dqn_pl.envs.spec import Part
from dqn_pl.support.terminal import plural

READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

_LARGEST = float(np.finfo(np.float32).max)
_UNBOUNDED = 2**31 - 1  # a bound this far out is its type's, and says nothing of the values
_WIDEST_LINEAR = 500
_SMALLEST_GRID, _SMALLEST_FLOAT_IMAGE = 3, 16  # sides


class MismatchError(ValueError):
    """An observation is not of its space. The message completes "an observation that ..."."""


class Reader(abc.ABC):
    """Checks a value of one space, and lays it out as `part`."""

    part: Part
    kind: str  # what the network sees, in words
    layout: str  # what was done to the value, in words
    fits_bytes: bool

    def __init__(self, name: str, shape: tuple[int, ...], low: Any, high: Any, whole: bool) -> None:
        self._where = f" in {name}" if name else ""
        self._shape, self._whole = shape, whole
        low, high = _compact(low), _compact(high)
        self._low, self._high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        # Physics overshoots its stated bounds a little, which does no harm.
        slack = 0 if whole else high / 2 - low / 2
        self._floor = np.maximum(low - slack, -_LARGEST)
        self._ceiling = np.minimum(high + slack, _LARGEST)
        self._any_byte = bool((low <= 0).all() and (high >= 255).all())

    @abc.abstractmethod
    def _arrange(self, array: np.ndarray) -> np.ndarray: ...

    def __call__(self, value: Any) -> np.ndarray:
        try:
            array = np.asarray(value)
        except ValueError:
            raise MismatchError(f"is ragged{self._where}") from None
        if array.dtype.kind not in "biuf":
            raise MismatchError(f"is {type(value).__name__}{self._where}, not numbers")
        if array.shape != self._shape:
            shapes = f"shape {array.shape}{self._where}, but its space has {self._shape}"
            raise MismatchError(f"has {shapes}")
        if not (self._any_byte and array.dtype == np.uint8):
            self._check_values(array)
        return self._arrange(array)

    def _check_values(self, array: np.ndarray) -> None:
        inside = (array >= self._floor) & (array <= self._ceiling)
        if np.count_nonzero(inside) < inside.size:
            at = np.unravel_index(inside.argmin(), self._shape)
            bounds = f", outside its space's bounds of {self._low[at]:g} to {self._high[at]:g}"
            found = f"holds {array[at]:g}{self._where}"
            raise MismatchError(found + bounds if np.isfinite(array[at]) else found)
        if self._whole and array.dtype.kind == "f" and (array % 1).any():
            raise MismatchError(f"holds fractions{self._where}, but its space has whole numbers")


class OneHot(Reader):
    def __init__(self, name: str, space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> None:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        super().__init__(name, np.shape(count), space.start, space.start + count - 1, whole=True)
        self._space = space
        self.part = Part(name, (spaces.flatdim(space),))
        self.kind, self.fits_bytes = f"{self.part.size:,} one-hot values", True
        self.layout = "one-hot, as gymnasium.spaces.flatten gives it"

    def _arrange(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(spaces.flatten(self._space, array.astype(np.int64)))


class Numbers(Reader):
    """A vector as it is. Bytes, and tables with more than one axis, are scaled by their bounds."""

    def __init__(self, name: str, space: spaces.Box) -> None:
        super().__init__(name, space.shape, space.low, space.high, space.dtype.kind != "f")
        self.fits_bytes = space.dtype in (np.uint8, np.bool_)
        size, scaled = self._low.size, self.fits_bytes or len(space.shape) > 1
        scaling = _scaling(self._low.ravel(), self._high.ravel()) if scaled else ()
        self.part = Part(name, (size,), *scaling)
        self.kind = plural(size, "number") + _scaling_in_words(self.part)
        self.layout = "as it is" if len(space.shape) == 1 else "flattened"

    def _arrange(self, array: np.ndarray) -> np.ndarray:
        return array.ravel()


class Planes(Reader):
    """An image or a grid, with its channels moved first and scaled by their bounds."""

    def __init__(self, name: str, space: spaces.Box, preprocessing: str) -> None:
        super().__init__(name, space.shape, space.low, space.high, space.dtype.kind != "f")
        self.fits_bytes = space.dtype in (np.uint8, np.bool_)
        self.resize = screens.RESIZERS.get(preprocessing) if space.dtype == np.uint8 else None
        low, high = (_channels_first(bound) for bound in (self._low, self._high))
        self._colour = low.shape[-3] == 3
        shape = self._arrange(np.zeros(space.shape, space.dtype)).shape
        axes = None if self.resize else (-2, -1)
        self.part = Part(name, shape, *_scaling(np.ravel(low.min(axes)), np.ravel(high.max(axes))))
        channels, height, width = shape
        self.kind = f"{plural(channels, 'channel')} of {height}x{width}"
        self.layout = "as it is" if shape == space.shape else "with one axis of channels first"
        if len(space.shape) == 3 and _channels_come_last(space.shape):
            self.layout = "with its last axis, the channels, moved first"
        if self.resize:
            done = ", greyed and resized" if self._colour else ", resized"
            self.kind, self.layout = self.kind + done, f"{self.layout}{done} ({preprocessing})"
        self.kind += _scaling_in_words(self.part)

    def _arrange(self, array: np.ndarray) -> np.ndarray:
        planes = _channels_first(array)
        if self.resize is None:
            return planes.reshape(-1, *planes.shape[-2:])
        images = planes.astype(np.uint8).reshape(-1, 3 if self._colour else 1, *planes.shape[-2:])
        return np.array([self.resize(screens.grey(np.moveaxis(x, 0, 2))) for x in images])


def _channels_come_last(shape: tuple[int, ...]) -> bool:
    """Two equal sides are the height and width. Otherwise the channels are the shorter end."""
    first, middle, last = shape[-3:]
    return first == middle or (middle != last and last <= first)


def _channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        return array[None]
    return np.moveaxis(array, -1, -3) if _channels_come_last(array.shape) else array


def reader_for(name: str, space: Any, preprocessing: str) -> Reader:
    """For one of the `READABLE` spaces."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return OneHot(name, space)
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.uint8)
    axes = len(space.shape)
    # A few rows of floats are a table, such as a list of vehicles, whose order is not spatial.
    smallest = _SMALLEST_FLOAT_IMAGE if axes == 2 and space.dtype.kind == "f" else _SMALLEST_GRID
    if 2 <= axes <= 4 and min(_channels_first(space.low).shape[-2:]) >= smallest:
        return Planes(name, space, preprocessing)
    return Numbers(name, space)


def _compact(values: Any) -> np.ndarray:
    """As floats, and as one float if they are all equal."""
    array = np.asarray(values)
    return np.array(array.flat[0] if array.size and array.min() == array.max() else array, float)


def _scaling(low: np.ndarray, high: np.ndarray) -> tuple[tuple[Any, ...], ...]:
    """The offsets and scales that bring bounded values within [-1, 1], and keep 0 where it is.

    Very wide bounds are often a guess, and dividing by them would blank the input. A logarithm
    serves whether they are or not.
    """
    bounded = (np.abs(low) < _UNBOUNDED) & (np.abs(high) < _UNBOUNDED)
    low, high = np.where(bounded, low, 0), np.where(bounded, high, 1)
    offset = np.clip(0, low, high)
    reach = np.maximum(high - offset, offset - low)
    wide = (reach > _WIDEST_LINEAR) & ((low != 0) | (high != np.iinfo(np.uint16).max))
    scale = 1 / np.where((reach > 0) & ~wide, reach, 1)
    offsets, scales, logarithmic = (_compact(x).ravel().tolist() for x in (offset, scale, wide))
    return tuple(offsets), tuple(scales), tuple(map(bool, logarithmic))


def _scaling_in_words(part: Part) -> str:
    if any(part.logarithmic):
        return ", on a logarithmic scale where the space's bounds are wide"
    if part.offset != (0,) or len(part.scale) > 1:
        return ", scaled by the space's bounds"
    return "" if part.scale == (1,) else f", divided by {1 / part.scale[0]:g}"
