"""Our records beside other people's figures."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dqn_pl import read_metrics
from dqn_pl.agent import scores
from dqn_pl.agent.estimates import mean_interval
from dqn_pl.report.baselines.dopamine import ITERATION_STEPS
from dqn_pl.report.blocks import Table
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal

# Dopamine's published baselines (github.com/google/dopamine), its RMSProp DQN on Breakout: the
# mean, lowest and highest of five seeds, each over the iteration that ends at that step.
DOPAMINE = {
    250_000: (1.64, 1.57, 1.70),
    500_000: (3.06, 2.83, 3.27),
}
# The 100 runs on each game of Agarwal et al. 2021 (arXiv 2108.13264), of DER and of DrQ(ε): the
# mean and standard deviation of their final scores, by our recipe and the game.
ATARI_100K = {
    ("der", "asterix"): (535.44, 91.91),
    ("der", "breakout"): (9.21, 1.65),
    ("der", "seaquest"): (304.58, 69.27),
    ("drq", "asterix"): (763.59, 142.31),
}


def iteration_means(run: Path) -> dict[int, float]:
    """The mean score of the episodes that ended in each whole iteration, by its last step."""
    games: dict[int, list[float]] = {}
    for row in (rows := read_metrics(run)):
        if "train/score" in row:
            end = -(-row["agent_steps"] // ITERATION_STEPS) * ITERATION_STEPS
            games.setdefault(end, []).append(row["train/score"])
    reached = rows[-1]["agent_steps"]
    return {end: statistics.fmean(played) for end, played in games.items() if end <= reached}


def dopamine(runs: list[Path]) -> Iterator[Table]:
    ours = {f"Seed {RunFolder(run).read_config().seed}": iteration_means(run) for run in runs}
    rows = []
    for end, (mean, lowest, highest) in DOPAMINE.items():
        seeds = [means[end] for means in ours.values()]
        shown = [f"{score:.2f}" for score in (*seeds, statistics.fmean(seeds), mean)]
        rows.append([f"{end:,}", *shown, f"{lowest:.2f} to {highest:.2f}"])
    yield Table(
        f"Mean score of the training episodes in the last {ITERATION_STEPS:,} steps",
        ["Steps", *ours, "Our mean", "Dopamine's mean", "Its five seeds"],
        rows,
    )


def atari100k(runs: list[Path]) -> Iterator[Table]:
    rows = []
    for run in map(RunFolder, runs):
        config, ours = run.read_config(), mean_interval(run.outcome()["final_scores"])
        mean, deviation = ATARI_100K[config.recipe, config.env.id]
        rows.append(
            [
                f"`{config.recipe}`, {config.env.id}, seed {config.seed}",
                ours.text(),
                terminal.number(mean),
                " to ".join(terminal.number(mean + side * deviation) for side in (-2, 2)),
                f"{(ours.value - mean) / deviation:+z.1f}",
                terminal.number(scores.published(config.env.id, "atari57").random),
            ]
        )
    yield Table(
        "Our mean score with its 95% interval over episodes, and the runs of Agarwal et al. 2021",
        ["Run", "Ours", "Their mean", "Within two deviations", "Ours, in deviations", "Random"],
        rows,
    )


def _played(record: Path) -> dict[str, Any]:
    """From the output of `evaluate --json`, or from a run that was scored by the paper's rules."""
    if record.is_file():
        return json.loads(record.read_text()) | {"label": record.stem.replace("_seed", ", seed ")}
    run = RunFolder(record)
    outcome, game = run.outcome(), run.read_config().env.id
    return outcome | {"game": game, "label": game, "scores": outcome["final_scores"]}


def table_of_2013(records: list[Path]) -> Iterator[Table]:
    played = [*map(_played, records)]
    trained = played[0]["agent_steps"] > 0
    budgets_differ = len({one["agent_steps"] for one in played}) > 1
    theirs = {"random": "Random"} | (
        {"sarsa": "Sarsa", "dqn": "DQN", "human": "Human"} if trained else {}
    )
    paper = scores.table("dqn2013_table1")
    rows = [
        [
            one["label"] + (f", {one['agent_steps']:,} steps" if budgets_differ else ""),
            mean_interval(one["scores"]).text(),
            *(f"{float(paper[one['game']][column]):,g}" for column in theirs),
        ]
        for one in played
    ]
    title = "Our mean score with its 95% interval over episodes, and Table 1 of Mnih et al. 2013"
    yield Table(title, ["Game", "Ours", *theirs.values()], rows)
