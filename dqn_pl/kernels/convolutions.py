"""A stack of convolutions with ReLUs, computed only where screens differ.

Atari screens differ from each other in few pixels, and a convolution is linear. So one reference
observation goes through the layers in full, and each sample adds only the effect of its changes:

    z = z_ref + W * (x - x_ref)        a = relu(z)        the next layer's change = a - a_ref

The reference is itself a change from a blank input, so the same code serves both. The backward pass
is the chain rule on these lines. workspace.py describes the arrays.
"""

import numpy as np

from dqn_pl.kernels.jit import inlined, kernel, routine
from dqn_pl.kernels.screens import find_reference, find_steps
from dqn_pl.kernels.sparse import (
    NARROW,
    WIDE,
    Array,
    Entries,
    Rows,
    add_input_gradient,
    add_product,
    add_weight_gradient,
    clear,
    signed,
    transpose,
)
from dqn_pl.kernels.threads import claimed
from dqn_pl.kernels.vectors import SQUARE, load, lowest_bit, nonzero_bits, relu, store
from dqn_pl.kernels.workspace import GROUP, REFERENCE, Layer, Screen

Layers = tuple[Layer, ...]
Arrays = tuple[Array, ...]
_OUTPUTS, _INPUT_GRADIENTS, _WEIGHT_GRADIENTS = range(3)


@routine
def _follow_line(layer: Layer, slot: int, line: int, wanted: int) -> None:
    """Takes one line of the window over every output that is reached."""
    spans, reached, starts = layer.spans[line], layer.reached[slot], layer.starts[slot]
    units, z, channels = layer.units[slot], layer.z[slot], layer.channels
    values = layer.change_gradients[slot] if wanted == _INPUT_GRADIENTS else layer.changes[slot]
    w = layer.weight_gradients[min(slot, 1)] if wanted == _WEIGHT_GRADIENTS else layer.weights
    for column in range(0, channels, WIDE):
        for row in range(layer.counts[slot]):
            sample, position = reached[row, 0], reached[row, 1]
            first = signed(starts[np.uintp(sample * layer.in_area + spans[position, 0])])
            last = signed(starts[np.uintp(sample * layer.in_area + spans[position, 1])])
            at, origin = row * channels + column, spans[position, 2] * channels + column
            x, rows = (units, values, first, last), (w, origin, channels)
            if column + WIDE <= channels:
                _follow_span(wanted, z, at, WIDE, x, rows)
            else:
                _follow_span(wanted, z, at, NARROW, x, rows)


@inlined
def _follow_span(wanted: int, z: Array, at: int, width: int, x: Entries, rows: Rows) -> None:
    if wanted == _OUTPUTS:
        add_product(z, at, width, x, rows)
    elif wanted == _INPUT_GRADIENTS:
        add_input_gradient(z, at, width, x, rows)
    else:
        add_weight_gradient(z, at, width, x, rows)


@inlined
def _add_row(rows: Array, to: int, other: int, channels: int) -> None:
    for c in range(0, channels, NARROW):
        total = load(rows, to * channels + c, NARROW) + load(rows, other * channels + c, NARROW)
        store(rows, to * channels + c, total)


@inlined
def _copy_row(into: Array, to: int, source: Array, row: int, channels: int) -> None:
    for c in range(0, channels, NARROW):
        store(into, to * channels + c, load(source, row * channels + c, NARROW))


# Forward


@routine
def _convolve(layer: Layer, slot: int, samples: int) -> None:
    """z = z_ref + W * change, at the outputs that a change reaches. The reference has them all."""
    spans, reached, starts = layer.spans, layer.reached[slot], layer.starts[slot]
    count = 0
    for sample in range(samples):
        own = starts[sample * layer.in_area :]
        for position in range(layer.area):
            entries = signed(slot == REFERENCE)
            for line in range(len(spans)):
                first, last = np.uintp(spans[line, position, 0]), np.uintp(spans[line, position, 1])
                entries += signed(own[last]) - signed(own[first])
            reached[np.uintp(count), 0], reached[np.uintp(count), 1] = sample, position
            count += signed(entries > 0)
    layer.counts[slot] = count
    z = layer.z[slot]
    for row in range(count):
        _copy_row(z, row, layer.reference_z, reached[row, 1], layer.channels)
    for line in range(len(spans)):
        _follow_line(layer, slot, line, _OUTPUTS)


