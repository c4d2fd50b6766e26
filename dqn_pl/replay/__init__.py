"""Experience replay: a frame store, a ring of transitions, and samplers over it."""

from dqn_pl.replay.buffer import Replay

__all__ = ["Replay"]
