"""Signals as a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dqn_pl.support.errors import Stopped, StopRequestedError

# Slurm warns with the signal that the job asks for: USR1 by custom, USR2 under submitit.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
STOP_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def stop_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    # nohup ignores SIGHUP so that the run outlives its terminal.
    return [s for s in STOP_SIGNALS if s.name != "SIGHUP" or signal.getsignal(s) != signal.SIG_IGN]


class StopRequest:
    """Call it to ask whether a signal has come."""

    def __init__(self) -> None:
        self.signal_number = 0

    def __call__(self) -> bool:
        return self.signal_number != 0

    def _note(self, number: int, _frame: Any) -> None:
        self.signal_number = self.signal_number or number

    def install(self) -> dict[signal.Signals, Any]:
        return {number: signal.signal(number, self._note) for number in stop_signals()}

    @contextmanager
    def listening(self) -> Iterator[None]:
        previous = self.install()
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    @contextmanager
    def ending_with(self, message: str) -> Iterator[None]:
        """Work inside that gives way to the request ends the command with this message."""
        try:
            yield
        except StopRequestedError:
            raise Stopped(self.signal_number, message) from None
