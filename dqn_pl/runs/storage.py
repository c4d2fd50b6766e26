"""Files that are whole or absent, and that carry a format version."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from dqn_pl.support.errors import InputError, RunError

FORMAT_VERSION = 4
PARTIAL = ".partial"
LOCK = ".lock"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failed read into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failed write into a message."""
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes `path`'s place, synced to disk, only if all goes well."""
    partial = path.with_name(f".{path.stem}{PARTIAL}{path.suffix}")  # writers go by the suffix
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            _sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        _sync(path.parent)


@contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    with replacing(path) as partial:
        partial.unlink(missing_ok=True)  # a killed process's would keep its own mode
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file


def _sync(path: Path) -> None:
    if path.is_dir() and os.name != "posix":  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str, private: bool = False) -> None:
    with atomic_file(path, 0o600 if private else 0o666) as file:
        file.write(text.encode())


def finite(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity; they become null."""
    return {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()
    }


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    version = {"format_version": FORMAT_VERSION}  # first in the file, and over an older one
    write_text(path, json.dumps(version | finite(content) | version, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}") from error
    check_version(content, path)
    return content


def check_version(content: Any, path: Path) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by dqn_pl: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this dqn_pl reads"
            f" ({FORMAT_VERSION}). Upgrade dqn_pl."
        )


def refuse_foreign(folder: Path, marker: Path, key: str) -> None:
    """A folder is usable if it is ours, empty or absent."""
    try:
        if marker.exists() or not folder.exists():
            return
        if not folder.is_dir():
            raise InputError(f"{folder} is a file. Choose another {key}.")
        if any(path.name != LOCK and PARTIAL not in path.name for path in folder.iterdir()):
            raise InputError(f"{folder} holds other things. Choose another {key}.")
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}.") from error


def is_locked(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0.05):  # another look may hold it for a moment
            return False
    except OSError as error:
        return isinstance(error, Timeout)


@contextmanager
def locked(folder: Path, wait_seconds: float = 0.2) -> Iterator[None]:
    """Creates and holds the folder. The system drops the lock when its holder dies.

    It always waits a moment, as `dqn-pl runs` takes the lock for an instant to test it.
    """
    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise InputError(f"{folder} is in use: another process is running there.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
