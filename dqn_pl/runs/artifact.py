"""A run's agent as a W&B artifact, which `wandb://ENTITY/PROJECT/RUN` names."""

import re
from pathlib import Path
from urllib.parse import quote

from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.errors import InputError, RunError

PREFIX, FILE = "wandb://", "agent.ckpt"


def name_for(run_id: str) -> str:
    return f"agent-{run_id}"


def copy_agent(run: RunFolder, to: Path) -> None:
    """In today's format, because an old release's file may hold a secret."""
    from dqn_pl.runs.checkpoint import read_checkpoint, write_checkpoint  # they import torch

    write_checkpoint(to, read_checkpoint(run.best))


def download(address: str) -> Path:
    """The newest agent that the run has logged. W&B fetches the file only if it has changed."""
    parts = re.fullmatch(r"([^/:]+)/([^/:]+)/([\w.-]+)", address.removeprefix(PREFIX))
    if not parts:
        raise InputError(f"A run in W&B is named {PREFIX}ENTITY/PROJECT/RUN, not {address[:80]!r}.")
    entity, project, run_id = parts.groups()

    import wandb

    from dqn_pl.support import wandb_client

    with wandb_client.online_session():
        try:
            artifact = wandb.Api().artifact(f"{entity}/{project}/{name_for(run_id)}:latest")
            cache = Path(wandb.env.get_cache_dir(), "dqn_pl", quote(artifact.digest, safe=""))
            return Path(artifact.get_entry(FILE).download(str(cache)))
        except Exception as error:  # the client's errors have no common base
            reason = f"{address}: {wandb_client.one_line(error)}"
            if "not found" in reason:
                advice = "A run keeps its agent only under wandb.log_model."
                raise InputError(f"{reason} {advice}") from error
            raise RunError(reason) from error
