"""DQN on Atari, true to the papers. These names are the whole public API; see docs/api.md."""

import importlib

# Not imported from typing: under `python -m`, a file in the working folder could pose as that.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dqn_pl.agent.agent import Agent as Agent
    from dqn_pl.agent.evaluate import evaluate as evaluate
    from dqn_pl.agent.load import load_agent as load_agent
    from dqn_pl.algorithm.clock import Clock as Clock
    from dqn_pl.algorithm.module import DQNModule as DQNModule
    from dqn_pl.algorithm.objectives import Losses as Losses
    from dqn_pl.algorithm.policy import Decision as Decision
    from dqn_pl.algorithm.policy import Policy as Policy
    from dqn_pl.envs import Step as Step
    from dqn_pl.networks import QNetwork as QNetwork
    from dqn_pl.networks.heads import Head as Head
    from dqn_pl.replay import Batch as Batch
    from dqn_pl.replay import Episode as Episode
    from dqn_pl.replay import Experience as Experience
    from dqn_pl.replay import Replay as Replay
    from dqn_pl.replay import Sampler as Sampler
    from dqn_pl.replay import Windows as Windows
    from dqn_pl.runs.loading import load_config as load_config
    from dqn_pl.runs.metrics import read_metrics as read_metrics
    from dqn_pl.support.errors import RunError as RunError
    from dqn_pl.training.data import DQNData as DQNData
    from dqn_pl.training.fit import fit as fit

# Imported on first use, so that `--help` and a mistyped key do not wait for torch.
_HOMES = {
    "Agent": "agent.agent",
    "Batch": "replay",
    "Clock": "algorithm.clock",
    "DQNData": "training.data",
    "DQNModule": "algorithm.module",
    "Decision": "algorithm.policy",
    "Episode": "replay",
    "Experience": "replay",
    "Head": "networks.heads",
    "Losses": "algorithm.objectives",
    "Policy": "algorithm.policy",
    "QNetwork": "networks",
    "Replay": "replay",
    "RunError": "support.errors",
    "Sampler": "replay",
    "Step": "envs",
    "Windows": "replay",
    "evaluate": "agent.evaluate",
    "fit": "training.fit",
    "load_agent": "agent.load",
    "load_config": "runs.loading",
    "read_metrics": "runs.metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'dqn_pl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dqn_pl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
