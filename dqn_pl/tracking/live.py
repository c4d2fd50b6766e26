"""The training process's side of an upload. Nothing here waits long, and no outage is an error."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from dqn_pl.config import Config
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import trials
from dqn_pl.tracking.destination import Destination, recall
from dqn_pl.tracking.messages import (
    NOT_LOGGED_IN,
    TOO_SLOW,
    Connected,
    Done,
    Failed,
    Setup,
    how_to_upload,
)
from dqn_pl.tracking.process import ClientProcess

log = logging.getLogger(__name__)

_IMPORT_SECONDS = 60  # a cluster's file system can be slow
_LINK_SECONDS = 5
_SIGNALLED_SECONDS = 5
_GRACE_SECONDS = 2  # for the client to report its own time-out


def _ask_client(keys: WandbConfig) -> tuple[ClientProcess | None, Setup | Failed]:
    try:
        process = ClientProcess("follow", keys.mode)
    except OSError as error:
        return None, Failed.by(error)
    answer = process.receive(_IMPORT_SECONDS) or Failed("the client did not start in time")
    if isinstance(answer, Setup) and answer.mode == "online" and not answer.logged_in:
        process.close()
        raise InputError(f"wandb.mode is online, but {NOT_LOGGED_IN}")
    return process, answer


def check_login(keys: WandbConfig) -> None:
    """Refuses `wandb.mode: online` without a login, as every run of a sweep would."""
    if keys.mode == "online" and (process := _ask_client(keys)[0]):
        process.close()


def holds_rows_back(config: Config, device: str) -> bool:
    """Whether rows should wait for the next save.

    W&B cannot take a row back. After a kill, a GPU repeats the unsaved steps with other results.
    """
    is_exact = device == "cpu" or (config.trainer.model_extra or {}).get("deterministic") is True
    return not is_exact and bool(config.checkpoint.every_minutes or config.checkpoint.every_steps)


class LiveUpload:
    """Building it asks the client for its settings, and writes nothing. Close it in any case."""

    def __init__(self, keys: WandbConfig, run: RunFolder) -> None:
        self._run = run
        own = Destination.of_keys(keys).over(recall(run))  # before config.yaml is rewritten
        self._destination = trials.assigned_destination(run).over(own)
        self._process: ClientProcess | None = None
        self._setup: Setup | None = None
        self._failure: Failed | None = None
        self._warned = False
        if keys.mode == "disabled":
            return
        self._process, answer = _ask_client(keys)
        if isinstance(answer, Setup):
            self._setup, self._destination = answer, self._destination.over(answer.chosen)
        else:
            self._failure = answer
        if not self._setup or self._setup.mode == "disabled":
            self.close()

    def start(self, only_saved_rows: bool = False) -> str:
        """Begins to follow the record, and says where it goes. Call it once the folder is begun.

        With `only_saved_rows`, a row waits until a save has made it final.
        """
        run = self._run
        self._destination.uploaded_hash = None
        if self._destination != Destination.read(run.path):
            self._destination.write(run.path)
        if not self._process or not self._setup:
            return "not connected" if self._failure else "disabled"
        earlier_bytes = run.metrics.stat().st_size if run.metrics.exists() else 0
        self._process.send((run.path.absolute(), earlier_bytes, only_saved_rows))
        if self._setup.mode == "offline":
            return f"offline; {how_to_upload(run.path)}"
        return self._receive(_LINK_SECONDS) or ("not connected" if self._failure else "connecting")

    def report(self, wait_seconds: float = 0) -> None:
        """Prints what has happened since the last call: a late connection, or the first failure."""
        if url := self._receive(wait_seconds):
            terminal.say(f"W&B: {url}")
            self._failure, self._warned = None, False
        if self._failure and not self._warned:
            log.warning(self._failure.with_remedy(self._run.path))
            self._warned = True

    def finish(
        self, summary: Mapping[str, Any], exit_code: int, signalled: Callable[[], bool] = bool
    ) -> None:
        """Waits for the last rows to go, and for less time once a signal has come."""
        if self._process and self._setup:
            self._process.send((dict(summary), exit_code))
            deadline = time.monotonic() + self._setup.finish_seconds + _GRACE_SECONDS
            while self._process and time.monotonic() < deadline:
                if signalled():
                    deadline = min(deadline, time.monotonic() + _SIGNALLED_SECONDS)
                self.report(0.1)
        if self._process:
            self._failure = self._failure or Failed(TOO_SLOW)
            self.close()
        self.report()

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _receive(self, seconds: float) -> str | None:
        """Takes one message, and returns the run's link if that was it."""
        match self._process and self._process.receive(seconds):
            case Connected(url):
                return url
            case Failed() as failure:
                self._failure = self._failure or failure
            case Done():
                self.close()
        return None
