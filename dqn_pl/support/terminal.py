"""Text for the terminal."""

import datetime
import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, TextIO

from rich.console import Console
from rich.progress import Progress


class _SafeStream:
    """A stream whose reader may go away, as `tee` does at Ctrl-C, while the run still must save."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def console() -> Console:
    """Users' names and paths are printed as they are: never as markup, never wrapped."""
    file: Any = _SafeStream(sys.stdout)
    return Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: str) -> None:
    console().print(text)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts work done. A terminal gets a bar, and a log some lines."""
    out, said_at = console(), time.monotonic()
    with Progress(console=out, transient=True, disable=not out.is_interactive) as bar:
        task = bar.add_task(label, total=total)

        def advance(count: int) -> None:
            nonlocal said_at
            bar.advance(task, count)
            if bar.disable and time.monotonic() - said_at > 10:
                said_at = time.monotonic()
                out.print(f"{label}: {bar.tasks[0].percentage:.0f}%")

        if bar.disable:
            out.print(f"{label}.")
        yield advance


def complain(text: str) -> None:
    _SafeStream(sys.stderr).write(f"{text}\n")


def quoted(word: object) -> str:
    """One word of a command, in a form that sh, zsh, cmd.exe and PowerShell all read alike."""
    text = word.as_posix() if isinstance(word, PurePath) else str(word)
    if re.fullmatch(r"[\w./-][\w./:=+-]*", text):
        return text
    if not re.search(r'[$`"!\\]', text):
        return f'"{text}"'
    # Shells disagree about these characters, so the form is that of this system's.
    if os.name == "nt":
        return '"' + text.replace('"', '""') + '"'
    return shlex.quote(text)


def command(*words: object) -> str:
    """A command of ours that the user can paste."""
    return " ".join(["python -m dqn_pl", *map(quoted, words)])


@contextmanager
def errors_only(*libraries: str) -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1):.3g} MB"


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e10))))


def number(value: float | None) -> str:
    """With one decimal, or with more if three significant figures need them."""
    if value is None:
        return "-"
    if value == 0 or 10 <= abs(value) < 1e7:
        return f"{value:z,.1f}"
    return f"{value:#.3g}"
