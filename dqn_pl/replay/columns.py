"""What replay keeps beside each frame: the legal actions, and a policy's extras."""

import numpy as np

from dqn_pl.replay.frames import CHUNK_FRAMES


class Column:
    """An array for each frame, always of one shape and type. Where none was set, it is zeros."""

    def __init__(self, chunks: dict[int, np.ndarray] | None = None) -> None:
        self.chunks = {index: np.array(chunk) for index, chunk in (chunks or {}).items()}

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks.values())

    def _zeros(self, count: int) -> np.ndarray:
        chunk = next(iter(self.chunks.values()))
        return np.zeros((count, *chunk.shape[1:]), chunk.dtype)

    def set(self, frame: int, value: np.ndarray) -> None:
        index, row = divmod(frame, CHUNK_FRAMES)
        if not self.chunks:
            self.chunks[index] = np.zeros((CHUNK_FRAMES, *value.shape), value.dtype)
        elif index not in self.chunks:
            self.chunks[index] = self._zeros(CHUNK_FRAMES)
        np.copyto(self.chunks[index][row, ...], value)  # which refuses to round a float to an int

    def get(self, frames: np.ndarray) -> np.ndarray:
        values = self._zeros(frames.size)
        for place, frame in enumerate(frames.ravel().tolist()):
            if (chunk := self.chunks.get(frame // CHUNK_FRAMES)) is not None:
                values[place] = chunk[frame % CHUNK_FRAMES]
        return values.reshape(*frames.shape, *values.shape[1:])

    def discard_before(self, frame: int) -> None:
        self.chunks = {i: chunk for i, chunk in self.chunks.items() if i >= frame // CHUNK_FRAMES}
