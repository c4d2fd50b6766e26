"""Unpacks replay's frames with the C kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dqn_pl.accelerate.kernels.stacks import locate, unpack_stacks
from dqn_pl.replay import frames
from dqn_pl.replay.frames import FrameStore


class KernelUnpacking:
    """Stands in for `FrameStore.unpack_into` on one store."""

    def __init__(self, store: FrameStore) -> None:
        self._store = store
        self._ends: tuple[Any, ...] = ()  # the oldest and the newest chunk, when last located
        self._locations = np.zeros(0, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ends": ()}  # a copy's chunks lie elsewhere

    def __call__(self, stacks: np.ndarray, newest: Sequence[int]) -> None:
        chunks = self._store.chunks
        first, last = next(iter(chunks)), chunks[next(reversed(chunks))]
        if self._ends != (chunks[first], last):
            self._ends = chunks[first], last
            located = [
                locate(chunk.data, chunk.offsets, chunk.previous) for chunk in chunks.values()
            ]
            self._locations = np.array(located, np.int64)
        self._locations[-1] = locate(last.data, last.offsets, last.previous)  # it moves as it grows
        if not unpack_stacks(self._locations, first, frames.CHUNK_FRAMES, newest, stacks):
            FrameStore.unpack_into(self._store, stacks, newest)


def use_fast_unpacking(store: FrameStore) -> None:
    if type(store) is FrameStore:
        vars(store)["unpack_into"] = KernelUnpacking(store)
