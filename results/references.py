"""Our records beside other people's figures."""

import json
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from dqn_pl import read_metrics
from dqn_pl.agent import atari5, scores
from dqn_pl.agent.estimates import mean_interval
from dqn_pl.report.baselines.dopamine import ITERATION_STEPS
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.quantities import game_title, listed
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal
from results import archive

GAMES_OF_2013 = list(scores.table("dqn2013_table1"))
_OURS = "Our mean score with its 95% interval over episodes"

# Dopamine's published baselines (github.com/google/dopamine), its RMSProp DQN on Breakout: the
# mean, lowest and highest of five seeds, each over the iteration that ends at that step.
DOPAMINE = {
    250_000: (1.64, 1.57, 1.70),
    500_000: (3.06, 2.83, 3.27),
}
# The 100 runs on each game of Agarwal et al. 2021 (arXiv 2108.13264), of DER and of DrQ(ε): the
# mean and standard deviation of their final scores, by our recipe and the game.
ATARI_100K = {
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
                f"`{config.recipe}`, {game_title(config.env.id)}, seed {config.seed}",
                ours.text(),
                terminal.number(mean),
                " to ".join(terminal.number(mean + side * deviation) for side in (-2, 2)),
                f"{(ours.value - mean) / deviation:+z.1f}",
                terminal.number(scores.published(config.env.id, "atari57").random),
            ]
        )
    yield Table(
        f"{_OURS}, and the runs of Agarwal et al. 2021",
        ["Run", "Ours", "Their mean", "Within two deviations", "Ours, in deviations", "Random"],
        rows,
    )


def _score(run: RunFolder, protocol: str) -> dict[str, Any] | None:
    """What `keep --protocol` stored, or else the run's own final score if it had those rules."""
    config, result = run.read_config(), run.result()
    trained = {"seed": config.seed, "device": result["hardware"]["device"]}
    if (file := run.path / archive.SCORES / f"{protocol}.json").exists():
        return json.loads(file.read_text()) | trained
    if result["protocol"]["name"] != protocol or result["final_score"] is None:
        return None
    scored = {"scores": result["final_scores"], "mean": result["final_score"]}
    return result | scored | trained | {"game": config.env.id}


def _played(records: list[Path], protocol: str) -> pd.DataFrame:
    """A row for each score under the protocol, with the fields that `evaluate --json` prints."""
    rows = []
    for record in records:
        own = [json.loads(record.read_text())] if record.is_file() else []  # random play has no run
        own += [_score(RunFolder(file.parent), protocol) for file in record.rglob("summary.json")]
        rows += filter(None, own)
    played = pd.DataFrame(rows, columns=["game", "seed", "device", "agent_steps", "scores", "mean"])
    return played.sort_values(["game", "seed"])


def _run_names(played: pd.DataFrame) -> list[str]:
    """The game, and whatever else sets a run apart from the others."""
    names = []
    for run in played.itertuples():
        parts = [game_title(run.game)]
        if (played.game == run.game).sum() > 1:
            parts.append(f"seed {run.seed}")
        if played.agent_steps.nunique() > 1:
            parts.append(f"{run.agent_steps:,} steps")
        names.append(", ".join(parts))
    return names


def _means(played: pd.DataFrame, games: Iterable[str]) -> pd.Series:
    """Each game's mean over its seeds, or NaN if it has no run."""
    return played.groupby("game")["mean"].mean().reindex(list(games))


def _atari5(means: pd.Series) -> float:
    return float(atari5.score(means.to_numpy()[:, None]))


def _on_gpus(played: pd.DataFrame) -> list[str]:
    return [
        f"{listed(map(game_title, runs.game.unique()))} trained on a GPU ({device})."
        for device, runs in played[played.device != "cpu"].groupby("device")
    ]


def table_of_2013(records: list[Path]) -> Iterator[Table]:
    played, paper = _played(records, "nips2013"), scores.table("dqn2013_table1")
    played = played[played.game.isin(paper)]
    theirs = {"random": "Random"}
    if played.agent_steps.any():
        theirs |= {"sarsa": "Sarsa", "dqn": "DQN", "human": "Human"}
    rows = [
        [
            name,
            mean_interval(run.scores).text(),
            *(f"{float(paper[run.game][c]):,g}" for c in theirs),
        ]
        for name, run in zip(_run_names(played), played.itertuples(), strict=True)
    ]
    absent = [game_title(game) for game in GAMES_OF_2013 if game not in set(played.game)]
    notes = [f"No run has been recorded on {listed(absent, 'or')}."] if absent else []
    title, columns = f"{_OURS}, and Table 1 of Mnih et al. 2013", ["Game", "Ours", *theirs.values()]
    yield Table(title, columns, rows, " ".join(notes + _on_gpus(played)))


def table_of_atari5(records: list[Path]) -> Iterator[Table]:
    played = _played(records, "nature2015")
    played = played[played.game.isin(atari5.GAMES)]
    paper = pd.DataFrame(atari5.GAMES.values(), list(atari5.GAMES))[list(atari5.PLAYERS.values())]
    ours = _means(played, paper.index)
    rows = [
        [name, mean_interval(run.scores).text(), *map(terminal.number, paper.loc[run.game])]
        for name, run in zip(_run_names(played), played.itertuples(), strict=True)
    ]
    for game in paper.index[ours.isna()]:
        rows.append([game_title(game), "no run yet", *map(terminal.number, paper.loc[game])])
    figures = [_atari5(one) for one in (ours, *(paper[c] for c in paper))]
    rows.append(["Atari-5", *("-" if pd.isna(one) else Value(f"{one:.1f}") for one in figures)])
    title = f"{_OURS}, under the rules of Mnih et al. 2015"
    note = " ".join([atari5.SOURCE, *_on_gpus(played)])
    yield Table(title, ["Game", "Ours", *atari5.PLAYERS], rows, note)


def headline(records: list[Path]) -> Iterator[str]:
    """Both comparisons, with every game's score, in a few lines."""

    def beside(protocol: str, dqn: dict[str, float]) -> tuple[pd.Series, str]:
        played = _played(records, protocol)
        played = played[played.game.isin(dqn)]
        games = [
            f"{name} {_rounded(run.mean)} ({dqn[run.game]:,g})".replace("*", r"\*")
            for name, run in zip(_run_names(played), played.itertuples(), strict=True)
        ]
        return _means(played, dqn), "; ".join(games)

    ours, games = beside("nature2015", {name: game.dqn for name, game in atari5.GAMES.items()})
    figure, of_dqn = _atari5(ours), atari5.score(atari5.published("dqn"))
    yield (
        f"- **Its Atari-5 score is {'not known' if pd.isna(figure) else f'{figure:.1f}'}**, where"
        f" the Nature paper's DQN has {of_dqn:.1f} after 50M steps: {games}."
    )
    paper = {game: float(row["dqn"]) for game, row in scores.table("dqn2013_table1").items()}
    ours, games = beside("nips2013", paper)
    yield (
        f"- **It reaches the 2013 paper's DQN on {(ours >= pd.Series(paper)).sum()} of"
        f" {len(paper)} games**, where that agent had 10M steps: {games}."
    )


def _rounded(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.1f}"
