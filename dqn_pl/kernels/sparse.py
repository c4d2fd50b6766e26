"""The inner loops of every layer: a sparse vector x times a dense matrix W, and its gradients.

A loop covers `width` columns of W, and the same columns of y, which begin at `y[at]`.
"""

from typing import Any

import numpy as np

from dqn_pl.kernels.jit import inlined, routine
from dqn_pl.kernels.vectors import (
    SQUARE,
    load,
    load_two,
    store,
    sum_of,
    sums_of,
    transpose_square,
    zeros_like,
)

Array = np.ndarray
Entries = tuple[Array, Array, int, int]  # indices, values, the first entry, the one after the last
Rows = tuple[Array, int, int]  # a flat array, the origin, the stride: row i is at origin + i stride
WIDE, NARROW = 64, 32  # the widths of the vectors
# Numba checks a signed index for being negative, so the inner loops index with np.uintp.
signed: Any = np.int64


@inlined
def add_product(y: Array, at: int, width: int, x: Entries, rows: Rows) -> None:
    """y += Σ x[i] W[i]."""
    (indices, values, entry, last), (w, origin, stride) = x, rows
    total = load(y, at, width)
    other = zeros_like(total)  # with two sums, one addition need not wait for the last
    while entry + 1 < last:
        (i, j), (x_i, x_j) = load_two(indices, entry), load_two(values, entry)
        total += x_i * load(w, origin + i * stride, width)
        other += x_j * load(w, origin + j * stride, width)
        entry += 2
    if entry < last:
        total += values[entry] * load(w, origin + indices[entry] * stride, width)
    store(y, at, total + other)


@inlined
def add_input_gradient(dy: Array, at: int, width: int, x: Entries, rows: Rows) -> None:
    """dx[i] += W[i] · dy, where dx stands in the place of x's values."""
    (indices, dx, entry, last), (w, origin, stride) = x, rows
    gradient = load(dy, at, width)
    while entry + 4 <= last:
        (i, j), (k, m) = load_two(indices, entry), load_two(indices, entry + 2)
        sums = sums_of(
            load(w, origin + i * stride, width) * gradient,
            load(w, origin + j * stride, width) * gradient,
            load(w, origin + k * stride, width) * gradient,
            load(w, origin + m * stride, width) * gradient,
        )
        store(dx, entry, load(dx, entry, 4) + sums)
        entry += 4
    for rest in range(entry, last):
        dx[rest] += sum_of(load(w, origin + indices[rest] * stride, width) * gradient)


@inlined
def add_weight_gradient(dy: Array, at: int, width: int, x: Entries, rows: Rows) -> None:
    """dW[i] += x[i] dy."""
    (indices, values, first, last), (dw, origin, stride) = x, rows
    gradient = load(dy, at, width)
    for entry in range(first, last):
        row = origin + indices[entry] * stride
        store(dw, row, load(dw, row, width) + values[entry] * gradient)


@routine
def transpose(
    into: Array, to: int, to_stride: int, source: Array, at: int, stride: int, rows: int, width: int
) -> None:
    """Copies `rows` rows of one flat array into columns of another.

    Weights stay in torch's order, [output, input], and the loops above want the other.
    """
    whole_rows, whole_width = rows - rows % SQUARE, width - width % SQUARE
    for row in range(0, whole_rows, SQUARE):
        for i in range(0, whole_width, SQUARE):
            corner = to + i * to_stride + row
            transpose_square(into, corner, to_stride, source, at + row * stride + i, stride)
    for row in range(rows):
        for i in range(whole_width if row < whole_rows else 0, width):
            into[to + i * to_stride + row] = source[at + row * stride + i]


@inlined
def clear(array: Array, first: int, last: int) -> None:
    for at in range(first, last):
        array[np.uintp(at)] = 0


@inlined
def median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))
