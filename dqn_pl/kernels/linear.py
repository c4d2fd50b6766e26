"""A large fully connected layer, computed only where samples differ.

Most features are zero, or equal to what the background gives. So each feature has a usual value,
which is multiplied once, and a sample adds only its changes:

    y = b + W x_usual + W (x - x_usual)

The weights are worked on in tiles that fit in the fastest cache.
"""

from typing import NamedTuple

import numpy as np

from dqn_pl.kernels.jit import inlined, kernel, routine
from dqn_pl.kernels.sparse import (
    WIDE,
    Array,
    add_product,
    clear,
    median,
    signed,
    transpose,
)
from dqn_pl.kernels.threads import claimed
from dqn_pl.kernels.vectors import (
    load,
    lowest_bit,
    nonzero_bits,
    prefetch,
    store,
    sum_of,
    zeros_like,
)

BLOCK = 128  # a tile's rows. It has WIDE columns.
CACHE_LINE = 16  # floats


class Changes(NamedTuple):
    """A sparse matrix with a row for each sample's changes, and a last row for the usual values."""

    width: int
    starts: Array  # [block, row]: its first entry within that block of columns
    indices: Array  # from the block's first column
    values: Array


@kernel
def find_changes(x: Array, changes: Changes, room: Array) -> None:
    """The usual value is the median of the first three samples."""
    (samples, width), (_, starts, indices, values) = x.shape, changes
    usual, change, count = room[:BLOCK], room[BLOCK:], 0
    for block in range(len(starts)):
        first, size = block * BLOCK, min(BLOCK, width - block * BLOCK)
        clear(usual, 0, BLOCK)
        clear(change, 0, BLOCK)
        if samples >= 3:
            a, b, c = x[0][first:], x[1][first:], x[2][first:]
            for i in range(size):
                usual[i] = median(a[i], b[i], c[i])
        for row in range(samples + 1):
            starts[block, row] = count
            if row < samples:
                own = x[row][first:]
                for i in range(size):
                    change[i] = own[i] - usual[i]
            entries = change if row < samples else usual
            for part in range(0, size, WIDE):
                bits = nonzero_bits(load(entries, part, WIDE))
                while bits:
                    index = np.uintp(part + lowest_bit(bits))
                    bits &= bits - 1
                    indices[np.uintp(count)], values[np.uintp(count)] = index, entries[index]
                    count += 1
        starts[block, samples + 1] = count


@inlined
def _fetch_ahead(
    w: Array, at: int, stride: int, rows: int, width: int, part: int, parts: int
) -> None:
    """One part of a tile. A CPU does not foresee reads that hop from row to row."""
    for row in range(part, rows, parts):
        for i in range(0, width, CACHE_LINE):
            prefetch(w, at + row * stride + i)


@inlined
def _read_row(into: Array, to: int, source: Array, at: int, size: int) -> None:
    """Up to WIDE values, and zeros after them."""
    if size == WIDE:
        store(into, to, load(source, at, WIDE))
    else:
        for i in range(WIDE):
            into[to + i] = source[at + i] if i < size else 0


@routine
def _multiply(x: Changes, w: Array, transposed: bool, y: Array, column: int, room: Array) -> None:
    """WIDE columns of y = x W, or of y = x Wᵀ."""
    (samples, outputs), starts, indices, values = y.shape, x.starts, x.indices, x.values
    size = min(WIDE, outputs - column)
    tile, sums = room[: BLOCK * WIDE], room[BLOCK * WIDE :]
    clear(sums, 0, (samples + 1) * WIDE)
    clear(tile, 0, BLOCK * WIDE)
    for block in range(len(starts)):
        first, rows = block * BLOCK, min(BLOCK, x.width - block * BLOCK)
        if transposed:
            at = column * x.width + first
            transpose(tile, 0, WIDE, w, at, x.width, size, rows)
            ahead = at + BLOCK, x.width, WIDE, BLOCK
        else:
            at = first * outputs + column
            for row in range(rows):
                _read_row(tile, row * WIDE, w, at + row * outputs, size)
            following = at + BLOCK * outputs if block + 1 < len(starts) else column + WIDE
            ahead = following, outputs, BLOCK, WIDE
        for row in range(samples + 1):
            _fetch_ahead(w, *ahead, row, samples + 1)
            entries = indices, values, starts[block, row], starts[block, row + 1]
            add_product(sums, row * WIDE, WIDE, entries, (tile, 0, WIDE))
    usual = sums[samples * WIDE :]
    for row in range(samples):
        own, into = sums[row * WIDE :], y[row][column:]
        for i in range(size):
            into[i] = own[i] + usual[i]


