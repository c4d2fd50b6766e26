"""`load_agent`: from a run folder, a checkpoint or the Hugging Face Hub."""

import logging
from contextlib import suppress
from pathlib import Path

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.rebuilding import restore_policy
from dqn_pl.config import Config, redaction
from dqn_pl.config.keys import validate
from dqn_pl.runs.checkpoint import HEADER, read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.hub import agent_file
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import find_user_code
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)


def load_agent(run: str | Path, *, trust_code: bool = False) -> Agent:
    """From a checkpoint file, or a run folder's best agent (its last, if none was evaluated).

    A class or module that the checkpoint names is imported only with `trust_code`.
    """
    path = agent_file(run)
    checkpoint = read_checkpoint(path)
    header = checkpoint[HEADER]
    home = RunFolder(path.parent.parent)  # its config holds the secrets that a checkpoint hides
    if is_at_home := home.checkpoints == path.parent and home.config.is_file():
        with suppress(InputError, KeyError):
            header["config"] = redaction.restore(header["config"], home.read_config())
    try:
        policy, refusal = restore_policy(checkpoint, trust_code)
        config = validate(Config, header["config"])
        agent = Agent(policy, config, header, refusal and f"{path}: {refusal}")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the network that its config describes.") from error
    if trust_code and is_at_home:
        for change in SourceRecord(home.path).changes(find_user_code(agent.config)):
            log.warning(f"Since {home.path} was trained, {change}. The agent may act otherwise.")
    return agent