@routine
def _activate(layer: Layer, slot: int, samples: int, following: Layer) -> None:
    """Gives the following layer a - a_ref, at the units where either is above zero."""
    reached, z, channels = layer.reached[slot], layer.z[slot], layer.channels
    starts, units, changes = following.starts[slot], following.units[slot], following.changes[slot]
    reference = layer.reference_a
    clear(starts, 0, samples * layer.area + 1)
    count = 0
    for row in range(layer.counts[slot]):
        sample, position = reached[row, 0], reached[row, 1]
        for column in range(0, channels, WIDE):
            bits = 0
            for c in range(column, min(column + WIDE, channels), NARROW):
                a = relu(load(z, row * channels + c, NARROW))
                a_ref = load(reference, position * channels + c, NARROW)
                bits |= nonzero_bits(a + a_ref) << (c - column)
            while bits:
                c = column + lowest_bit(bits)
                bits &= bits - 1
                units[np.uintp(count)] = position * channels + c
                a_own = z[np.uintp(row * channels + c)]
                a_own = np.float32(0) if a_own < 0 else a_own
                changes[np.uintp(count)] = a_own - reference[np.uintp(position * channels + c)]
                count += 1
        starts[np.uintp(sample * layer.area + position + 1)] = count
    end = starts[0]
    for at in range(samples * layer.area + 1):  # a position that was not reached has no entries
        starts[at] = end = max(end, starts[at])


@routine
def _pass_through(layers: Layers, slot: int, samples: int) -> None:
    for level in range(len(layers)):
        _convolve(layers[level], slot, samples)
        if level + 1 < len(layers):
            _activate(layers[level], slot, samples, layers[level + 1])


@routine
def _take_weights(layer: Layer, weight: Array, bias: Array) -> None:
    """Also makes the reference a blank input, whose z is the bias and which activates nothing."""
    channels, inputs, weights = layer.channels, len(layer.rows), layer.weights
    strip = layer.weight_gradients[0][: SQUARE * channels]  # free until the backward pass
    if len(weight) < len(weights):
        clear(strip, 0, len(strip))
        clear(weights, 0, len(weights))
    for first in range(0, inputs, SQUARE):
        count = min(SQUARE, inputs - first)
        transpose(strip, 0, channels, weight, first, inputs, len(bias), count)
        for i in range(count):
            _copy_row(weights, layer.rows[first + i], strip, i, channels)
    for pair in range(len(layer.additions)):
        _add_row(weights, layer.additions[pair, 0], layer.additions[pair, 1], channels)
    for c in range(channels):
        layer.reference_z[c] = bias[c] if c < len(bias) else 0
    for position in range(layer.area):
        _copy_row(layer.reference_z, position, layer.reference_z, 0, channels)
    clear(layer.reference_a, 0, len(layer.reference_a))


@kernel
def forward_reference(
    screen: Screen,
    layers: Layers,
    parameters: Arrays,
    pixels: Array,
    background: Array,
    scale: float,
    reference: Array,
) -> None:
    """Chooses the reference, and computes its maps from `(reference - background) * scale`."""
    slot = REFERENCE
    for level in range(len(layers)):
        _take_weights(layers[level], parameters[2 * level], parameters[2 * level + 1])
    find_reference(reference[0], pixels)
    find_steps(screen, reference, background, scale, layers[0], slot)
    _pass_through(layers, slot, len(reference))
    for layer in layers:
        for unit in range(0, len(layer.reference_z), NARROW):
            z = load(layer.z, unit, NARROW)
            store(layer.reference_z, unit, z)
            store(layer.reference_a, unit, relu(z))


