"""Uploads runs afterwards, from their folders alone."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal, wandb_client
from dqn_pl.tracking.connection import RateLimitError, UnavailableError
from dqn_pl.tracking.destination import Destination, recall
from dqn_pl.tracking.upload import Upload

_RATE_LIMIT_PAUSES = 1, 5, 15, 30, *[60] * 10  # seconds


def patiently(work: Callable[[], Any]) -> Any:
    """Waits out a rate limit. Each try has a session, as a failed start blocks its run's id."""
    for pause in _RATE_LIMIT_PAUSES:
        try:
            with wandb_client.online_session():
                return work()
        except RateLimitError as error:
            terminal.say(f"{error} Trying again in {terminal.plural(pause, 'second')}.")
            time.sleep(pause)
    raise RateLimitError("W&B still limits the rate of your requests. Try again later.")


def sync_runs(runs: list[RunFolder], asked: Destination, quiet: bool = False) -> int:
    """Goes on past a run that fails, and returns how many did."""
    failures = 0
    for number, run in enumerate(runs, start=1):
        try:
            with terminal.console().status(f"Uploading run {number:,} of {len(runs):,}"):
                outcome = patiently(partial(_sync_run, run, asked))
        except UnavailableError:  # every other run would wait as long
            raise
        except Exception as error:
            terminal.complain(f"{run.path}: {wandb_client.one_line(error)}")
            failures += 1
        else:
            if not quiet:
                terminal.say(f"[{number}/{len(runs)}] {run.path}: {outcome}")
    return failures


def _sync_run(run: RunFolder, asked: Destination) -> str:
    with Upload(run, asked.over(recall(run)), "online", is_live=False) as upload:
        upload.start()
        upload.end()
    sent = terminal.plural(upload.new_rows, "new row") if upload.new_rows else "up to date"
    return f"{sent}, {upload.run.url}"
