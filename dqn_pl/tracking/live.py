"""The training process's side of an upload. Nothing here waits long, and no outage is an error.

The W&B client runs in a process of its own. There it cannot hang or crash training, touch a run
that the user has open, or see a secret on the command line.
"""

import json
import logging
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from dqn_pl.config import Config
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import trials
from dqn_pl.tracking.destination import Destination, recall

log = logging.getLogger(__name__)

_IMPORT_SECONDS = 60  # a cluster's file system can be slow
_LINK_SECONDS = 5
_SIGNALLED_SECONDS = 5
_GRACE_SECONDS = 5  # for the client to confirm the upload, or to report its own time-out


def how_to_upload(folder: Path) -> str:
    return f"upload with: {terminal.command('sync', folder)}"


def holds_rows_back(config: Config, device: str) -> bool:
    """W&B cannot take a row back, and after a kill a GPU repeats unsaved steps differently."""
    is_exact = device == "cpu" or (config.trainer.model_extra or {}).get("deterministic") is True
    return not is_exact and bool(config.checkpoint.every_minutes or config.checkpoint.every_steps)


def _settings_made_in_code() -> dict[str, str]:
    """What the user gave to `wandb.setup` or `wandb.login`. Asking publicly would start W&B."""
    setup = sys.modules.get("wandb.sdk.wandb_setup")
    if not (settings := setup and setup.singleton().settings_if_loaded):
        return {}
    given = settings.model_fields_set & {"mode", "base_url", "api_key", "project", "entity"}
    return {f"WANDB_{name.upper()}": getattr(settings, name) or "" for name in given}


class LiveUpload:
    """Building it asks the client for its mode, and writes nothing. Close it in any case."""

    def __init__(self, keys: WandbConfig, run: RunFolder) -> None:
        self._run = run
        own = Destination.of_keys(keys).over(recall(run))  # before config.yaml is rewritten
        self._destination = trials.assigned_destination(run).over(own)
        self._mode, self._finish_seconds = "disabled", 0.0
        self._trouble, self._has_warned = "", False
        self._follower: subprocess.Popen[bytes] | None = None
        self._heard: queue.SimpleQueue[Any] = queue.SimpleQueue()
        if keys.mode != "disabled":
            self._start_follower(keys.mode)

    def _start_follower(self, our_mode: str) -> None:
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        places = {"TMPDIR": self._scratch.name, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        self._follower = subprocess.Popen(
            [sys.executable, "-P", "-m", "dqn_pl.tracking.follow", our_mode],
            env=os.environ | _settings_made_in_code() | places,
            stdin=subprocess.PIPE,  # it ends when this closes, however we end
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for us
        )
        threading.Thread(target=self._listen, args=[self._follower.stdout], daemon=True).start()
        self._receive(_IMPORT_SECONDS, or_else="The client did not start in time.")
        if self._mode == "disabled":
            self.close()

    def _listen(self, output: IO[bytes]) -> None:
        with suppress(ValueError):  # `close` has closed it
            for line in output:
                with suppress(ValueError):  # something else has printed
                    self._heard.put(json.loads(line))
        self._heard.put(["trouble", "The client's process was ended."])
        self._heard.put(["done"])

    def start(self, only_saved_rows: bool = False) -> str:
        """Begins to follow the record, and says where it goes. Call it once the folder is begun."""
        run = self._run
        if self._destination != Destination.read(run.path):
            self._destination.write(run.path)
        earlier_bytes = run.metrics.stat().st_size if run.metrics.exists() else 0
        self._send(str(run.path.absolute()), earlier_bytes, os.getpid(), only_saved_rows)
        if self._mode == "offline":
            return f"offline; {how_to_upload(run.path)}"
        waiting = "connecting" if self._follower else "disabled"
        return self._receive(_LINK_SECONDS) or ("not connected" if self._trouble else waiting)

    def saved(self, record_bytes: int) -> None:
        """A save has made this much of the record final."""
        self._send(record_bytes)

    def report(self, wait_seconds: float = 0) -> None:
        """Prints what has happened since the last call: a late connection, or the first trouble."""
        if url := self._receive(wait_seconds):
            terminal.say(f"W&B: {url}")
            self._trouble, self._has_warned = "", False
        if self._trouble and not self._has_warned:
            log.warning(f"W&B: {self._trouble} Nothing is lost; {how_to_upload(self._run.path)}")
            self._has_warned = True

    def finish(
        self, summary: Mapping[str, Any], exit_code: int, signalled: Callable[[], bool] = bool
    ) -> None:
        """Waits for the last rows to go, and for less time once a signal has come."""
        self._send(dict(summary), exit_code)
        deadline = time.monotonic() + self._finish_seconds + _GRACE_SECONDS
        while self._follower and time.monotonic() < deadline:
            if signalled():
                deadline = min(deadline, time.monotonic() + _SIGNALLED_SECONDS)
            self.report(0.1)
        self._receive(0, or_else="The upload did not end in time.")
        self.close()
        self.report()

    def close(self) -> None:
        if follower := self._follower:
            self._follower = None
            with suppress(OSError), self._scratch, follower:
                follower.kill()  # the client's service notices, and exits too

    def _send(self, *message: Any) -> None:
        if self._follower and self._follower.stdin:
            with suppress(OSError):  # `_listen` reports that it is gone
                self._follower.stdin.write(json.dumps(message).encode() + b"\n")
                self._follower.stdin.flush()

    def _receive(self, seconds: float, or_else: str = "") -> str | None:
        """Takes one message, and returns the run's link if that was it. Silence is `or_else`."""
        try:
            message = self._follower and self._heard.get(timeout=seconds)
        except queue.Empty:
            message = "trouble", or_else
        match message:
            case "mode", mode, finish_seconds:
                self._mode, self._finish_seconds = mode, finish_seconds
            case "refused", reason if self._mode == "disabled":
                self.close()
                raise InputError(reason)
            case "link", url:
                return str(url)
            case "trouble" | "refused", reason:
                self._trouble = self._trouble or reason
            case ["stop"]:
                signal.raise_signal(signal.SIGINT)
            case ["done"]:
                self.close()
        return None
