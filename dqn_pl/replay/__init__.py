"""Sources of batches. Replay is a frame store, a ring of transitions, and a sampler over it."""

from dqn_pl.replay.batch import Batch as Batch
from dqn_pl.replay.batch import Windows as Windows
from dqn_pl.replay.buffer import Replay as Replay
from dqn_pl.replay.experience import AgentStep as AgentStep
from dqn_pl.replay.experience import Episode as Episode
from dqn_pl.replay.experience import Experience as Experience
from dqn_pl.replay.samplers import Sampler as Sampler
from dqn_pl.replay.windows import WindowReplay as WindowReplay
