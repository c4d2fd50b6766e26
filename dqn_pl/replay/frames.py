"""Each frame once, compressed."""

from array import array
from collections.abc import Sequence
from typing import Any

import lz4.block
import numpy as np

from dqn_pl.envs.spec import Spec

CHUNK_FRAMES = 4096


def compress(frame: np.ndarray) -> bytes:
    packed: bytes = lz4.block.compress(frame.tobytes(), store_size=False)
    return packed


class _Chunk:
    """Consecutive frames. A full chunk never changes, so a save writes it only once."""

    def __init__(self) -> None:
        self.data: bytearray | np.ndarray = bytearray()
        self.offsets = array("q", [0])
        self.previous = array("q")

    def append(self, packed: bytes, previous: int) -> None:
        assert isinstance(self.data, bytearray)
        self.data += packed
        self.offsets.append(len(self.data))
        self.previous.append(previous)
        if len(self.previous) == CHUNK_FRAMES:
            self.data = np.array(self.data, np.uint8)

    def state_dict(self) -> dict[str, np.ndarray]:
        data = self.data if isinstance(self.data, np.ndarray) else np.array(self.data, np.uint8)
        return {"data": data, "index": np.array([self.offsets[1:], self.previous], np.int64)}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        ends, previous = state["index"].tolist()
        self.offsets, self.previous = array("q", [0, *ends]), array("q", previous)
        self.data = state["data"] if len(previous) == CHUNK_FRAMES else bytearray(state["data"])


class FrameStore:
    """A log of numbered frames, each linked to the one before it in its episode.

    An episode's first frame links to itself, so following links pads a stack and never leaves the
    episode, however many environments write to the log.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._frame_bytes = int(np.prod(spec.frame_shape)) * np.dtype(spec.dtype).itemsize
        self.chunks: dict[int, _Chunk] = {}
        self._count = 0

    def add(self, frame: np.ndarray, previous: int | None) -> int:
        number = self._count
        if number % CHUNK_FRAMES == 0:
            self.chunks[number // CHUNK_FRAMES] = _Chunk()
        link = number if previous is None else previous
        self.chunks[number // CHUNK_FRAMES].append(compress(frame), link)
        self._count += 1
        return number

    def discard_before(self, number: int) -> bool:
        """Frames go a chunk at a time. Says whether any did."""
        count = len(self.chunks)
        while (oldest := next(iter(self.chunks))) < number // CHUNK_FRAMES:
            del self.chunks[oldest]
        return len(self.chunks) < count

    def stacks(self, newest: Sequence[int]) -> np.ndarray:
        """The observations that end in these frames: [N, *observation_shape]."""
        spec = self._spec
        stacks = np.empty((len(newest), spec.frame_stack, self._frame_bytes), np.uint8)
        self.unpack_into(stacks, newest)
        return stacks.view(spec.dtype).reshape(-1, *spec.observation_shape)

    def unpack_into(self, stacks: np.ndarray, newest: Sequence[int]) -> None:
        """Fills `stacks`, which is [N, frame_stack, bytes in a frame]."""
        memory = stacks.data.cast("B")
        # Filled from the end, a frame at a time: holding them all first costs page faults.
        size, end = self._frame_bytes, len(memory)
        unpacked: dict[int, tuple[memoryview, int]] = {}  # a state and its successor share frames
        for number in reversed(newest):
            for _ in range(self._spec.frame_stack):
                place, end = memory[end - size : end], end - size
                place[:], previous = unpacked.get(number) or self._unpack(number)
                unpacked[number], number = (place, previous), previous

    def _unpack(self, number: int) -> tuple[bytes, int]:
        chunk, at = self.chunks[number // CHUNK_FRAMES], number % CHUNK_FRAMES
        packed = chunk.data[chunk.offsets[at] : chunk.offsets[at + 1]]
        return lz4.block.decompress(packed, self._frame_bytes), chunk.previous[at]

    @property
    def nbytes(self) -> int:
        return sum(len(chunk.data) + 16 * len(chunk.previous) for chunk in self.chunks.values())

    def state_dict(self) -> dict[str, Any]:
        chunks = {index: chunk.state_dict() for index, chunk in self.chunks.items()}
        return {"count": self._count, "chunks": chunks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count = state["count"]
        self.chunks = {index: _Chunk() for index in state["chunks"]}
        for index, chunk in self.chunks.items():
            chunk.load_state_dict(state["chunks"][index])
