"""An agent's file: loading it, and writing one that holds nothing of this machine."""

import logging
import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.rebuilding import rebuild_policy
from dqn_pl.config.keys import OWN_ARGUMENTS, for_agent
from dqn_pl.envs import make_env
from dqn_pl.runs.checkpoint import (
    HEADER,
    Checkpoint,
    config_of,
    read_checkpoint,
    weights_only,
    write_checkpoint,
)
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.hub import agent_file
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import find_user_code
from dqn_pl.support import trees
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


def _without_path(key: str, value: Any) -> Any:
    """An argument that names a local file becomes a variable, for the next user to set."""
    if not isinstance(value, str) or set(OWN_ARGUMENTS).isdisjoint(key.split(".")):
        return value
    has_folder = len(Path(value).parts) > 1
    exists = os.path.exists(os.path.expanduser(value))
    if not (os.path.isabs(value) or os.path.isfile(value) or (has_folder and exists)):
        return value
    variable = re.sub(r"\W", "_", key).upper()
    log.warning(f"{key} is a local path, so it is left out. Its users set the variable {variable}.")
    return f"${{env:{variable}}}"


def portable_config(agent: Agent) -> dict[str, Any]:
    tree: dict[str, Any] = trees.map_leaves(_without_path, for_agent(agent.config))
    return tree


def write_portable(agent: Agent, checkpoint: Checkpoint, path: Path, half: bool = False) -> None:
    """With `half`, the weight matrices are rounded to 16 bits."""
    checkpoint = weights_only(checkpoint)
    checkpoint[HEADER]["config"] = portable_config(agent)
    if agent.wrapper_states:  # release 3.0 also stored their constants, which may be data
        with closing(make_env(agent.config.env, seed=0)) as env:
            env.teach_wrappers(agent.wrapper_states)
            checkpoint[HEADER]["wrappers"] = env.wrapper_states()
    weights = checkpoint["state_dict"] = dict(checkpoint["state_dict"])
    for name, weight in agent.network.named_parameters():
        if half and weight.ndim > 1:
            weights[f"online.{name}"] = rounded = weights[f"online.{name}"].to(torch.float16)
            if not rounded.isfinite().all():
                raise InputError(f"The weights of {name} are too large for --half.")
    write_checkpoint(path, checkpoint)
