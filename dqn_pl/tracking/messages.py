"""What the client's process says to the one that started it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dqn_pl.support import terminal
from dqn_pl.tracking.destination import Destination

TOO_SLOW = "the upload did not end in time"
NOT_LOGGED_IN = "you are not logged in to W&B. Run: wandb login"


@dataclass
class Setup:
    """The client's answers."""

    mode: str  # with our key and the login taken into account
    logged_in: bool
    chosen: Destination  # by W&B's variables and settings files
    finish_seconds: float


@dataclass
class Connected:
    url: str


@dataclass
class Synced:
    """One run of a `sync` is whole in W&B."""

    new_lines: int
    url: str


@dataclass
class Failed:
    """Why the job, or a part of it, was not done."""

    reason: str

    @classmethod
    def by(cls, error: BaseException) -> Self:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        return cls(reason[:300])

    def with_remedy(self, folder: Path) -> str:
        return f"W&B: {self.reason}. Nothing is lost; {how_to_upload(folder)}"


class Done:
    """The last message of a job."""


def how_to_upload(folder: Path) -> str:
    return f"upload with: {terminal.command('sync', folder)}"
