"""One seed, separate streams. The libraries' global generators are left to the user's code."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def derive(seed: int, stream: str, index: int = 0) -> int:
    """The seed of a named stream, independent of every other stream and seed."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(stream.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def generator(seed: int, stream: str, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(derive(seed, stream, index))


def global_state() -> dict[str, Any]:
    import torch  # an emulator's process uses this file, and must stay small

    state = {
        "torch": torch.get_rng_state(),
        "numpy": np.random.get_state(),
        "python": random.getstate(),
    }
    return state | ({"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {})


def set_global_state(state: dict[str, Any]) -> None:
    import torch

    torch.set_rng_state(state["torch"])
    if "numpy" in state:  # format 1 kept torch's alone
        np.random.set_state(state["numpy"])
        random.setstate(state["python"])
    if "cuda" in state and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"])


@contextmanager
def forked() -> Iterator[None]:
    """Whatever is drawn from the global generators inside is undone afterwards."""
    before = global_state()
    try:
        yield
    finally:
        set_global_state(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Forks the global generators, and seeds them."""
    import torch

    with forked():
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        yield
