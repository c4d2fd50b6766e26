"""Makes a sweep's comparison in W&B: a saved view of its runs, and a run that holds its report."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wandb

from dqn_pl.config import identity
from dqn_pl.runs.study import Manifest, StudyFolder
from dqn_pl.support import terminal
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination, begun_trials, fitting_group, recall
from dqn_pl.tracking.live import how_to_upload
from dqn_pl.tracking.sync import sync_runs
from dqn_pl.tracking.upload import NOT_THIS_MACHINE, Upload

if TYPE_CHECKING:  # `sync` of single runs does not pay for matplotlib
    from dqn_pl.report import Report

_SECTIONS = {
    "Score": {"eval/score_mean": "Evaluation score", "train/score": "Training score"},
    "Q": {"eval/held_out_max_q": "Max Q on held-out states", "train/q_mean": "Q in minibatches"},
    "Loss": {"train/loss": "Loss"},
}
_MOST_CURVES = 100


def publish(sweep: StudyFolder, report: "Report", our_mode: str) -> None:
    """The end of a sweep. It first sends whatever an outage has kept from its trials."""
    if our_mode == "disabled" or not begun_trials(sweep):
        return
    try:
        with client.session(our_mode) as mode:
            if mode == "online":
                sync_runs(begun_trials(sweep), Destination(), say=lambda _: None)
            if mode != "disabled":
                link = compare(sweep, report, online=mode == "online")
                terminal.say(f"W&B: {link or f'offline; {how_to_upload(sweep.path)}'}")
    except Exception as error:  # the study's own result does not depend on W&B
        reason = client.one_line(error)
        terminal.complain(f"W&B: {reason} Nothing is lost; {how_to_upload(sweep.path)}")


def compare(sweep: StudyFolder, report: "Report", online: bool) -> str | None:
    """Returns the view's link, if it is online. Call it in a session, once a trial has begun."""
    manifest, folder = sweep.read(), sweep.path
    trials = [recall(run).over(client.chosen_destination()) for run in begun_trials(sweep)]
    shared = trials[0].model_dump(include={"project", "entity", "group", "tags"})
    chosen = Destination(**shared).over(Destination.read(folder))
    name = manifest.name
    defaults = Destination(run_id=manifest.wandb_id, name=f"{name} summary", group=name)
    tables = {"results": report.trials, "table": report.cells}
    content = {"report": identity.fingerprint(str(tables))}
    with Upload(folder, chosen, defaults, config={}) as upload:
        if online:
            upload.connect()
        if not upload.is_current([], content):
            upload.open("summary", **NOT_THIS_MACHINE)
            images = {key: wandb.Image(str(path)) for key, path in report.figures.items()}
            upload.run.log(content | images | {key: _table(*rows) for key, rows in tables.items()})
            upload.finish({}, 0)
    groups = sorted({fitting_group(trial.group or name) for trial in trials})
    return _saved_view(folder, manifest, groups) if online else None


def _table(columns: list[Any], *rows: list[Any]) -> wandb.Table:
    # Mixed types, because a varied key may be a number in one trial and null in another.
    return wandb.Table(list(columns), list(rows), allow_mixed_types=True)


def _saved_view(folder: Path, manifest: Manifest, groups: list[str]) -> str:
    """Its link. A view is saved once, so that what the user then changes in it stays."""
    destination = Destination.read(folder)
    entity, project = str(destination.entity), str(destination.project)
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
