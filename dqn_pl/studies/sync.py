"""Uploads runs and sweeps to W&B from their folders."""

import io
import tempfile
from collections.abc import Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.discovery import discover
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError, RunError
from dqn_pl.tracking.destination import Destination, begun_trials
from dqn_pl.tracking.messages import NOT_LOGGED_IN, Failed, Setup, Synced
from dqn_pl.tracking.process import ClientProcess


def sync(folders: Sequence[Path], keys: WandbConfig) -> None:
    runs, sweeps = _find(folders)
    whole = _upload(runs, Destination.of_keys(keys))
    unsaved = [str(sweep.path) for sweep in sweeps if whole and not _compare(sweep)]
    if whole < len(runs):
        raise RunError(
            f"{len(runs) - whole:,} of {terminal.plural(len(runs), 'run')} did not upload."
            " Nothing is lost; run the same command to try again."
        )
    if unsaved:
        raise RunError(f"The runs are uploaded, but no view of {', '.join(unsaved)} was saved.")


def _find(folders: Sequence[Path]) -> tuple[list[Path], list[StudyFolder]]:
    """Every run that has begun, and the sweeps that they belong to."""
    for folder in folders:
        if not any(discover([folder])):
            raise InputError(f"{folder} holds no run and no sweep.")
    sweeps, runs = discover(folders)
    trials = {sweep: begun_trials(sweep) for sweep in sweeps}
    runs += [run for begun in trials.values() for run in begun]
    return [run.path for run in runs], [sweep for sweep in sweeps if trials[sweep]]


def _upload(runs: list[Path], asked: Destination) -> int:
    """Returns how many of them W&B now holds whole."""
    console, tried, whole = terminal.console(), 0, 0
    columns = BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with closing(ClientProcess("sync", runs, asked)) as job, bar:
        task, is_set_up = bar.add_task("Connecting", total=len(runs)), False
        for message in job.messages(None):
            match message:
                case Setup(mode="disabled"):
                    raise InputError("W&B is disabled. Run `wandb enabled`, and unset WANDB_MODE.")
                case Setup(logged_in=False):
                    raise InputError(f"Cannot upload: {NOT_LOGGED_IN}")
                case Setup():
                    is_set_up = True
                case Failed(reason) if not is_set_up or tried == len(runs):
                    raise RunError(f"W&B: {reason}.")
                case Failed(reason):
                    terminal.complain(f"{runs[tried]}: {reason}.")
                    tried += 1
                case Synced(lines, url):
                    sent = terminal.plural(lines, "new row") if lines else "up to date"
                    console.print(f"[{tried + 1}/{len(runs)}] {runs[tried]}: {sent}, {url}")
                    tried, whole = tried + 1, whole + 1
            done = tried + (message if isinstance(message, float) else 0)
            bar.update(task, completed=done, description=f"{tried:,}/{len(runs):,} runs")
    return whole


def _compare(sweep: StudyFolder) -> bool:
    from dqn_pl.report import write_report  # only a sweep pays for matplotlib
    from dqn_pl.studies.publish import publish

    with tempfile.TemporaryDirectory() as scratch:  # the sweep's own report stays as it is
        with redirect_stdout(io.StringIO()):
            report = write_report([sweep.path], Path(scratch))
        return publish(report, sweep, "sync")
