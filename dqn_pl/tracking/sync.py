"""Uploads runs afterwards, from their folders alone. It needs an online `client.session`."""

from collections.abc import Callable
from typing import Any

from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal
from dqn_pl.support.errors import RunError
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination, recall
from dqn_pl.tracking.history import RecordReader
from dqn_pl.tracking.upload import NOT_THIS_MACHINE, Upload

_ROW_BYTES = 300
_SLOW_BYTES_A_SECOND = 100_000


def sync_runs(runs: list[RunFolder], asked: Destination, say: Callable[[str], object]) -> None:
    """Goes on past a run that fails, and raises at the end."""
    failures = 0
    for number, run in enumerate(runs, start=1):
        try:
            with terminal.console().status(f"Uploading run {number:,} of {len(runs):,}"):
                new, url = _sync_run(run, asked)
        except client.UnavailableError:  # every other run would wait as long
            raise
        except Exception as error:
            terminal.complain(f"{run.path}: {client.one_line(error)}")
            failures += 1
        else:
            sent = terminal.plural(new, "new row") if new else "up to date"
            say(f"[{number}/{len(runs)}] {run.path}: {sent}, {url}")
    if failures:
        raise RunError(f"{failures:,} of {terminal.plural(len(runs), 'run')} did not upload.")


def _sync_run(run: RunFolder, asked: Destination) -> tuple[int, str]:
    """Returns how many lines were new, and the run's link."""
    summary = _summary(run)  # first: a live run's summary must not get ahead of its rows
    lines = RecordReader(run).read()
    with Upload.of_run(run, asked.over(recall(run)).over(client.chosen_destination())) as upload:
        upload.connect()
        if upload.is_current(lines, summary):
            return 0, upload.url
        size = sum(line.video.stat().st_size if line.video else _ROW_BYTES for line in lines)
        upload.open("train", size / _SLOW_BYTES_A_SECOND, **NOT_THIS_MACHINE)
        new = upload.send(lines)
        upload.finish(summary, int(not summary or summary["diverged"]))
        return new, upload.url


def _summary(run: RunFolder) -> dict[str, Any]:
    """Nothing for a run that is on its way, as an extended run with an older result is."""
    diverged = run.diverged.exists()
    if not diverged and not run.is_finished(run.read_config().total_steps):
        return {}
    return (run.outcome() or {}) | {"diverged": diverged}
