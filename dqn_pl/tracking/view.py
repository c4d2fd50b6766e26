"""A sweep's saved view in W&B: its panels, and the runs that they show."""

import re
from contextlib import suppress
from typing import Any

import wandb

from dqn_pl.config import identity
from dqn_pl.runs.metrics import read_metrics
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support.errors import InputError
from dqn_pl.tracking.destination import Destination

Sections = dict[str, dict[str, list[str]]]  # each section's panels, and each panel's metrics

_SECTIONS: Sections = {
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


def saved_view(sweep: StudyFolder, groups: list[str]) -> str:
    """Its link. A view is saved once, so that what the user then changes in it stays."""
    manifest, destination = sweep.read(), Destination.read(sweep.path)
    entity, project = str(destination.entity), str(destination.project)
    several_games = len({trial.game for trial in manifest.trials.values()}) > 1
    sections = dict(_SECTIONS)
    if own := _own_metrics(sweep):
        sections["Your own metrics"] = {metric: [metric] for metric in own}
    server = wandb.setup().settings.base_url
    shown = identity.fingerprint([server, entity, project, groups, several_games, sections])
    if destination.view_url is None or destination.view_hash != shown:
        view = _view(entity, project, manifest.name, sections, groups, several_games).save()
        destination.view_url, destination.view_hash = view.url, shown
        destination.write(sweep.path)
    return str(destination.view_url)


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


def _view(
    entity: str, project: str, name: str, sections: Sections, groups: list[str], several_games: bool
) -> Any:
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports.v2.interface import LinePlot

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
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=re.sub(r"[^\w .,()-]", "-", name),  # the library takes = and + for emoji, and refuses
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
