"""Uploads a run while it trains. This is the process that `live.LiveUpload` starts.

Each message is a line of JSON. It hears where the record is, its saved length, and the summary.
It says "mode" or "refused", then any of "link", "trouble" and "stop", and last "done".
"""

import json
import os
import signal
import sys
import threading
from concurrent.futures import Future, wait
from typing import Any

from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.errors import InputError, RunError
from dqn_pl.support.signals import STOP_SIGNALS
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination
from dqn_pl.tracking.history import RecordReader
from dqn_pl.tracking.upload import Upload

_POLL_SECONDS = 0.5
_RECONNECT_SECONDS = 30


def _say(*message: Any) -> None:
    print(json.dumps(message), flush=True)


def _listen(saved: list[int], ending: Future[Any]) -> None:
    for message in map(json.loads, sys.stdin):
        if len(message) == 1:
            saved[:] = message
        else:
            ending.set_result(message)
    # Training is gone. The client's own exit would upload on, and could meet a resumed run.
    os._exit(0)


def _follow(mode: str, folder: str, earlier_bytes: int, trainer_pid: int, only_saved: bool) -> None:
    run, saved, ending = RunFolder(folder), [earlier_bytes], Future[Any]()
    threading.Thread(target=_listen, args=[saved, ending], daemon=True).start()
    destination = Destination.read(run.path).over(client.chosen_destination())
    destination.write(run.path)  # for a later `sync`, in a shell without these variables
    # Offline, an earlier start's files hold the earlier rows. Online, the ledger knows.
    record = RecordReader(run, earlier_bytes if mode == "offline" else 0)
    with Upload.of_run(run, destination) as upload:
        while mode == "online":
            try:
                upload.connect()
                break
            except RunError as error:
                _say("trouble", str(error))
                if wait([ending], _RECONNECT_SECONDS).done:
                    return
        upload.open(
            "train",
            x_stats_pid=trainer_pid,
            x_file_stream_retry_wait_max_seconds=10,  # so that an outage's end is seen in time
            stop_fn=lambda: _say("stop"),  # W&B's Stop button
        )
        _say("link", upload.url)
        while not wait([ending], _POLL_SECONDS).done:
            upload.send(record.read(saved[0] if only_saved else None))
        summary, exit_code = ending.result()
        upload.send(record.read(saved[0] if only_saved and not summary else None))
        upload.finish(summary, exit_code)


if __name__ == "__main__":
    for number in STOP_SIGNALS:  # Slurm signals every process of a job
        signal.signal(number, signal.SIG_IGN)
    try:
        _say("mode", mode := client.start(sys.argv.pop()), client.finish_seconds())
        _follow(mode, *json.loads(input()))
    except Exception as error:
        _say("refused" if isinstance(error, InputError) else "trouble", client.one_line(error))
    _say("done")
    os._exit(0)
