"""The top of a report: who scored what, and whether the seeds support a winner."""

from collections.abc import Iterator
from dataclasses import replace

from dqn_pl.agent import scores
from dqn_pl.agent.protocols import PROTOCOLS
from dqn_pl.report.ablation import NATURE_ABLATIONS, find_square, signed, square_tables
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Cell, Comparison, paired_effect, share_a_budget
from dqn_pl.report.figures import GAMES_IN_DETAIL
from dqn_pl.report.results import Result, Results, final_method, final_result
from dqn_pl.report.variants import grouped
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal


def verdict(cells: list[Cell]) -> str:
    """For one game. A winner must beat every other cell, seed by seed, beyond the interval."""
    game, ranked = cells[0].game, sorted((c for c in cells if c.scores), key=lambda c: -c.mean)
    if len(ranked) < len(cells):
        return f"On {game}, not every variant has a final score yet."
    if any(len(cell.scores) < 2 for cell in ranked):
        return f"On {game}, one seed is too few for an interval, so no variant is ranked first."
    # A sweep over total_steps asks for that very comparison.
    if not share_a_budget(cell for cell in cells if "total_steps" not in cell.params):
        return f"On {game}, the scores are from different budgets, so no variant is ranked first."
    registered = (
        e.made_from.get(f"registration of {game.rpartition(':')[2]}")
        for c in cells
        for e in c.entries
    )
    if len(set(registered) - {None}) > 1:
        return f"{game} was registered with different arguments, so no variant is ranked first."
    best, *others = ranked
    for other in others:
        effect, seeds = paired_effect([best], [other])
        if effect is None or seeds < 2:
            return f"On {game}, the variants share too few seeds to be ranked."
        if not (effect.excludes_zero and effect.value > 0):
            return (
                f"On {game}, “{best.label}” has the highest mean, but {seeds} seeds are too few to"
                f" show that it beats “{other.label}”: the difference is {effect.text(signed)}."
            )
    return f"On {game}, “{best.label}” beats every other variant, beyond the 95% interval."


def answer(comparison: Comparison, results: Results) -> Iterator[str | Table]:
    by_game, plain = comparison.by_game, dict(results.cells)
    detailed = len(by_game) <= GAMES_IN_DETAIL
    for cells in by_game.values() if detailed else ():
        if square := find_square(cells):
            yield from square_tables(square, results)
            for cell in square.cells:
                del plain[cell.label, cell.game, ""]
    if plain:
        yield replace(results, cells=plain).table()
    if detailed:
        yield from (verdict(cells) for cells in by_game.values() if len(cells) > 1)
    yield final_method(comparison)


def each_budget(comparison: Comparison, results: Results) -> Iterator[Table]:
    """The parts of each mean that is over different budgets."""
    rows: list[list[str | Value]] = []
    for cell in (cell for cell in comparison.headline if not share_a_budget([cell])):
        for budget in cell.budgets:
            values = [cell.scores[entry.seed] for entry in cell.scored if entry.budget == budget]
            score = results.value(Result(values, terminal.plural(len(values), "seed")))
            rows.append([cell.game, cell.label, f"{budget:,}", score])
    if rows:
        yield Table("Final score at each budget", ["Game", "Variant", "Steps", "Score"], rows)


def every_value(comparison: Comparison, results: Results) -> Iterator[Table]:
    """The cells that best_over chose from."""
    if not comparison.tuned_keys:
        return
    cells = [cell for cell in comparison.cells if cell.tuned]
    values = list(grouped(cells, lambda cell: cell_label(cell.tuned)))
    differ = not share_a_budget(cells)
    rows: list[list[str | Value]] = []
    for (game, label), rivals in grouped(cells, lambda cell: (cell.game, cell.label)).items():
        at = {cell_label(c.tuned): final_result(replace(c, tuned={}), differ) for c in rivals}
        rows.append([game, label, *(results.value(at.get(value)) for value in values)])
    yield Table("Every value tried", ["Game", "Variant", *values], rows)


def published(comparison: Comparison) -> Iterator[Table]:
    rows: list[list[str | Value]] = []
    linear: list[list[str | Value]] = []
    usual = (cell for cell in comparison.headline if cell.is_published_game)
    for game, cells in grouped(usual, lambda cell: cell.game).items():
        if paper := scores.published(game, comparison.protocol.name):
            steps = (f"{paper.dqn_steps:,} steps",) if paper.dqn_steps else ()
            source = Value(
                paper.table, (f"protocol {paper.protocol}: {PROTOCOLS[paper.protocol]}",)
            )
            dqn = Value(terminal.number(paper.dqn), steps)
            rows.append(
                [game, terminal.number(paper.random), terminal.number(paper.human), dqn, source]
            )
        row = scores.table("nature2015_table4_linear").get(game)
        if row and any(cell.params.get("model.network") == "linear" for cell in cells):
            linear.append([game, row["dqn"], row["linear"]])
    if rows:
        columns = ["Game", "Random", "Human", "DQN", "Source"]
        yield Table("Published scores", columns, rows, "Their budget and protocol may not be ours.")
    if linear:
        yield Table(
            "Published, deep and linear",
            ["Game", "DQN", "Linear"],
            linear,
            NATURE_ABLATIONS.format(4),
        )
