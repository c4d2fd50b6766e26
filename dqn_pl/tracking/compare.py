"""Makes a sweep's comparison in W&B: a saved view of its runs, and a run that holds its report."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

import wandb

from dqn_pl.config import identity
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.metrics import read_metrics
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support import terminal, wandb_client
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import destination
from dqn_pl.tracking.connection import Connection
from dqn_pl.tracking.destination import Destination, begun_trials, how_to_upload
from dqn_pl.tracking.sync import patiently, sync_runs

# Each section's panels, and each panel's metrics.
_SECTIONS = {
    "Score": {"Evaluation score": ["eval/score_mean"], "Training score": ["train/score"]},
    "Q": {
        "Max Q on held-out states": ["eval/held_out_max_q"],
        "Q in minibatches": ["train/q_mean"],
        "Predicted against realised value": ["eval/predicted_value", "eval/realized_return"],
    },
    "Loss": {"Loss": ["train/loss"], "TD error": ["train/td_error"]},
    "Health": {
        "Share of dormant units": ["train/dormant_share"],
        "Gap between the two best actions": ["train/action_gap"],
        "Share of the commonest action": ["train/top_action_share"],
        "Norm of the weights": ["train/weight_norm"],
        "Share of targets outside the support": ["train/clipped_target_share"],
    },
    "Speed": {"Seconds taken (flatter is faster)": ["wall_seconds"]},
}
# The rest of our metrics. Any other is the user's own.
_NOT_PLOTTED = {
    *("agent_steps", "frames", "updates"),
    *("train/epsilon", "train/game_steps", "train/grad_norm", "train/success"),
    *("eval/games_capped", "eval/score_max", "eval/success_rate"),
}
_COLUMNS = "final_score", "diagnosis", "steps_per_second"
_MOST_CURVES = 100
_MOST_OWN_PANELS = 50


def publish(sweep: StudyFolder, report: Any, keys: list[WandbConfig]) -> None:
    """The end of a sweep. It first sends whatever an outage has kept from its trials."""
    our_mode = min((key.mode for key in keys), key=["disabled", "offline", "auto", "online"].index)
    if our_mode == "disabled" or not begun_trials(sweep):
        return
    try:
        with wandb_client.session():
            mode = wandb_client.choose_mode(our_mode)
            if mode == "offline":
                compare(sweep, report, mode)
        if mode == "online":
            sync_runs(begun_trials(sweep), Destination(), quiet=True)
            patiently(partial(compare, sweep, report, mode))
    except Exception as error:  # the study's own result does not depend on W&B
        reason = wandb_client.one_line(error)
        terminal.complain(f"W&B: {reason} Nothing is lost; {how_to_upload(sweep.path)}")


def compare(sweep: StudyFolder, report: Any, mode: str) -> None:
    """Call it in a session, once a trial has begun. `report` comes from `write_report`."""
    manifest, trials = sweep.read(), []
    for run in begun_trials(sweep):
        with suppress(InputError):  # a damaged trial must not cost the others their comparison
            trials.append(destination.recall(run))
    shared = trials[0].model_dump(include={"project", "entity", "group", "tags"}) if trials else {}
    chosen = Destination(**shared).over(Destination.read(sweep.path))
    name = manifest.name
    defaults = Destination(run_id=manifest.wandb_id, name=f"{name} summary", group=name)
    tables = {"results": report.trials, "table": report.cells}
    contents = identity.fingerprint(str(tables))
    with Connection(sweep.path, chosen, defaults, mode, is_live=False) as connection:
        connection.open("summary", config={})
        if connection.run.summary.get("report") != contents:
            row: dict[str, Any] = {"report": contents}
            for key, (header, *rows) in tables.items():
                # A varied key may be a number in one trial and null in another.
                row[key] = wandb.Table(list(header), rows, allow_mixed_types=True)
            row |= {key: wandb.Image(str(path)) for key, path in report.figures.items()}
            connection.log(row, connection.next_step)
        connection.finish({}, 0)
    if mode == "online":
        groups = sorted({destination.fitting_group(trial.group or name) for trial in trials})
        terminal.say(f"W&B: {_saved_view(sweep, groups)}")
    else:
        terminal.say(f"W&B: offline; {how_to_upload(sweep.path)}")


def _saved_view(sweep: StudyFolder, groups: list[str]) -> str:
    """Its link. A view is saved once, so that what the user then changes in it stays."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports.v2.interface import LinePlot

    manifest, where = sweep.read(), Destination.read(sweep.path)
    several_games = len({trial.game for trial in manifest.trials.values()}) > 1
    sections = dict(_SECTIONS)
    if own := _own_metrics(sweep):
        sections["Your own metrics"] = {metric: [metric] for metric in own}
    place = [wandb.setup().settings.base_url, where.entity, where.project]
    shown = identity.fingerprint([place, groups, several_games, sections])
    if where.view_url and where.view_hash == shown:
        return where.view_url

    def panel(title: str, metrics: list[Any]) -> LinePlot:
        return LinePlot(
            title=title,
            x="agent_steps",
            y=metrics,
            # Scores of different games must not be averaged.
            groupby="game_variant" if several_games else "variant",
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
            max_runs_to_show=_MOST_CURVES,
        )

    # Escaped, because the library rewrites = and < even inside a filter's strings.
    quoted = ", ".join("'" + "".join(rf"\U{ord(c):08x}" for c in group) + "'" for group in groups)
    grouping = ["game", "variant"] if several_games else ["variant"]
    view = workspaces.Workspace(
        entity=str(where.entity),
        project=str(where.project),
        name=re.sub(r"[^\w .,()-]", "-", manifest.name),  # it takes = and + for emoji, and refuses
        sections=[
            workspaces.Section(section, [panel(*each) for each in panels.items()], is_open=True)
            for section, panels in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="agent_steps", max_runs=_MOST_CURVES),
        runset_settings=workspaces.RunsetSettings(
            filters=f"Metric('Group') in [{quoted}] and Metric('JobType') == 'train'",
            groupby=[workspaces.Config(key) for key in grouping],
            pinned_columns=[f"summary:{key}" for key in _COLUMNS],
        ),
    )
    where.view_url, where.view_hash = view.save().url, shown
    where.write(sweep.path)
    return str(where.view_url)


def _own_metrics(sweep: StudyFolder) -> list[str]:
    """The seeds of a variant log the same metrics, so one readable run of each is enough."""
    found: dict[str, set[str]] = {}
    for trial in sweep.read().trials.values():
        if trial.compared and not found.get(trial.variant):
            with suppress(InputError):
                found[trial.variant] = {
                    key
                    for row in read_metrics(sweep.run(trial).path)
                    for key, value in row.items()
                    if isinstance(value, int | float)
                }
    plotted = {key for panels in _SECTIONS.values() for keys in panels.values() for key in keys}
    own = {key for keys in found.values() for key in keys} - plotted - _NOT_PLOTTED
    return sorted(own)[:_MOST_OWN_PANELS]
