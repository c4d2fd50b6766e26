"""Environments in other processes, so that several can step at once.

Threads would not do: the emulator holds Python's lock.
"""

import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

import numpy as np

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import atari, screens
from dqn_pl.envs.atari import AtariEnv
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.spec import Spec
from dqn_pl.support.errors import RunError
from dqn_pl.support.signals import STOP_SIGNALS

# Not multiprocessing's own processes, which would run a user's script again.
_PROGRAM = "import sys; sys.path = sys.argv[2:]; from dqn_pl.envs.remote import serve; serve()"
_ROOT = str(Path(__file__).parents[2])


def _emulator_code() -> list[dict[str, Any]]:
    places = vars(AtariEnv), vars(atari), vars(screens), screens.RESIZERS
    return [{name: value for name, value in place.items() if callable(value)} for place in places]


_AS_IMPORTED = _emulator_code()


def is_emulator_patched() -> bool:
    """Whether this process has replaced any of the emulator's code, which another would not see."""
    return _emulator_code() != _AS_IMPORTED


def start_process(config: EnvConfig, seeds: Sequence[int], spec: Spec) -> list["RemoteAtariEnv"]:
    """An environment for each seed, all in one new process, which ends when any is closed."""
    pipes, far_ends = zip(*(Pipe() for _ in seeds), strict=True)
    descriptors = [end.fileno() for end in far_ends]
    # Ctrl-C and Slurm signal every process, and the run needs this one until it has saved.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, ",".join(map(str, descriptors)), *sys.path, _ROOT],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or an idle thread for each core
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        for end in far_ends:
            end.close()
    return [
        RemoteAtariEnv(config, seed, spec, pipe, process)
        for seed, pipe in zip(seeds, pipes, strict=True)
    ]


class RemoteAtariEnv(Env):
    """Plays and saves exactly as an `AtariEnv`. The stack and the episode's record stay here."""

    def __init__(
        self,
        config: EnvConfig,
        seed: int,
        spec: Spec,
        pipe: Connection,
        process: subprocess.Popen[bytes],
    ) -> None:
        super().__init__(config, seed)
        self.spec, self.process, self._pipe, self._step_begun = spec, process, pipe, False
        self._end = weakref.finalize(self, _end, pipe, process)
        self._send(config, seed)

    def _send(self, *message: Any) -> None:
        if self._pipe.closed:
            raise RunError("The emulators' processes ended with the last fit. Make a new DQNData.")
        with suppress(ConnectionError):  # reported when its answer is due
            self._pipe.send(message)

    def _request(self, method: str, *arguments: Any) -> None:
        self._send(method, arguments, self.score, self.frames)

    def _answer(self) -> Any:
        try:
            answer, self.score, self.frames = self._pipe.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            raise RunError(f"An emulator's process ended with status {status}.") from None
        return answer

    def _ask(self, method: str, *arguments: Any) -> Any:
        self._request(method, *arguments)
        return self._answer()

    def begin_step(self, action: int) -> None:
        self._request("_advance", action, self._frames_to_play())
        self._step_begun = True

    def _advance(self, action: int, frames: int) -> Step:
        if not self._step_begun:
            self.begin_step(action)
        self._step_begun = False
        step: Step = self._answer()
        return step

    def _start(self) -> np.ndarray:
        return np.asarray(self._ask("_start"))

    def render(self) -> np.ndarray:
        return np.asarray(self._ask("render"))

    def _snapshot(self) -> dict[str, Any]:
        return dict(self._ask("_snapshot"))

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        self._ask("_rewind", snapshot)

    def close(self) -> None:
        self._step_begun = False
        self._end()


def _end(pipe: Connection, process: subprocess.Popen[bytes]) -> None:
    pipe.close()
    process.kill()
    process.wait()


def serve() -> None:
    """The other process. It ends when a pipe closes, however the run ended."""
    pipes = [Connection(int(descriptor)) for descriptor in sys.argv[1].split(",")]
    with suppress(EOFError, ConnectionError):
        envs: dict[Any, AtariEnv] = {pipe: AtariEnv(*pipe.recv()) for pipe in pipes}
        while True:
            ready = wait(pipes)
            for pipe in filter(ready.__contains__, pipes):  # in the order of the actor's reading
                env = envs[pipe]
                method, arguments, env.score, env.frames = pipe.recv()
                # A step fits in even macOS's 8 kB, so an unread one holds up no other pipe.
                pipe.send((getattr(env, method)(*arguments), env.score, env.frames))
