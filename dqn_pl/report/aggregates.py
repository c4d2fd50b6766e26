"""Results over several games, and the papers' own figures beside ours."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from dqn_pl.agent import atari5, atari100k, estimates, scores
from dqn_pl.agent.estimates import Games, stratified_bootstrap
from dqn_pl.agent.protocols import PROTOCOLS
from dqn_pl.report.ablation import NATURE_ABLATIONS
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.quantities import counts, game_title
from dqn_pl.support import terminal

_ALL_PAIRS_UP_TO = 4
Rows = list[list[str | Value]]


def over_games(comparison: Comparison) -> Iterator[Table]:
    runs = comparison.ours
    runs = runs[runs.final_score.notna() & runs.is_papers_game]
    yield from _atari5(runs, comparison.protocol.name)
    yield from _human_normalised(runs, comparison.protocol.name)


def _by_game(runs: pd.DataFrame, column: str) -> dict[str, list[np.ndarray]]:
    """For each variant, its seeds' values on each of its games, in the alphabet's order."""
    return {
        label: [seeds.to_numpy() for _, seeds in own.groupby("game")[column]]
        for label, own in runs.groupby("label", sort=False)
    }


def _intervals(agents: Iterable[Games]) -> str:
    if any(all(len(game) > 1 for game in games) for games in agents):
        return "The 95% intervals are a bootstrap over each game's seeds, and run narrow with few."
    return "An interval would need two seeds on every game."


def _percent(statistic: Callable[..., np.ndarray], *agents: Games) -> Value:
    return Value.of(stratified_bootstrap(statistic, *agents), "{:.1%}".format)


def _atari5(runs: pd.DataFrame, protocol: str) -> Iterator[Table]:
    """For the variants that have a score on all five games."""
    runs = runs[runs.game.isin(atari5.GAMES)]
    runs = runs[runs.groupby("label").game.transform("nunique") == len(atari5.GAMES)]
    if not (ours := _by_game(runs, "final_score")):
        return
    columns = ours | {name: atari5.published(field) for name, field in atari5.PLAYERS.items()}
    estimated = [stratified_bootstrap(atari5.score, games) for games in columns.values()]
    rows: Rows = [["Atari-5", *(Value.of(one, "{:.1f}".format) for one in estimated)]]
    for index, game in enumerate(atari5.GAMES):
        means = [games[index].mean() for games in columns.values()]
        rows.append([game_title(game), *map(terminal.number, means)])
    note = f"{atari5.SOURCE} Ours are after {counts(runs.scored_steps, 'step')}"
    if protocol != "nature2015":
        note += ", and under other rules than that paper's, which the protocol nature2015 has"
    note += f". {_intervals(ours.values())}"
    yield Table("Atari-5 and its games", ["", *columns], rows, note)


def _human_normalised(runs: pd.DataFrame, protocol: str) -> Iterator[Table]:
    """The aggregates of Agarwal et al. 2021, over the games that every variant has played."""
    runs = runs[runs.groupby("game").label.transform("nunique") == runs.label.nunique()]
    papers = {g: paper for g in runs.game.unique() if (paper := scores.published(g, protocol))}
    # One table for all, because the human scores differ between them.
    tables = Counter(paper.table for paper in papers.values())
    table, games = max(tables.items(), key=lambda item: item[1], default=("", 0))
    if games < 2:
        return
    runs = runs[runs.game.isin([game for game in papers if papers[game].table == table])]
    normalized = [papers[run.game].normalized(run.final_score) for run in runs.itertuples()]
    variants = _by_game(runs.assign(normalized=normalized), "normalized")
    method = _intervals(variants.values())
    if runs.budget.nunique() > 1:
        method += f" The scores are from different budgets: {counts(runs.budget, 'step')}."
    rows: Rows = [
        [label, _percent(estimates.median, own), _percent(estimates.interquartile_mean, own)]
        for label, own in variants.items()
    ]
    note = (
        f"0% is random play and 100% the human of {table}. A game counts only if it is in that"
        f" table and every variant has a score on it. {method}"
    )
    if all(atari100k.follows(r.config, r.protocol, r.scored_steps) for r in runs.itertuples()):
        for agent in atari100k.PUBLISHED:
            figures = f"{agent.median:.1%}", f"{agent.interquartile_mean:.1%}"
            rows.append([f"{agent.name}, published", *figures])
        note += f" {atari100k.SOURCE}"
        if games < len(atari100k.GAMES):
            note += " Ours are over fewer and so not comparable, as some games are far easier."
    columns = ["Variant", "Median", "Interquartile mean"]
    yield Table(f"Human-normalised score over {games} games", columns, rows, note)

    ranked = sorted(variants, key=lambda v: -float(estimates.interquartile_mean(variants[v])))
    rows = [
        [a, b, _percent(estimates.probability_of_improvement, variants[a], variants[b])]
        for a, b in itertools.combinations(ranked, 2)
        if len(ranked) <= _ALL_PAIRS_UP_TO or a == ranked[0]
    ]
    if rows:
        columns = ["A run of", "beats a run of", "with probability"]
        note = f"It is the mean over {games} games. {method}"
        yield Table("Probability of improvement", columns, rows, note)


def published(comparison: Comparison) -> Iterator[Table]:
    rows: Rows = []
    linear: Rows = []
    for game, runs in comparison.ours[comparison.ours.is_papers_game].groupby("game", sort=False):
        if paper := scores.published(game, comparison.protocol.name):
            steps = (f"{paper.dqn_steps:,} steps",) if paper.dqn_steps else ()
            rules = f"protocol {paper.protocol}: {PROTOCOLS[paper.protocol]}"
            random, human, dqn = map(terminal.number, (paper.random, paper.human, paper.dqn))
            source = Value(paper.table, (rules,))
            rows.append([game_title(game), random, human, Value(dqn, steps), source])
        row = scores.table("nature2015_table4_linear").get(game)
        if row and any(params.get("model.network") == "linear" for params in runs.params):
            linear.append([game_title(game), row["dqn"], row["linear"]])
    if rows:
        columns = ["Game", "Random", "Human", "DQN", "Source"]
        yield Table("Published scores", columns, rows, "Their budget and protocol may not be ours.")
    if linear:
        note = NATURE_ABLATIONS.format(4)
        yield Table("Published, deep and linear", ["Game", "DQN", "Linear"], linear, note)
