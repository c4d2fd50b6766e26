"""Uploads runs afterwards, from their folders alone."""

from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination, recall
from dqn_pl.tracking.history import Line, RecordReader
from dqn_pl.tracking.messages import Failed, Synced
from dqn_pl.tracking.upload import NOT_THIS_MACHINE, Subject, Upload

_ROW_BYTES = 300
_SLOW_BYTES_A_SECOND = 100_000


def sync(command: Connection, folders: list[Path], asked: Destination) -> None:
    """Sends its setup, and then for each run the fractions done and a Synced or a Failed."""
    setup = client.set_up("sync")
    command.send(setup)
    if not setup.logged_in:
        return
    for run in map(RunFolder, folders):
        try:
            command.send(_sync_run(command, run, asked.over(recall(run)).over(setup.chosen)))
        except Exception as error:
            command.send(Failed.by(error))
            if isinstance(error, client.UnreachableError):  # every other run would wait as long
                return


def _sync_run(command: Connection, run: RunFolder, destination: Destination) -> Synced:
    summary = _summary(run)  # first: a live run's summary must not get ahead of its rows
    lines = RecordReader(run).read(complete=True)
    with Upload(Subject.of(run), destination) as upload:
        upload.connect()
        missing = upload.missing(lines)
        if missing or not upload.is_current(summary):
            size = sum(line.video.stat().st_size if line.video else _ROW_BYTES for line in lines)
            seconds = client.FINISH_SECONDS + size / _SLOW_BYTES_A_SECOND
            upload.open(client.settings().finish_timeout or seconds, **NOT_THIS_MACHINE)
            upload.send(_with_progress(missing, command))
            upload.finish(summary, int(not summary or summary["diverged"]))
        return Synced(len(missing), upload.url)


def _with_progress(lines: list[Line], command: Connection) -> Iterator[Line]:
    for index, line in enumerate(lines, start=1):
        yield line
        if index % 100 == 0:
            command.send(index / len(lines))


def _summary(run: RunFolder) -> dict[str, Any]:
    """Nothing for a run that is on its way, as an extended run with an older result is."""
    diverged = run.diverged.exists()
    if not diverged and not run.is_finished(run.read_config().total_steps):
        return {}
    return (run.outcome() or {}) | {"diverged": diverged}
