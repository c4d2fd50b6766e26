"""`load_agent`: from a name to an agent."""

import logging
from pathlib import Path

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.rebuilding import rebuild_policy
from dqn_pl.runs.checkpoint import HEADER, Checkpoint, config_of, read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.hub import agent_file
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import find_user_code
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)


def load_agent(run: str | Path, *, trust_code: bool = False) -> Agent:
    """From a checkpoint, a run folder, a shipped agent's name, `hf://` or `wandb://`.

    A folder stands for its best agent, or its last if none was evaluated. A class or module that
    the checkpoint names is imported only with `trust_code`.
    """
    path = agent_file(run)
    return agent_of(read_checkpoint(path), path, trust_code)


def agent_of(checkpoint: Checkpoint, path: Path, trust_code: bool) -> Agent:
    try:
        policy = rebuild_policy(checkpoint, trust_code)
        agent = Agent(policy, config_of(checkpoint), checkpoint[HEADER])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the network that its config describes.") from error
    home = RunFolder(path.parent.parent)
    if trust_code and home.checkpoints == path.parent and home.config.is_file():
        for change in SourceRecord(home.path).changes(find_user_code(agent.config)):
            log.warning(f"Since {home.path} was trained, {change}. The agent may act otherwise.")
    return agent
