"""Runs the W&B client in a process of its own.

There it cannot hang or crash training, touch a run that the user has open, or see a secret on
the command line. It also reads W&B's variables and files afresh for each run.
"""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, NoReturn

from dqn_pl.support.signals import STOP_SIGNALS
from dqn_pl.tracking.messages import TOO_SLOW, Done, Failed

# These would tie the client to another process's service, or make it ignore our run ids.
_NOT_INHERITED = {"SERVICE", "RUN_ID", "SWEEP_ID", "SWEEP_PARAM_PATH", "LAUNCH"}
_MAIN = f"from {__name__} import _serve; _serve()"


class ClientProcess:
    """Calls `job(connection, *arguments)` there. `job` names a module here and its function."""

    def __init__(self, job: str, *arguments: Any) -> None:
        self._is_lost = False
        self._connection, theirs = multiprocessing.Pipe()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        handed = [str(theirs.fileno()), str(os.getpid()), self._scratch.name]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, *handed],
                env=_environment(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for us
            )
        self.send((job, arguments))

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` reports that the process is gone
            self._connection.send(message)

    def receive(self, seconds: float | None) -> Any:
        """The job's next message, or None if there is none in time."""
        try:
            return self._connection.recv() if self._connection.poll(seconds) else None
        except (EOFError, OSError):
            was_lost, self._is_lost = self._is_lost, True
            return Done() if was_lost else Failed("the client's process was ended")

    def messages(self, seconds: float | None) -> Iterator[Any]:
        """All that the job says, with at most this long between two. Ends the process."""
        with closing(self):
            while not isinstance(message := self.receive(seconds), Done):
                yield message or Failed(TOO_SLOW)
                if message is None:
                    return

    def close(self) -> None:
        self._process.kill()  # the client's service notices, and exits too
        self._process.wait()
        self._connection.close()
        self._scratch.cleanup()


def _environment() -> dict[str, str]:
    env = os.environ | _settings_made_in_code()
    env["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    return {
        name: value
        for name, value in env.items()
        # The client takes an empty variable for a wrong value.
        if not name.startswith("WANDB_") or (value and name[6:] not in _NOT_INHERITED)
    }


def _settings_made_in_code() -> dict[str, str]:
    """What the user's program gave to `wandb.setup` or `wandb.login`, as variables."""
    setup = sys.modules.get("wandb.sdk.wandb_setup")
    settings = setup and setup.singleton().settings_if_loaded
    if not settings:
        return {}
    given = settings.model_fields_set & {"mode", "base_url", "api_key", "project", "entity"}
    return {f"WANDB_{name.upper()}": getattr(settings, name) or "" for name in given}


def _exit(scratch: str) -> NoReturn:
    """Without the client's exit handler, whose last upload could meet that of a resumed run."""
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _exit_with(parent: int, scratch: str) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    _exit(scratch)


def _serve() -> None:
    for number in STOP_SIGNALS:  # Slurm signals every process of a job
        signal.signal(number, signal.SIG_IGN)
    _, descriptor, parent, scratch = sys.argv
    sys.argv = ["dqn-pl"]  # the client uploads it
    tempfile.tempdir = scratch
    threading.Thread(target=_exit_with, args=(int(parent), scratch), daemon=True).start()
    with suppress(OSError), Connection(int(descriptor)) as connection:
        try:
            name, arguments = connection.recv()
            resolve_name(f"{__package__}.{name}:{name}")(connection, *arguments)
        except Exception as error:
            connection.send(Failed.by(error))
        connection.send(Done())
    _exit(scratch)
