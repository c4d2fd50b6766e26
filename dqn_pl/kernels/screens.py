"""From pixels to the sparse input of the first convolution.

A screen is cut into square blocks as wide as the first stride, which turns a convolution of 8x8
with stride 4 into one of 2x2 with stride 1. A block's channels are not its pixels but the steps
between them, from right to left and from frame to frame. These are zero in an area of one colour,
and in one that stands still. A step lasts to the end of its line and of the stack, so its weight is
the sum of the weights from there on.
"""

import numpy as np

from dqn_pl.kernels.jit import routine
from dqn_pl.kernels.sparse import WIDE, Array, clear, median
from dqn_pl.kernels.vectors import load, lowest_bit, nonzero_bits
from dqn_pl.kernels.workspace import Layer, Screen


@routine
def find_reference(reference: Array, pixels: Array) -> None:
    """The median of three medians of three samples, which is nearly always the background."""
    count = len(pixels)
    a, b, c = pixels[0], pixels[1 % count], pixels[2 % count]
    d, e, f = pixels[3 % count], pixels[4 % count], pixels[5 % count]
    g, h, k = pixels[6 % count], pixels[7 % count], pixels[8 % count]
    for i in range(len(reference)):
        reference[i] = median(
            median(a[i], b[i], c[i]), median(d[i], e[i], f[i]), median(g[i], h[i], k[i])
        )


@routine
def find_steps(
    screen: Screen, pixels: Array, base: Array, scale: float, first: Layer, slot: int
) -> None:
    """Gives the first layer the steps of `pixels - base`, for each sample in `pixels`."""
    area, follows = len(screen.blocks), screen.follows
    starts, units, changes = first.starts[slot], first.units[slot], first.changes[slot]
    steps, before = screen.steps[slot, 0], screen.steps[slot, 1]
    found, sizes = screen.found[slot], screen.sizes[slot]
    total = 0
    for sample in range(len(pixels)):
        # Each block's entries are counted in the place after it, where its end will be.
        ends = starts[sample * first.in_area + 1 : (sample + 1) * first.in_area + 1]
        clear(ends, 0, len(ends))
        count = 0
        for frame in range(len(base) // area):
            if frame == 0 or screen.block_area == 1:  # a grid's channels have nothing in common
                clear(before, 0, area)
            at = frame * area
            _steps_in_frame(steps, before, pixels[sample][at:], base[at:], follows)
            for part in range(0, area, WIDE):
                bits = nonzero_bits(load(steps, part, WIDE))
                while bits:
                    i = np.uintp(part + lowest_bit(bits))
                    bits &= bits - 1
                    block, new = screen.blocks[i], np.uintp(count)
                    found[new, 0] = block
                    found[new, 1] = screen.places[i] + frame * screen.block_area
                    sizes[new] = steps[i]
                    ends[block] += 1
                    count += 1
        # A counting sort puts them in the order of their blocks.
        for block in range(len(ends)):
            ends[block], total = total, total + ends[block]
        for entry in range(count):
            block = found[entry, 0]
            place = ends[block]
            units[place], changes[place] = found[entry, 1], np.float32(scale) * sizes[entry]
            ends[block] = place + 1
    starts[0] = 0


@routine
def _steps_in_frame(steps: Array, before: Array, own: Array, base: Array, follows: Array) -> None:
    """`before` has the last frame's steps along its lines, and is given this frame's."""
    kind = steps.dtype.type
    last = len(follows) - 1
    for i in range(last):
        here, right = kind(own[i]) - kind(base[i]), kind(own[i + 1]) - kind(base[i + 1])
        across = here - follows[i] * right
        steps[i], before[i] = across - before[i], across
    across = kind(own[last]) - kind(base[last])
    steps[last], before[last] = across - before[last], across
