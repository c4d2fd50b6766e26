"""The file behind the name of an agent, which may be on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
        status = getattr(getattr(error, "response", None), "status_code", None)
        advice = " Check the name, and log in with: hf auth login" * (status in (401, 403, 404))
        reason = " ".join(str(error).split())[:200]
        raise (InputError if advice else RunError)(f"{PREFIX}{repo}: {reason}{advice}") from error


def agent_file(name: str | Path) -> Path:
    """A checkpoint, a run's best agent or else its last, or a download."""
    if not str(name).startswith(PREFIX):
        return RunFolder(name).agent_file()
    with using_the_hub(repo := str(name).removeprefix(PREFIX)):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repo, AGENT))
