"""Uploads a run while it trains. This is the other end of `live.LiveUpload`."""

import os
import signal
from multiprocessing.connection import Connection

from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination
from dqn_pl.tracking.history import RecordReader
from dqn_pl.tracking.messages import Connected, Failed
from dqn_pl.tracking.upload import BusyError, Subject, Upload

_POLL_SECONDS = 0.5
_RECONNECT_SECONDS = 30


class _LastSave:
    """Finds how much of the record is saved: its length just before last.ckpt was replaced."""

    def __init__(self, run: RunFolder, saved_bytes: int) -> None:
        self._run, self._saved, self._length = run, saved_bytes, saved_bytes
        self._stamp = self._read_stamp()

    def _read_stamp(self) -> int:
        return self._run.last.stat().st_mtime_ns if self._run.last.exists() else 0

    def record_bytes(self) -> int:
        length = self._run.metrics.stat().st_size if self._run.metrics.exists() else 0
        if (stamp := self._read_stamp()) != self._stamp:
            self._saved, self._stamp = self._length, stamp
        self._length = length
        return self._saved


def follow(trainer: Connection, our_mode: str) -> None:
    setup = client.set_up(our_mode)
    trainer.send(setup)
    folder, earlier_bytes, only_saved_rows = trainer.recv()
    run = RunFolder(folder)
    record, last_save = RecordReader(run), _LastSave(run, earlier_bytes)
    with Upload(Subject.of(run), Destination.read(folder)) as upload:
        if setup.mode == "offline":
            record.read(earlier_bytes)  # an earlier start's files hold these rows
        elif not _connect(upload, trainer):
            return
        upload.open(
            setup.finish_seconds,
            x_stats_pid=os.getppid(),
            stop_fn=lambda: os.kill(os.getppid(), signal.SIGINT),  # W&B's Stop button
        )
        if setup.mode == "online":
            trainer.send(Connected(upload.url))
        while not trainer.poll(_POLL_SECONDS):
            lines = record.read(last_save.record_bytes() if only_saved_rows else None)
            upload.send(upload.missing(lines))
        summary, exit_code = trainer.recv()
        if only_saved_rows and exit_code == 1 and not summary:  # a crash, which saved nothing
            lines = record.read(last_save.record_bytes())
        else:
            lines = record.read(complete=True)
        upload.send(upload.missing(lines))
        upload.finish(summary, exit_code)


def _connect(upload: Upload, trainer: Connection) -> bool:
    """Keeps trying until training ends."""
    while True:
        try:
            upload.connect()
        except (client.UnreachableError, BusyError) as error:
            trainer.send(Failed.by(error))
            if trainer.poll(_RECONNECT_SECONDS):
                return False
        else:
            return True
