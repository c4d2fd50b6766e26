"""Human-normalised results over several games (Agarwal et al. 2021)."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dqn_pl.agent import atari100k, estimates, scores
from dqn_pl.agent.estimates import Games, stratified_bootstrap
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Cell, Comparison, share_a_budget
from dqn_pl.report.quantities import counts
from dqn_pl.report.variants import grouped

_ALL_PAIRS_UP_TO = 4


def _intervals(agents: Iterable[Games]) -> str:
    if any(all(len(game) > 1 for game in games) for games in agents):
        return "The 95% intervals are a bootstrap over each game's seeds, and run narrow with few."
    return "An interval would need two seeds on every game."


def _percent(statistic: Callable[..., np.ndarray], *agents: Games) -> Value:
    value, interval = stratified_bootstrap(statistic, *agents)
    return Value(f"{value:.1%}", (f"{interval[0]:.1%} to {interval[1]:.1%}",) if interval else ())


def _normalized(cells: list[Cell], protocol: str) -> Games:
    papers = (scores.published(cell.game, protocol) for cell in cells)
    return [
        np.array([paper.normalized(score) for score in cell.scores.values()])
        for cell, paper in zip(cells, papers, strict=True)
        if paper
    ]


def _is_atari100k(cell: Cell) -> bool:
    return cell.is_published_game and all(
        entry.config
        and entry.protocol
        and atari100k.follows(entry.config, entry.protocol, entry.budget)
        for entry in cell.scored
    )


def beside_atari100k(comparison: Comparison) -> Iterator[Table]:
    cells = (cell for cell in comparison.headline if cell.scores and _is_atari100k(cell))
    rows: list[list[str | Value]] = []
    variants = grouped(cells, lambda cell: cell.label)
    normalized = {label: _normalized(own, "atari57") for label, own in variants.items()}
    whole = len(atari100k.GAMES)
    partial = any(len(runs) < whole for runs in normalized.values())
    for label, runs in normalized.items():
        games = (
            Value(f"{len(runs)} of {whole}", ("not comparable",))
            if len(runs) < whole
            else str(whole)
        )
        means = _percent(estimates.interquartile_mean, runs), _percent(estimates.median, runs)
        rows.append([label, games, counts([len(game) for game in runs]), *means])
    if not rows:
        return
    for agent in atari100k.PUBLISHED:
        figures = f"{agent.interquartile_mean:.1%}", f"{agent.median:.1%}"
        rows.append([f"{agent.name}, published", str(whole), str(agent.runs), *figures])
    warning = (
        f"The published figures cover all {whole} games. A figure over fewer games is not"
        " comparable with them, because some games are far easier than others. "
    )
    yield Table(
        "Human-normalised score on Atari 100k",
        ["Agent", "Games", "Runs per game", "Interquartile mean", "Median"],
        rows,
        f"{warning * partial}0% is random play and 100% the human of Wang et al. 2016."
        f" {atari100k.SOURCE} {_intervals(normalized.values())}",
    )


def aggregates(comparison: Comparison) -> Iterator[Table]:
    usual = (cell for cell in comparison.headline if cell.scores and cell.is_published_game)
    variants = grouped(usual, lambda cell: cell.label)
    protocol = comparison.protocol.name
    complete = [
        game
        for game in comparison.by_game
        if all(game in {cell.game for cell in cells} for cells in variants.values())
    ]
    papers = {game: paper for game in complete if (paper := scores.published(game, protocol))}
    if not variants or len(papers) < 2:
        return
    # One table for all: the human scores differ between them.
    by_table = grouped(papers, lambda game: papers[game].table)
    table, games = max(by_table.items(), key=lambda item: len(item[1]))
    counted = {
        label: sorted((c for c in cells if c.game in games), key=lambda c: games.index(c.game))
        for label, cells in variants.items()
    }
    normalized = {label: _normalized(cells, protocol) for label, cells in counted.items()}
    every = [cell for cells in counted.values() for cell in cells]
    budgets = counts([budget for cell in every for budget in cell.budgets])
    method = _intervals(normalized.values())
    if not share_a_budget(every):
        method += f" The scores are from different budgets: {budgets} steps."
    if not all(map(_is_atari100k, every)):  # that benchmark has a table of its own
        yield Table(
            f"Human-normalised score over {len(games)} games",
            ["Variant", "Median", "Interquartile mean"],
            [
                [
                    label,
                    _percent(estimates.median, runs),
                    _percent(estimates.interquartile_mean, runs),
                ]
                for label, runs in normalized.items()
            ],
            f"0% is random play and 100% the human of {table}. A game counts only if it is in that"
            f" table and every variant has a score on it. {method}",
        )
    if len(normalized) > 1:
        yield _improvement(normalized, f"It is the mean over {len(games)} games. {method}")


def _improvement(normalized: dict[str, Games], note: str) -> Table:
    ranked = sorted(normalized, key=lambda v: -float(estimates.interquartile_mean(normalized[v])))
    rows: list[list[str | Value]] = [
        [a, b, _percent(estimates.probability_of_improvement, normalized[a], normalized[b])]
        for a, b in itertools.combinations(ranked, 2)
        if len(ranked) <= _ALL_PAIRS_UP_TO or a == ranked[0]
    ]
    columns = ["A run of", "beats a run of", "with probability"]
    return Table("Probability of improvement", columns, rows, note)
