"""The tables and the memory of the convolutions, for one stack of layers and one size of screen."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_pl.kernels.sparse import NARROW, WIDE, Array

GROUP = 4  # samples that go through a layer together, while its weights are in the fastest cache
REFERENCE = 0  # the slot of the reference. Each later one holds a group.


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


class Screen(NamedTuple):
    """How a frame is cut into blocks. Each table has a value for each of its pixels."""

    blocks: Array  # the pixel's block
    places: Array  # block * channels + channel, in the first frame
    follows: Array  # 1 if the pixel on its right is in the same block, and otherwise 0
    block_area: int
    # Room for each slot to work in:
    steps: Array  # [2, pixel]: a frame's steps, and those along the lines of the frame before
    found: Array  # [entry, 2]: the block and the unit of each step that is not zero
    sizes: Array  # [entry]


class Layer(NamedTuple):
    """A map is flat: its unit `position * channels + channel` has the position `y * width + x`."""

    in_area: int
    area: int
    channels: int  # with those of zeros, up to whole vectors
    # For each line of the window and each position: the first input position under that line, the
    # one after the last, and what turns an input unit there into its row of `weights`.
    spans: Array
    rows: Array  # the row of `weights` for each of an output's weights in torch
    additions: Array  # pairs of rows; the second is added to the first (see screens.py)
    weights: Array  # [row, channel]
    weight_gradients: Array  # [2, row, channel]: through the reference, and through the samples
    reference_z: Array  # the reference's map before the ReLU
    reference_a: Array  # and after it
    # The rest have a part for each slot. First, how its inputs differ from the reference's:
    starts: Array  # the first entry of each `sample * in_area + position`
    units: Array
    changes: Array
    change_gradients: Array
    # Then the outputs that those changes reach:
    counts: Array
    reached: Array  # [count, 2]: a sample and a position
    z: Array  # [count, channel]. The backward pass replaces it by its gradient.


def aligned(dtype: torch.dtype, *shape: int) -> Array:
    """Not cleared, so that pages which are never used take no memory."""
    return torch.empty(shape, dtype=dtype, device="cpu").numpy()  # on whole cache lines


def in_blocks(first: Convolution, height: int, width: int) -> tuple[Convolution, int, int]:
    """The first layer as a convolution of stride 1 over blocks, and their rows and columns."""
    window = -(-first.window // first.stride)
    rows, columns = (side + window - 1 for side in first.sides(height, width))
    return Convolution(first.outputs, first.inputs * first.stride**2, window, 1), rows, columns


def lay_out(
    convolutions: tuple[Convolution, ...], height: int, width: int, floats: bool, slots: int
) -> tuple[Screen, tuple[Layer, ...]]:
    first = convolutions[0]
    over_blocks, height, width = in_blocks(first, height, width)
    screen = _screen(first, height, width, torch.float32 if floats else torch.int16, slots)
    layers, channels = [], over_blocks.inputs
    for convolution in over_blocks, *convolutions[1:]:
        layers.append(_layer(convolution, height, width, channels, slots))
        (height, width), channels = convolution.sides(height, width), layers[-1].channels
    layers[0] = layers[0]._replace(**_rows_of_blocks(first, over_blocks.window))
    return screen, tuple(layers)


def _screen(first: Convolution, rows: int, columns: int, dtype: torch.dtype, slots: int) -> Screen:
    side = first.stride
    y, x = np.indices((rows * side, columns * side)).reshape(2, -1)
    blocks = y // side * columns + x // side
    places = blocks * first.inputs * side**2 + y % side * side + x % side
    steps = aligned(dtype, slots, 2, -(-len(blocks) // WIDE) * WIDE)
    steps.fill(0)  # the last vector reads past the last pixel
    return Screen(
        blocks.astype(np.uint32),
        places.astype(np.uint32),
        follows=torch.tensor(x % side < side - 1, dtype=dtype).numpy(),
        block_area=side**2,
        steps=steps,
        found=aligned(torch.uint32, slots, first.inputs * len(blocks), 2),
        sizes=aligned(torch.float32, slots, first.inputs * len(blocks)),
    )


def _layer(convolution: Convolution, height: int, width: int, inputs: int, slots: int) -> Layer:
    window, sides = convolution.window, convolution.sides(height, width)
    in_area, area = height * width, sides[0] * sides[1]
    channels = -(-convolution.outputs // NARROW) * NARROW

    line, y, x = np.indices((window, *sides)).reshape(3, window, area)
    top = y * convolution.stride + line - convolution.padding[2]
    left = x * convolution.stride - convolution.padding[0]
    ends = [top * width + edge.clip(0, width) for edge in (left, left + window)]
    inside = (top >= 0) & (top < height)
    spans = np.stack([*(ends * inside), (line * window - top * width - left) * inputs], -1)

    channel, y, x = np.indices((convolution.inputs, window, window)).reshape(3, -1)
    weights, most = window * window * inputs, GROUP * in_area * inputs
    return Layer(
        in_area,
        area,
        channels,
        spans.astype(np.int32),
        rows=(y * window + x) * inputs + channel,
        additions=np.zeros((0, 2), np.int64),
        weights=aligned(torch.float32, weights * channels),
        weight_gradients=aligned(torch.float32, 2, weights * channels),
        reference_z=aligned(torch.float32, area * channels),
        reference_a=aligned(torch.float32, area * channels),
        starts=aligned(torch.uint32, slots, GROUP * in_area + 1),
        units=aligned(torch.uint32, slots, most),
        changes=aligned(torch.float32, slots, most),
        change_gradients=aligned(torch.float32, slots, most),
        counts=np.zeros(slots, np.int64),
        reached=aligned(torch.uint32, slots, GROUP * area + 1, 2),
        z=aligned(torch.float32, slots, GROUP * area * channels),
    )


def _rows_of_blocks(first: Convolution, window: int) -> dict[str, Any]:
    """The first layer's `rows` and `additions`. `window` counts blocks."""
    side, frames = first.stride, first.inputs
    rows = np.arange(window**2 * frames * side**2).reshape(window, window, frames, side, side)
    frame, y, x = np.indices((frames, first.window, first.window)).reshape(3, -1)
    pairs = [(rows[..., i + 1], rows[..., i]) for i in range(side - 1)]
    if side > 1:
        pairs += [(rows[:, :, f], rows[:, :, f + 1]) for f in reversed(range(frames - 1))]
    additions = itertools.chain(*(zip(a.flat, b.flat, strict=True) for a, b in pairs))
    return {
        "rows": rows[y // side, x // side, frame, y % side, x % side],
        "additions": np.array(list(additions), np.int64).reshape(-1, 2),
    }
