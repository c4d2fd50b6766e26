"""An agent's file for other people: what rebuilds the agent, and nothing of this machine."""

import logging
import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from dqn_pl.agent.agent import Agent
from dqn_pl.config.keys import OWN_ARGUMENTS, for_agent
from dqn_pl.envs import make_env
from dqn_pl.runs.checkpoint import HEADER, Checkpoint, weights_only, write_checkpoint
from dqn_pl.support import trees
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)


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
