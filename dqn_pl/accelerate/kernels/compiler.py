"""Builds the kernels for this CPU, and keeps the builds in the user's cache folder."""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import re
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-pthread", "-fPIC"]
if platform.machine() == "x86_64":  # on Arm the vector instructions are the default
    _FLAGS.append("-march=native")
_DIGEST_BYTES = hashlib.sha256().digest_size

_Addresses = ctypes.c_void_p * 12


def can_read(*tensors: torch.Tensor) -> bool:
    """Whether these are float32 in main memory, and torch is not recording a graph."""
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return False
    if torch._C._are_functorch_transforms_active():
        return False
    return all([tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors])  # noqa: C419 - faster


def address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def addresses(*tensors: torch.Tensor) -> "ctypes.Array[ctypes.c_void_p]":
    """Up to twelve pointers, padded with nulls."""
    return _Addresses(*[tensor.data_ptr() for tensor in tensors])


def switched_off() -> bool:
    """`DQN_PL_KERNELS=0` leaves all the work to plain torch: no C kernels and no CUDA graphs."""
    return os.environ.get("DQN_PL_KERNELS") == "0"


def load(name: str, *constants: str) -> ctypes.CDLL | None:
    """The kernel `name`.c with these `MACRO=value`, or None if it is off or cannot be built.

    The first answer stands for the life of the process, so a run never changes its kernels.
    """
    if switched_off():
        return None
    return _load(_compiler(), name, constants)


def fingerprint() -> str:
    """Names all that decides a kernel's rounding. Call it only once `load` has given a kernel."""
    target = _target(_compiler())
    version = re.search(r'__VERSION__ "(.*)"', target)
    return f"{_digest(target)[:12]}, compiler {version[1] if version else 'unknown'}"


def _compiler() -> str:
    return os.environ.get("CC") or "cc"


@functools.cache
def _load(compiler: str, name: str, constants: tuple[str, ...]) -> ctypes.CDLL | None:
    pool = None if name == "pool" else _load(compiler, "pool", ())
    if pool is None and name != "pool":
        return None
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            # A private copy: on a network drive, a library that is replaced in use kills the run.
            library = Path(folder, f"{name}.so")
            _fetch_or_build(compiler, name, constants, library)
            kernel = ctypes.CDLL(str(library))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", "").strip().splitlines() or [str(error)]
        reason = next((line for line in said if "error" in line), said[0])
        lost = "the C kernels" if name == "pool" else f"the C kernel {name}.c"
        log.warning(f"{compiler} could not build {lost}, so slower code stands in: {reason}")
        return None
    if pool is not None:
        run_tasks = ctypes.cast(pool.share_tasks, ctypes.c_void_p)
        ctypes.c_void_p.in_dll(kernel, "run_tasks").value = run_tasks.value
    return kernel


def _fetch_or_build(compiler: str, name: str, constants: tuple[str, ...], library: Path) -> None:
    """A cached build is its checksum followed by the library. One that fails it is built again."""
    defines = [f"-D{constant}" for constant in constants]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    key = _digest(_target(compiler), *defines, *platform.libc_ver())
    cached = Path(home, "dqn_pl", "kernels", f"{name}-{key[:32]}")
    with suppress(OSError):
        stored = cached.read_bytes()
        checksum, built = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if checksum == hashlib.sha256(built).digest():
            library.write_bytes(built)
            return
    _run(compiler, *defines, "-shared", str(_SOURCES / f"{name}.c"), "-o", str(library), "-lm")
    built = library.read_bytes()
    with suppress(OSError):  # without a writable cache, each process builds its own
        cached.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            whole = Path(folder, name)
            whole.write_bytes(hashlib.sha256(built).digest() + built)
            whole.replace(cached)


@functools.cache
def _target(compiler: str) -> str:
    """The compiler's own macros, which give its version and the CPU's instruction sets."""
    macros = _run(compiler, "-dM", "-E", "-x", "c", os.devnull)
    return "\n".join([*shlex.split(compiler)[1:], *sorted(macros.splitlines())])


def _digest(*parts: str) -> str:
    sources = [path.read_text() for path in sorted(_SOURCES.glob("*.[ch]"))]
    return hashlib.sha256("\0".join([*sources, *_FLAGS, *parts]).encode()).hexdigest()


def _run(compiler: str, *arguments: str) -> str:
    return subprocess.run(
        [*shlex.split(compiler), *_FLAGS, *arguments],
        check=True,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,  # or a Ctrl-C meant for the run would cost it the kernel
    ).stdout
