"""Makes a sweep's comparison in W&B: a saved view of its runs, and a run that holds its report."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import wandb

from dqn_pl.config import identity
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support import terminal, wandb_client
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import upload
from dqn_pl.tracking.connection import Connection
from dqn_pl.tracking.destination import (
    Destination,
    begun_trials,
    fitting_group,
    how_to_upload,
    recall,
)
from dqn_pl.tracking.sync import patiently, sync_runs
from dqn_pl.tracking.view import saved_view

_MOST_PRIVATE_FIRST = ["disabled", "offline", "auto", "online"]


class Report(Protocol):
    """What `report.write_report` returns. Each table begins with its header."""

    trials: list[list[Any]]
    cells: list[list[Any]]
    figures: dict[str, Path]


def publish(sweep: StudyFolder, report: Report, keys: Sequence[WandbConfig]) -> None:
    """The end of a sweep. It first sends whatever an outage has kept from its trials."""
    our_mode = min((each.mode for each in keys), key=_MOST_PRIVATE_FIRST.index)
    if our_mode == "disabled" or not begun_trials(sweep):
        return
    try:
        with wandb_client.session():
            mode = wandb_client.choose_mode(our_mode)
            if mode == "offline":
                compare(sweep, report, mode)
                terminal.say(f"W&B: offline; {how_to_upload(sweep.path)}")
        if mode == "online":
            sync_runs([run for run in begun_trials(sweep) if not _has_arrived(run)], Destination())
            terminal.say(f"W&B: {patiently(partial(compare, sweep, report, mode))}")
    except Exception as error:  # the study's own result does not depend on W&B
        reason = wandb_client.one_line(error)
        terminal.complain(f"W&B: {reason} Nothing is lost; {how_to_upload(sweep.path)}")


def _has_arrived(run: RunFolder) -> bool:
    with suppress(InputError):  # `sync_runs` names the damage
        return Destination.read(run.path).confirmed == upload.fingerprint(run)
    return False


def compare(sweep: StudyFolder, report: Report, mode: str) -> str | None:
    """Returns the view's link, if it is online. Call it in a session, once a trial has begun."""
    manifest, trials = sweep.read(), _destinations(begun_trials(sweep))
    shared = trials[0].model_dump(include={"project", "entity", "group", "tags"})
    chosen = Destination(**shared).over(Destination.read(sweep.path))
    name = manifest.name
    defaults = Destination(run_id=manifest.wandb_id, name=f"{name} summary", group=name)
    tables = {"results": report.trials, "table": report.cells}
    contents = identity.fingerprint(str(tables))
    with Connection(sweep.path, chosen, defaults, mode, is_live=False) as connection:
        connection.open("summary", config={})
        is_new = connection.run.summary.get("report") != contents
        if is_new:
            row: dict[str, Any] = {key: _table(*rows) for key, rows in tables.items()}
            row |= {key: wandb.Image(str(path)) for key, path in report.figures.items()}
            connection.log(row | {"report": contents}, connection.next_step)
        connection.finish({}, 0)
        if mode == "offline":
            return None
        if is_new:
            connection.confirm({}, 0)
    own_group = wandb.setup().settings.run_group or name
    return saved_view(sweep, sorted({fitting_group(trial.group or own_group) for trial in trials}))


def _destinations(runs: list[RunFolder]) -> list[Destination]:
    """A damaged trial must not cost the others their comparison."""
    found = []
    for run in runs:
        with suppress(InputError):
            found.append(recall(run))
    return found or [Destination()]


def _table(columns: list[Any], *rows: list[Any]) -> wandb.Table:
    # Mixed types, because a varied key may be a number in one trial and null in another.
    return wandb.Table(list(columns), list(rows), allow_mixed_types=True)
