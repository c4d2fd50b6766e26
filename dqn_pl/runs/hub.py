"""The file behind the name of an agent: local, shipped, on the Hugging Face Hub or in W&B."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dqn_pl.config.files import shipped_root
from dqn_pl.runs import artifact
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.errors import InputError, RunError
from dqn_pl.support.imports import require_extra

PREFIX, AGENT = "hf://", "agent.ckpt"


@contextmanager
def using_the_hub(repo: str) -> Iterator[None]:
    if not re.fullmatch(r"\w[-.\w]*/\w[-.\w]*", repo, re.ASCII):
        raise InputError(f"A repository on the Hub is named USER/NAME, not {repo[:80]!r}.")
    require_extra("hub", "huggingface_hub")
    try:
        yield
    except RunError:
        raise
    except Exception as error:  # its own errors, and those of whichever HTTP client it uses
        message = f"{PREFIX}{repo}: {' '.join(str(error).split())[:200]}"
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise InputError(f"{message} Check the name, and log in with: hf auth login") from error
        raise RunError(message) from error


def agent_file(name: str | Path) -> Path:
    """A checkpoint, a run's best agent or else its last, a shipped agent, or a download."""
    text = str(name)
    if text.startswith(artifact.PREFIX):
        return artifact.download(text)
    if text.startswith(PREFIX):
        repo, _, revision = text.removeprefix(PREFIX).partition("@")
        with using_the_hub(repo):
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(repo, AGENT, revision=revision or None))
    shipped = {path.stem: path for path in (shipped_root() / "agents").glob("*.ckpt")}
    if text in shipped and not os.path.exists(text):
        return shipped[text]
    return RunFolder(name).agent_file()
