"""Replay's frames, unpacked straight into a batch. replay/frames.py describes the log.

The lz4 package writes them. Calling it to read each of a batch's frames would take longer than the
reading itself, so this file reads LZ4's block format.
"""

import numpy as np

from dqn_pl.kernels.jit import inlined, kernel, routine
from dqn_pl.kernels.sparse import Array, signed
from dqn_pl.kernels.threads import claimed
from dqn_pl.kernels.vectors import array_at, load, store

STACKS_IN_A_TASK = 16
_STRIDE = 32  # bytes that are copied at once


@inlined
def _copy(into: Array, to: int, source: Array, at: int, count: int) -> None:
    """It may spoil what comes after the copy, which is written later."""
    if to + count + _STRIDE <= len(into) and at + count + _STRIDE <= len(source):
        store(into, to, load(source, at, _STRIDE))
        for i in range(_STRIDE, count, _STRIDE):
            store(into, to + i, load(source, at + i, _STRIDE))
    else:
        for i in range(count):
            into[np.uintp(to + i)] = source[np.uintp(at + i)]


@inlined
def _length(packed: Array, read: int, length: int) -> tuple[int, int]:
    """A length of 15 goes on in the next bytes, for as long as they are 255."""
    goes_on = length == 15
    while goes_on and read < len(packed):
        length, goes_on, read = length + packed[read], packed[read] == 255, read + 1
    return length, read


@routine
def _decompress(frame: Array, packed: Array) -> bool:
    """Says whether `packed` was whole. It holds new bytes and repeats of earlier ones in turn."""
    read = written = signed(0)
    while read < len(packed):
        token = signed(packed[np.uintp(read)])
        literals, read = _length(packed, read + 1, token >> 4)
        if read + literals > len(packed) or written + literals > len(frame):
            return False
        _copy(frame, written, packed, read, literals)
        read, written = read + literals, written + literals
        if read + 2 > len(packed):
            break
        start = written - signed(packed[np.uintp(read)]) - 256 * packed[np.uintp(read + 1)]
        repeated, read = _length(packed, read + 2, token & 15)
        end = written + repeated + 4
        if not 0 <= start < written or end > len(frame):
            return False
        while written < end:  # a repeat may run into itself, and then doubles with each copy
            count = min(written - start, end - written)
            _copy(frame, written, frame, start, count)
            written += count
    return bool(written == len(frame))


@kernel
def unpack_stacks(
    counter: Array,
    thread: int,
    chunks: Array,
    chunk_frames: int,
    held: tuple[int, int],
    order: Array,
    numbers: Array,
    stacks: Array,
) -> None:
    """Fills `stacks`, [N, depth, bytes], and `numbers`, whose last column names the newest frames.

    `chunks` has the addresses of each chunk's data and index, and `held` the range of its frames.
    A frame that is missing or damaged gets the number -1. In `order` a state is next to its
    successor, so the frames that they share are unpacked once.
    """
    depth = numbers.shape[1]
    for first in claimed(counter, thread, len(order), STACKS_IN_A_TASK):
        for place in range(first, min(first + STACKS_IN_A_TASK, len(order))):
            own, before = order[place], order[max(first, place - 1)]
            number = numbers[own, depth - 1]
            for layer in range(depth - 1, -1, -1):
                numbers[own, layer] = -1
                if not held[0] <= number < held[1]:
                    break
                chunk, at = divmod(number - held[0], chunk_frames)
                index = array_at(chunks[chunk, 1], 2 * chunk_frames, np.int64)
                ends, links = index[:chunk_frames], index[chunk_frames:]
                start = ends[at - 1] if at else 0
                packed = array_at(chunks[chunk, 0] + start, ends[at] - start, np.uint8)
                frame, twin = stacks[own, layer], 0
                while twin < depth and (own == before or numbers[before, twin] != number):
                    twin += 1
                if twin < depth:
                    _copy(frame, 0, stacks[before, twin], 0, len(frame))
                elif not _decompress(frame, packed):
                    break
                numbers[own, layer], number = number, links[at]
