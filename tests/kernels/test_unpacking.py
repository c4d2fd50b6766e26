"""Replay's frames come back as they were written."""

import copy

import numpy as np
import pytest

from dqn_pl.envs.spec import Spec
from dqn_pl.replay import frames
from dqn_pl.training.platform import using_threads


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_FRAMES", 4)


def random_frame(rng, spec):
    """Noise, runs of one value, or a repeating pattern: each takes another part of LZ4."""
    size, period = np.prod(spec.frame_shape), rng.choice([1, 2, 7, 31, 33, 84, 300, 10_000])
    values = np.repeat(rng.integers(256, size=period), rng.choice([1, 3, 290]))
    return np.resize(values, size).reshape(spec.frame_shape).astype(spec.dtype)


@pytest.mark.parametrize("spec", [Spec((84, 84), 4, ("NOOP",)), Spec((5,), 3, ("NOOP",))])
def test_stacks_are_right_as_the_log_grows_is_cut_and_moves(spec):
    rng, store, stacks = np.random.default_rng(0), frames.FrameStore(spec), []
    for number in range(120):
        frame = random_frame(rng, spec)
        previous = number - 2 if number % 14 > 1 else None  # two games at a time
        store.add(frame, previous)
        stacks.append(
            [frame] * spec.frame_stack if previous is None else [*stacks[previous][1:], frame]
        )
        if number % 5 == 0:
            store.discard_before(number - 20)
        if number == 30:
            store = copy.deepcopy(store)
        if number in (41, 47):
            store.load_state_dict(copy.deepcopy(store.state_dict()))
        newest = rng.integers(max(0, number - 12), number + 1, size=40)
        with using_threads(1 + number % 2):
            found = store.stacks(newest)
        assert found.dtype == spec.dtype and found.shape == (40, *spec.observation_shape)
        assert found.tobytes() == np.array([stacks[n] for n in newest]).tobytes()


def filled(spec):
    rng, store = np.random.default_rng(0), frames.FrameStore(spec)
    for _ in range(10):
        store.add(random_frame(rng, spec), None)
    return store


@pytest.mark.parametrize("number", [-1, 3, 10, 12, 2**40])
def test_a_frame_that_is_not_in_the_log_is_an_error(number):
    store = filled(Spec((5,), 1, ("NOOP",)))
    store.discard_before(4)
    with pytest.raises(LookupError):
        store.stacks([number])


@pytest.mark.parametrize("byte", [0, 0x1F, 0xF0, 0xFF])
def test_a_damaged_frame_is_an_error(byte):
    store = filled(Spec((84, 84), 1, ("NOOP",)))
    store.chunks[0].data[:] = byte
    with pytest.raises(LookupError):
        store.stacks([0, 1, 2, 3])


def test_an_index_that_does_not_fit_its_frames_is_refused():
    store = filled(Spec((5,), 1, ("NOOP",)))
    short, gap = (copy.deepcopy(store.state_dict()) for _ in range(2))
    short["chunks"][0]["data"] = short["chunks"][0]["data"][:-1]
    del gap["chunks"][1]
    for state in short, gap:
        with pytest.raises(ValueError, match="Replay"):
            store.load_state_dict(state)
