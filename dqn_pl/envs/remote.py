"""Environments in other processes, so that several can step at once.

Threads would not do: the emulator holds Python's lock.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import atari, screens
from dqn_pl.envs.atari import AtariEnv
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.spec import Spec
from dqn_pl.support.errors import RunError
from dqn_pl.support.signals import STOP_SIGNALS

# Not multiprocessing's own processes, which would run a user's script again. The answers keep the
# standard output to themselves, and whatever a library prints goes with the errors.
_PROGRAM = """
import os, sys
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path = sys.argv[1:]
from dqn_pl.envs.remote import serve
serve(sys.stdin.buffer, answers)
"""
_ROOT = str(Path(__file__).parents[2])


def _emulator_code() -> list[dict[str, Any]]:
    places = vars(AtariEnv), vars(atari), vars(screens), screens.RESIZERS
    return [{name: value for name, value in place.items() if callable(value)} for place in places]


_AS_IMPORTED = _emulator_code()


def is_emulator_patched() -> bool:
    """Whether this process has replaced any of the emulator's code, which another would not see."""
    return _emulator_code() != _AS_IMPORTED


@contextmanager
def _deaf_to_signals() -> Iterator[dict[str, Any]]:
    """Options for Popen. Ctrl-C and Slurm signal every process, and a run needs these to save."""
    if sys.platform == "win32":
        yield {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # a child inherits this
        try:
            yield {}
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Emulators:
    """Another process. It gets its environments' requests together, and answers them together."""

    def __init__(self, config: EnvConfig, seeds: Sequence[int]) -> None:
        with _deaf_to_signals() as options:
            self.process: Any = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *sys.path, _ROOT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or an idle thread for each core
                **options,
            )
        self.close = weakref.finalize(self, _end, self.process)
        self._count = len(seeds)
        self._requests: dict[int, Any] = {}
        self._answers: dict[int, Any] = {}
        self._send((config, seeds))

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # reported when its answer is due
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def _send_requests(self) -> None:
        if self._requests:
            self._send(self._requests)
            self._requests = {}

    def request(self, index: int, *request: Any) -> None:
        if not self.close.alive:
            raise RunError("The emulators' processes ended with the last fit. Make a new DQNData.")
        self._requests[index] = request
        if len(self._requests) == self._count:
            self._send_requests()

    def answer(self, index: int) -> Any:
        self._send_requests()
        while index not in self._answers:
            try:
                self._answers |= pickle.load(self.process.stdout)
            except (EOFError, pickle.UnpicklingError):
                self.process.communicate()  # which closes its input, so that a live one ends too
                status = self.process.returncode
                raise RunError(f"An emulator's process ended with status {status}.") from None
        return self._answers.pop(index)


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # which closes the pipes, and waits
        process.kill()


def start_process(config: EnvConfig, seeds: Sequence[int], spec: Spec) -> list["RemoteAtariEnv"]:
    """An environment for each seed, all in one new process, which ends when any is closed."""
    emulators = _Emulators(config, seeds)
    return [RemoteAtariEnv(config, seed, spec, emulators, i) for i, seed in enumerate(seeds)]


class RemoteAtariEnv(Env):
    """Plays and saves exactly as an `AtariEnv`. The stack and the episode's record stay here."""

    def __init__(
        self, config: EnvConfig, seed: int, spec: Spec, emulators: _Emulators, index: int
    ) -> None:
        super().__init__(config, seed)
        self.spec, self._emulators, self._index = spec, emulators, index
        self._has_begun = False  # whether the next step or load was already requested

    @property
    def process(self) -> Any:
        return self._emulators.process

    def _request(self, method: str, *arguments: Any) -> None:
        self._emulators.request(self._index, method, arguments, self.score, self.frames)

    def _answer(self) -> Any:
        answer, self.score, self.frames = self._emulators.answer(self._index)
        return answer

    def _ask(self, method: str, *arguments: Any) -> Any:
        self._request(method, *arguments)
        return self._answer()

    def begin_step(self, action: int) -> None:
        self._request("_advance", action, self._frames_to_play())
        self._has_begun = True

    def _advance(self, action: int, frames: int) -> Step:
        if not self._has_begun:
            self.begin_step(action)
        self._has_begun = False
        step: Step = self._answer()
        return step

    def begin_loading(self, state: dict[str, Any]) -> None:
        self._request("replay_episode", state)
        self._has_begun = True

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        if not self._has_begun:
            self.begin_loading(state)
        self._has_begun = False
        is_exact, self.stack, self.actions, self._beginning = self._answer()
        return bool(is_exact)

    def _start(self) -> np.ndarray:
        return np.asarray(self._ask("_start"))

    def render(self) -> np.ndarray:
        return np.asarray(self._ask("render"))

    def _snapshot(self) -> dict[str, Any]:
        return dict(self._ask("_snapshot"))

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        self._ask("_rewind", snapshot)

    def close(self) -> None:
        self._has_begun = False
        self._emulators.close()


class _ServedEnv(AtariEnv):
    def replay_episode(self, state: dict[str, Any]) -> tuple[Any, ...]:
        """With all that its `RemoteAtariEnv` keeps of an episode."""
        return self.load_state_dict(state), self.stack, self.actions, self._beginning


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    """The other process. It ends when a pipe closes, however the run ended."""
    with suppress(EOFError, BrokenPipeError):
        config, seeds = pickle.load(requests)
        envs = [_ServedEnv(config, seed) for seed in seeds]
        while True:
            results = {}
            for index, (method, arguments, score, frames) in pickle.load(requests).items():
                env = envs[index]
                env.score, env.frames = score, frames
                results[index] = getattr(env, method)(*arguments), env.score, env.frames
            pickle.dump(results, answers)
            answers.flush()
