"""How a kernel is compiled: on its first call, for this CPU, and into Numba's cache."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from dqn_pl.support import terminal

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
# Without its runtime Numba cannot make arrays, but neither does it count references to them, which
# would cost more than the arithmetic.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def switched_off() -> bool:
    """`DQN_PL_KERNELS=0` leaves the networks and the optimiser to plain torch."""
    return os.environ.get("DQN_PL_KERNELS") == "0"


def fingerprint() -> str:
    """Names what decides the kernels' rounding, apart from the CPU."""
    return f"{_DIGEST}, Numba {numba.__version__}"


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It runs without Python's lock."""
    # Numba's cache goes by name, and would not notice an edit to a function in another file.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled: Function = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        compiled = numba.njit(**_OPTIONS)(function)
    return compiled


def routine(function: Function) -> Function:
    """Compiles a function that only kernels call."""
    compiled: Function = register_jitable(**_OPTIONS)(function)
    return compiled


def inlined(function: Function) -> Function:
    """As `routine`, for an inner loop, where a call would take its sums out of the registers."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    return compiled


@functools.cache
def _announce() -> None:
    terminal.complain("Compiling the kernels for this CPU. It takes some seconds, once.")


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
