"""Trains the runs of docs/not-learning.md, prints their findings, and draws their pictures.

    python -m results.not_learning [KIND ...]

Each fault is the recipe `cartpole` with some keys changed, and its cure changes what the finding
says. Every run has seed 0. All of them take about two minutes on one core.
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import dqn_pl
from dqn_pl.runs import storage

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
SHORT = {
    "total_steps": 12_000,
    "eval": {"every_steps": 1_000, "games": 3, "final_games": 10},
    "log.every_steps": 500,
    "wandb.mode": "disabled",
}
LAKE = {
    "env": {"id": "FrozenLake-v1", "kwargs.is_slippery": False},
    "replay.warmup_steps": 0,
    "epsilon.end": 0.01,
}


class Case(NamedTuple):
    metric: str  # that shows the fault
    fault: dict[str, Any]
    cure: dict[str, Any]
    scale: str = "linear"


CASES = {
    "no_updates": Case("updates", {"replay.warmup_steps": 50_000}, {"replay.warmup_steps": 1_000}),
    "values_diverge": Case(
        "train/q_mean",
        {"model.target_network": False, "model.layer_norm": False, "replay.n_step": 1},
        {"model.target_network": True},
        "log",
    ),
    "dead_units": Case(
        "train/dormant_share",
        {"optimizer.lr": 0.5, "model.layer_norm": False},
        {"optimizer.lr": 5e-4},
    ),
    "no_reward": Case(
        "train/epsilon",
        LAKE | {"epsilon.anneal_steps": 100, "total_steps": 6_000},
        {"epsilon.anneal_steps": 10_000},
    ),
    "support_too_narrow": Case(
        "train/clipped_target_share",
        {
            "env.id": "Acrobot-v1",
            "total_steps": 24_000,
            "eval.every_steps": 3_000,
            "model": {"head": "categorical", "value_min": -10, "value_max": 10},
        },
        {"model.value_min": None, "model.value_max": None},
    ),
    "forgot": Case("train/q_mean", LAKE | {"replay.n_step": 5}, {"replay.n_step": 1}),
}


def train(name: str, *keys: dict[str, Any]) -> Path:
    return dqn_pl.fit("cartpole", SHORT, *keys, {"run_dir": f"runs/not_learning/{name}"})


def draw(kind: str, case: Case, broken: Path, cured: Path) -> None:
    figure = Figure(figsize=(7, 2.4), layout="constrained")
    cure = ", ".join(f"{key}: {json.dumps(value)}" for key, value in case.cure.items())
    lines = (broken, "broken", "#D55E00", "-"), (cured, f"with {cure}", "#0072B2", "--")
    found = storage.read_json(broken / "summary.json")["findings"]
    for axes, metric in zip(figure.subplots(1, 2), (case.metric, "eval/score_mean"), strict=True):
        for run, label, colour, dashes in lines:
            rows = [row for row in dqn_pl.read_metrics(run) if metric in row]
            steps, values = [row["agent_steps"] for row in rows], [row[metric] for row in rows]
            axes.plot(steps, values, dashes, color=colour, label=label)
        for finding in found:
            if finding["kind"] == kind:
                axes.axvline(finding["agent_steps"], color="0.4", linestyle=":", label="finding")
        axes.set(title=metric, xlabel="Steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_yscale(case.scale)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(FIGURES / f"health-{kind.replace('_', '-')}.png", dpi=130)


def main(kinds: list[str]) -> None:
    for kind in kinds or CASES:
        case = CASES[kind]
        broken, cured = train(kind, case.fault), train(f"{kind}-cured", case.fault, case.cure)
        with matplotlib.style.context({"font.size": 8, "legend.frameon": False}):
            draw(kind, case, broken, cured)


if __name__ == "__main__":
    main(sys.argv[1:])