@kernel
def forward_samples(
    counter: Array,
    thread: int,
    screen: Screen,
    layers: Layers,
    pixels: Array,
    reference: Array,
    scale: float,
    maps: Array,
) -> None:
    """Writes the last layer's a into `maps`. A task is a group."""
    last = layers[-1]
    has_room = (len(last.counts) - 1) * GROUP >= len(pixels)
    for first in claimed(counter, thread, len(pixels), GROUP):
        # Only a backward pass needs a slot for each group. Otherwise a thread keeps to one.
        slot = 1 + (first // GROUP if has_room else thread)
        group = pixels[first : first + GROUP]
        find_steps(screen, group, reference, scale, layers[0], slot)
        _pass_through(layers, slot, len(group))
        for sample in range(first, first + len(group)):
            _copy_row(maps, sample, last.reference_a, 0, len(last.reference_a))
        reached, z = last.reached[slot], last.z[slot]
        for row in range(last.counts[slot]):
            at = ((first + reached[row, 0]) * last.area + reached[row, 1]) * last.channels
            for c in range(0, last.channels, NARROW):
                store(maps, at + c, relu(load(z, row * last.channels + c, NARROW)))


# Backward


@inlined
def _add_through_relu(dz: Array, a: Array, da: Array) -> None:
    for i in range(len(a)):
        dz[i] += da[i] if a[i] > 0 else np.float32(0)


@routine
def _propagate(layer: Layer, slot: int, before: Layer) -> None:
    """From the gradient of a layer's z to that of the layer before."""
    starts, units, changes = layer.starts[slot], layer.units[slot], layer.changes[slot]
    reached, dz, gradients = before.reached[slot], before.z[slot], layer.change_gradients[slot]
    clear(gradients, 0, _entries(layer, slot, before))
    for line in range(len(layer.spans)):
        _follow_line(layer, slot, line, _INPUT_GRADIENTS)
    clear(dz, 0, before.counts[slot] * before.channels)
    for row in range(before.counts[slot]):
        at = np.uintp(reached[row, 0] * before.area + reached[row, 1])
        shift = (row - reached[row, 1]) * before.channels
        for entry in range(starts[at], starts[at + np.uintp(1)]):
            fires = before.reference_a[units[entry]] + changes[entry] > 0
            dz[np.uintp(shift + units[entry])] = gradients[entry] * np.float32(fires)


@inlined
def _entries(layer: Layer, slot: int, before: Layer) -> int:
    """How many changes a slot has: they end with the last output that was reached before."""
    if not before.counts[slot]:
        return 0
    last = before.reached[slot, before.counts[slot] - 1]
    end: int = signed(layer.starts[slot, last[0] * before.area + last[1] + 1])
    return end


@routine
def _add_to_reference(layer: Layer, slot: int, before: Layer) -> None:
    """z_ref is a term of both a and a_ref, so its gradient cancels unless only one fires."""
    units, changes = layer.units[slot], layer.changes[slot]
    dz, gradients = before.z[REFERENCE], layer.change_gradients[slot]
    for entry in range(_entries(layer, slot, before)):
        a_ref = before.reference_a[units[entry]]
        flip = np.float32(a_ref + changes[entry] > 0) - np.float32(a_ref > 0)
        dz[units[entry]] += flip * gradients[entry]


@kernel
def backward_samples(
    counter: Array, thread: int, layers: Layers, maps: Array, gradient: Array
) -> None:
    """Replaces each group's z by its gradient. A task is a group."""
    last = layers[-1]
    for first in claimed(counter, thread, len(maps), GROUP):
        slot, channels = first // GROUP + 1, last.channels
        reached, dz = last.reached[slot], last.z[slot]
        clear(dz, 0, last.counts[slot] * channels)
        for row in range(last.counts[slot]):
            sample, at = first + reached[row, 0], reached[row, 1] * channels
            a, da = maps[sample][at : at + channels], gradient[sample][at:]
            _add_through_relu(dz[row * channels :], a, da)
        for level in range(len(layers) - 1, 0, -1):
            _propagate(layers[level], slot, layers[level - 1])


@routine
def _backward_reference(layers: Layers, maps: Array, gradient: Array) -> None:
    slot, last = REFERENCE, layers[-1]
    clear(last.z[slot], 0, len(last.reference_z))
    for sample in range(len(maps)):
        _add_through_relu(last.z[slot], maps[sample], gradient[sample])
    for level in range(len(layers) - 1, 0, -1):
        _propagate(layers[level], slot, layers[level - 1])
        for first in range(0, len(maps), GROUP):
            _add_to_reference(layers[level], first // GROUP + 1, layers[level - 1])
    for layer in layers:
        clear(layer.weight_gradients[slot], 0, len(layer.weights))
        for line in range(len(layer.spans)):
            _follow_line(layer, slot, line, _WEIGHT_GRADIENTS)


@kernel
def backward_weights(
    counter: Array, thread: int, layers: Layers, maps: Array, gradient: Array
) -> None:
    """The first task is all that concerns the reference. Each other is one line of a window."""
    lines = 0
    for layer in layers:
        lines += len(layer.spans)
    for task in claimed(counter, thread, 1 + lines, 1):
        if task == 0:
            _backward_reference(layers, maps, gradient)
            continue
        level, line = 0, task - 1
        while line >= len(layers[level].spans):
            level, line = level + 1, line - len(layers[level].spans)
        layer = layers[level]
        size = len(layer.weights) // len(layer.spans)
        clear(layer.weight_gradients[1], line * size, (line + 1) * size)
        for first in range(0, len(maps), GROUP):
            _follow_line(layer, first // GROUP + 1, line, _WEIGHT_GRADIENTS)


@kernel
def give_gradients(layers: Layers, gradients: Arrays) -> None:
    """Undoes `_take_weights`, to put each layer's gradients in torch's order."""
    for level in range(len(layers)):
        layer, d_weight, d_bias = layers[level], gradients[2 * level], gradients[2 * level + 1]
        channels, inputs, outputs = layer.channels, len(layer.rows), len(d_bias)
        total, ordered = layer.weight_gradients[0], layer.weight_gradients[1]
        for i in range(len(total)):
            total[i] += ordered[i]
        for pair in range(len(layer.additions) - 1, -1, -1):
            _add_row(total, layer.additions[pair, 1], layer.additions[pair, 0], channels)
        for i in range(inputs):
            _copy_row(ordered, i, total, layer.rows[i], channels)
        transpose(d_weight, 0, inputs, ordered, 0, channels, inputs, outputs)
        dz = layer.z[REFERENCE]
        for position in range(1, layer.area):
            _add_row(dz, 0, position, channels)
        for c in range(outputs):
            d_bias[c] = dz[c]
