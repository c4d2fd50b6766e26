"""Each frame once, compressed."""

import math
from collections.abc import Sequence
from typing import Any

import lz4.block
import numpy as np

from dqn_pl.envs.spec import Spec
from dqn_pl.kernels.threads import share
from dqn_pl.kernels.unpacking import unpack_stacks

CHUNK_FRAMES = 4096
_BYTES_FOR_A_THREAD = 2**18  # fewer would not repay waking one


def compress(frame: np.ndarray) -> bytes:
    packed: bytes = lz4.block.compress(frame.tobytes(), store_size=False)
    return packed


class _Chunk:
    """Consecutive frames. A full chunk never changes, so a save writes it only once."""

    def __init__(self) -> None:
        self.data = np.empty(0, np.uint8)
        self.index = np.zeros((2, CHUNK_FRAMES), np.int64)  # each frame's end in `data`, and link
        self.count = self.size = 0  # of frames, and of bytes

    def append(self, packed: bytes, previous: int) -> bool:
        """Says whether `data` has moved."""
        data, end = self.data, self.size + len(packed)
        if self.count + 1 == CHUNK_FRAMES or end > len(data):
            self.data = np.empty(end if self.count + 1 == CHUNK_FRAMES else 2 * end, np.uint8)
            self.data[: self.size] = data[: self.size]
        self.data.data[self.size : end] = packed
        self.index[0, self.count], self.index[1, self.count] = end, previous
        self.count, self.size = self.count + 1, end
        return self.data is not data

    def state_dict(self) -> dict[str, np.ndarray]:
        index = np.ascontiguousarray(self.index[:, : self.count])
        return {"data": self.data[: self.size], "index": index}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self.data = np.ascontiguousarray(state["data"], np.uint8)
        self.count, self.size = state["index"].shape[1], len(self.data)
        self.index[:, : self.count] = state["index"]
        # The kernel that reads them trusts the index.
        if (np.diff(state["index"][0], prepend=0, append=self.size) < 0).any():
            raise ValueError("Replay's index does not fit its frames.")


class FrameStore:
    """A log of numbered frames, each linked to the one before it in its episode.

    An episode's first frame links to itself, so following links pads a stack and never leaves the
    episode, however many environments write to the log.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._frame_bytes = math.prod(spec.frame_shape) * np.dtype(spec.dtype).itemsize
        self.chunks: dict[int, _Chunk] = {}
        self._count = 0
        self._addresses: np.ndarray | None = None  # of the chunks' arrays, until one moves

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_addresses": None}  # a copy's chunks lie elsewhere

    def add(self, frame: np.ndarray, previous: int | None) -> int:
        number = self._count
        if number % CHUNK_FRAMES == 0:
            self.chunks[number // CHUNK_FRAMES] = _Chunk()
        link = number if previous is None else previous
        if self.chunks[number // CHUNK_FRAMES].append(compress(frame), link):
            self._addresses = None
        self._count += 1
        return number

    def discard_before(self, number: int) -> bool:
        """Frames go a chunk at a time. Says whether any did."""
        count = len(self.chunks)
        while (oldest := next(iter(self.chunks))) < number // CHUNK_FRAMES:
            del self.chunks[oldest]
            self._addresses = None
        return len(self.chunks) < count

    def stacks(self, newest: Sequence[int] | np.ndarray) -> np.ndarray:
        """The observations that end in these frames: [N, *observation_shape]."""
        if self._addresses is None:
            self._addresses = np.array(
                [
                    (chunk.data.ctypes.data, chunk.index.ctypes.data)
                    for chunk in self.chunks.values()
                ],
                np.int64,
            )
        spec, held = self._spec, (next(iter(self.chunks)) * CHUNK_FRAMES, self._count)
        stacks = np.empty((len(newest), spec.frame_stack, self._frame_bytes), np.uint8)
        numbers = np.empty(stacks.shape[:2], np.int64)
        numbers[:, -1] = newest
        given = self._addresses, CHUNK_FRAMES, held, numbers[:, -1].argsort(), numbers, stacks
        share(unpack_stacks, stacks.nbytes // _BYTES_FOR_A_THREAD, *given)
        if numbers.min(initial=0) < 0:
            raise LookupError("A frame is missing from replay, or damaged.")
        return stacks.view(spec.dtype).reshape(-1, *spec.observation_shape)

    @property
    def nbytes(self) -> int:
        return sum(chunk.size + 16 * chunk.count for chunk in self.chunks.values())

    def state_dict(self) -> dict[str, Any]:
        chunks = {index: chunk.state_dict() for index, chunk in self.chunks.items()}
        return {"count": self._count, "chunks": chunks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._addresses = state["count"], None
        self.chunks = {index: _Chunk() for index in sorted(state["chunks"])}
        for index, chunk in self.chunks.items():
            chunk.load_state_dict(state["chunks"][index])
        if self.chunks and list(self.chunks) != [
            *range(min(self.chunks), -(-self._count // CHUNK_FRAMES))
        ]:
            raise ValueError("Replay lacks some of its frames.")
