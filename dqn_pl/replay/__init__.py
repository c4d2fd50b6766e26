"""Sources of batches. Replay is a frame store, a ring of transitions, and a sampler over it."""

from dqn_pl.replay.batch import Batch, Windows
from dqn_pl.replay.buffer import Replay
from dqn_pl.replay.experience import AgentStep, Episode, Experience
from dqn_pl.replay.samplers import Sampler
from dqn_pl.replay.windows import WindowReplay

__all__ = [
    "AgentStep",
    "Batch",
    "Episode",
    "Experience",
    "Replay",
    "Sampler",
    "WindowReplay",
    "Windows",
]
