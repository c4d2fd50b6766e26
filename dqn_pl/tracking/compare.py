"""Makes a sweep's comparison in W&B: a saved view of its runs, and a run that holds its report."""

import re
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import wandb

from dqn_pl.config import identity
from dqn_pl.runs.study import Manifest, StudyFolder
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination, begun_trials, fitting_group, recall
from dqn_pl.tracking.history import Line
from dqn_pl.tracking.messages import Connected, Failed
from dqn_pl.tracking.upload import NOT_THIS_MACHINE, Subject, Upload

_SECTIONS = {
    "Score": {"eval/score_mean": "Evaluation score", "train/score": "Training score"},
    "Q": {"eval/held_out_max_q": "Max Q on held-out states", "train/q_mean": "Q in minibatches"},
    "Loss": {"train/loss": "Loss"},
}
_MOST_CURVES = 100


def compare(
    command: Connection,
    our_mode: str,
    folder: Path,
    tables: dict[str, list[list[Any]]],
    figures: dict[str, Path],
) -> None:
    """Sends its setup, and then the view's link if it is online."""
    setup = client.set_up(our_mode)
    command.send(setup)
    if setup.mode == "disabled" or (setup.mode == "online" and not setup.logged_in):
        return
    sweep = StudyFolder(folder)
    manifest = sweep.read()
    trials = [recall(run).over(setup.chosen) for run in begun_trials(sweep)]
    if not trials:
        return
    shared = trials[0].model_dump(include={"project", "entity", "group", "tags"})
    destination = Destination(**shared).over(Destination.read(folder))
    subject = Subject(
        folder, manifest.wandb_id, f"{manifest.name} summary", manifest.name, "summary", {}
    )
    with Upload(subject, destination) as upload:
        if setup.mode == "online":
            upload.connect()
        try:
            _log_report(upload, tables, figures, setup.finish_seconds)
        except Exception as error:  # the view does not depend on it
            command.send(Failed.by(ConnectionError(f"the summary run is incomplete ({error})")))
    if setup.mode == "online":
        groups = sorted({fitting_group(trial.group or manifest.name) for trial in trials})
        command.send(Connected(_saved_view(folder, manifest, groups)))


def _log_report(
    upload: Upload, tables: dict[str, list[list[Any]]], figures: dict[str, Path], seconds: float
) -> None:
    # Past step 0, so that no line of unknown content is taken for this one.
    content = Line({"agent_steps": 1, "report": identity.fingerprint(str(tables))})
    is_new = upload.missing([content])
    if not is_new and upload.is_current({}):
        return
    upload.open(seconds, **NOT_THIS_MACHINE)
    if is_new:
        upload.run.log(
            # Mixed types, because a varied key may be a number in one trial and null in another.
            {
                name: wandb.Table(list(rows[0]), list(rows[1:]), allow_mixed_types=True)
                for name, rows in tables.items()
            }
            | {name: wandb.Image(str(path)) for name, path in figures.items()}
        )
    upload.finish({}, 0)


def _saved_view(folder: Path, manifest: Manifest, groups: list[str]) -> str:
    """Its link. A view is saved once, so that what the user then changes in it stays."""
    destination = Destination.read(folder)
    entity, project = destination.entity, destination.project
    if not (entity and project):
        raise ConnectionError("there is no project to save the view in")
    several_games = len({trial.game for trial in manifest.trials.values()}) > 1
    shown = [client.settings().base_url, entity, project, groups, several_games]
    if destination.view_url is None or destination.view_hash != identity.fingerprint(shown):
        view = _view(entity, project, manifest.name, groups, several_games).save()
        destination.view_url, destination.view_hash = view.url, identity.fingerprint(shown)
        destination.write(folder)
    return str(destination.view_url)


def _view(entity: str, project: str, name: str, groups: list[str], several_games: bool) -> Any:
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports.v2.interface import LinePlot

    def panel(metric: str, title: str) -> LinePlot:
        return LinePlot(
            title=title,
            x="agent_steps",
            y=[metric],
            # Scores of different games must not be averaged.
            groupby="game_variant" if several_games else "variant",
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
            max_runs_to_show=_MOST_CURVES,
        )

    # Escaped, because the library rewrites = and < even inside a filter's strings.
    quoted = ", ".join("'" + "".join(rf"\U{ord(c):08x}" for c in group) + "'" for group in groups)
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=re.sub(r"[^\w .,()-]", "-", name),  # the library takes = and + for emoji, and refuses
        sections=[
            workspaces.Section(section, [panel(*each) for each in panels.items()], is_open=True)
            for section, panels in _SECTIONS.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="agent_steps", max_runs=_MOST_CURVES),
        runset_settings=workspaces.RunsetSettings(
            filters=f"Metric('Group') in [{quoted}] and Metric('JobType') == 'train'",
            groupby=[workspaces.Config(key) for key in ["game"] * several_games + ["variant"]],
        ),
    )
