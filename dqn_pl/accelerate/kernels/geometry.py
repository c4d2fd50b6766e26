"""The sizes that convolutions.c is compiled for. Its header explains levels, taps and links."""

from itertools import accumulate
from typing import NamedTuple

MOST_LAYERS = 6
# What fits the kernel's 16-bit indices, a thread's stack and a sensible workspace.
_LIMITS = {"MOST_AREA": 8191, "MOST_CHANNELS": 512, "MOST_WINDOW": 12, "UNITS": 10**6}


class Convolution(NamedTuple):
    """A square one, with the zeros around its input and the ReLU after it."""

    outputs: int
    inputs: int
    window: int
    stride: int
    padding: tuple[int, ...] = (0, 0, 0, 0)  # left, right, top, bottom

    def sides(self, height: int, width: int) -> tuple[int, int]:
        left, right, top, bottom = self.padding
        height, width = height + top + bottom - self.window, width + left + right - self.window
        return height // self.stride + 1, width // self.stride + 1


class Level(NamedTuple):
    height: int
    width: int
    channels: int  # with those of zeros
    kernel: int = 0
    stride: int = 0
    top: int = 0
    left: int = 0
    outputs: int = 0
    inputs: int = 0
    window: int = 0


def _in_whole_tiles(channels: int, lanes: int) -> int:
    unit = lanes * -(-channels // (8 * lanes))
    return unit * -(-channels // unit)


def levels_of(shape: tuple[int, ...], layers: tuple[Convolution, ...], lanes: int) -> list[Level]:
    (stack, *sides), levels = shape, []
    for layer in layers:
        sides = list(layer.sides(*sides))
        reach = layer.window, layer.stride, layer.padding[2], layer.padding[0]
        channels = _in_whole_tiles(layer.outputs, lanes)
        levels.append(Level(sides[0], sides[1], channels, *reach, *layer[:3]))
    block = layers[0].stride
    first = levels[0]._replace(kernel=-(-layers[0].window // block), stride=1, top=0, left=0)
    height, width = first.height + first.kernel - 1, first.width + first.kernel - 1
    return [Level(height, width, _in_whole_tiles(stack * block**2, lanes)), first, *levels[1:]]


def constants(
    shape: tuple[int, ...], first: Convolution, levels: list[Level]
) -> dict[str, int | str] | None:
    """The kernel's macros, or None for a stack that is beyond it."""
    (stack, height, width), (left, _, top, _) = shape, first.padding
    areas = [level.height * level.width for level in levels]
    taps = [level.kernel**2 for level in levels]
    inputs = [0, *(level.channels for level in levels)]
    sizes = {  # of each level, in the arrays of all levels
        "POSITIONS": areas,
        "UNITS": [0, *(areas[i] * level.channels for i, level in enumerate(levels) if i)],
        "WEIGHTS": [taps[i] * inputs[i] * level.channels for i, level in enumerate(levels)],
        "TAPS": taps,
        "ALL_LINKS": [tap * area for tap, area in zip(taps, areas, strict=True)],
    }
    starts = {name: [0, *accumulate(values)] for name, values in sizes.items()}
    starts["UNITS"][0] = starts["UNITS"][-1]  # the blocks of pixels come last
    rows = ((*level, *(at[i] for at in starts.values())) for i, level in enumerate(levels))
    tall = max(levels[0].height * first.stride, height + top)
    wide = max(levels[0].width * first.stride, width + left)
    numbers = {name: at[-1] for name, at in starts.items()} | {
        "STACK": stack,
        "HEIGHT": height,
        "WIDTH": width,
        "TOP": top,
        "LEFT": left,
        "TALL": tall,
        "WIDE": wide,
        "BORDER": int((tall, wide) != (height, width)),
        "BLOCK": first.stride,
        "DEPTH": len(levels) - 1,
        "INPUTS": areas[0] * levels[0].channels,
        "MOST_AREA": max(areas),
        "MOST_CHANNELS": max(level.channels for level in levels),
        "MOST_WINDOW": max(level.window for level in levels),
    }
    too_small = any(min(level.height, level.width) < 1 for level in levels)
    if too_small or any(numbers[name] > most for name, most in _LIMITS.items()):
        return None
    return {**numbers, "LAYOUT": ",".join("{" + ",".join(map(str, row)) + "}" for row in rows)}