@kernel
def multiply(
    counter: Array, thread: int, x: Changes, w: Array, transposed: bool, y: Array, rooms: Array
) -> None:
    """y = x W, or y = x Wᵀ, where W is flat. A task is WIDE columns of y."""
    for column in claimed(counter, thread, y.shape[1], WIDE):
        _multiply(x, w, transposed, y, column, rooms[thread])


@routine
def _by_column(x: Changes, block: int, ends: Array, rows: Array, values: Array) -> None:
    """A counting sort of one block's entries. Column i's then go from `ends[i]` to the next."""
    starts = x.starts[block]
    clear(ends, 0, len(ends))
    for entry in range(starts[0], starts[-1]):
        ends[x.indices[np.uintp(entry)] + 2] += 1
    for i in range(1, len(ends)):
        ends[i] += ends[i - 1]
    for row in range(len(starts) - 1):
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            place = ends[x.indices[entry] + 1]
            rows[place], values[place] = row, x.values[entry]
            ends[x.indices[entry] + 1] = place + 1


@kernel
def weight_gradient(
    counter: Array, thread: int, x: Changes, dy: Array, dw: Array, rooms: Array, sorting: Array
) -> None:
    """dW = dyᵀ x. A task is a block of inputs.

    dy is [tile, row, WIDE], and has a last row with its sum, which the usual values multiply.
    """
    outputs = len(dw) // x.width
    tile, values = rooms[thread][: BLOCK * WIDE], rooms[thread][BLOCK * WIDE :]
    ends, rows = sorting[thread][: BLOCK + 2], sorting[thread][BLOCK + 2 :]
    for block in claimed(counter, thread, len(x.starts), 1):
        first, inputs = block * BLOCK, min(BLOCK, x.width - block * BLOCK)
        _by_column(x, block, ends, rows, values)
        for column in range(0, outputs, WIDE):
            at, size = column * x.width + first, min(WIDE, outputs - column)
            gradient = dy[column // WIDE], 0, WIDE
            for i in range(inputs):
                _fetch_ahead(dw, at, x.width, size, inputs, i, inputs)
                store(tile, i * WIDE, zeros_like(load(tile, 0, WIDE)))
                entries = rows, values, signed(ends[i]), signed(ends[i + 1])
                add_product(tile, i * WIDE, WIDE, entries, gradient)
            transpose(dw, at, x.width, tile, 0, WIDE, inputs, size)


@kernel
def multiply_one(counter: Array, thread: int, x: Array, w: Array, y: Array, rooms: Array) -> None:
    """y += W x for one sample, as when acting, which would not repay transposing the weights.

    Reading them is all the cost, so it reads only the cache lines where x is not all zeros.
    """
    lines, count = rooms[thread], 0
    for line in range(0, len(x), CACHE_LINE):
        lines[count] = line
        count += nonzero_bits(load(x, line, CACHE_LINE)) != 0
    for first in claimed(counter, thread, len(y), CACHE_LINE):
        for output in range(first, min(first + CACHE_LINE, len(y))):
            total = other = zeros_like(load(x, 0, CACHE_LINE))
            for line in lines[:count]:
                total += load(x, line, CACHE_LINE) * load(w, output * len(x) + line, CACHE_LINE)
                total, other = other, total
            y[output] += sum_of(total + other)
