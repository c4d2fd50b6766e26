"""Each variant's result on each game, as the page's first table and table.tex give it."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from dqn_pl.agent.estimates import Estimate, mean_interval
from dqn_pl.report import captions
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import Cell, Comparison, Series, share_a_budget
from dqn_pl.report.history import EVALUATION_SCORE, FINAL_SCORE
from dqn_pl.report.options import Options
from dqn_pl.report.panels import Panel, panel
from dqn_pl.report.quantities import (
    counts,
    game_title,
    listed,
    metric_label,
    metric_name,
    metric_value,
    on_clock,
)
from dqn_pl.report.variants import grouped
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal


@dataclass
class Result:
    values: list[float]  # one for each seed
    seeds: str  # their number, and what became of the others
    remarks: tuple[str, ...] = ()  # what sets it apart from the others, such as its budget

    @property
    def estimate(self) -> Estimate | None:
        return mean_interval(self.values) if self.values else None


@dataclass
class Results:
    metric: str
    caption: str
    # By variant, game, and the point of training if a game has two.
    cells: dict[tuple[str, str, str], Result]

    @property
    def labels(self) -> list[str]:
        return [*dict.fromkeys(label for label, _, _ in self.cells)]

    @property
    def columns(self) -> list[tuple[str, str]]:
        by_game = grouped(
            dict.fromkeys((game, when) for _, game, when in self.cells), itemgetter(0)
        )
        return [column for columns in by_game.values() for column in columns]

    @property
    def has_games_as_rows(self) -> bool:
        return len(self.columns) > max(len(self.labels), 2)

    def value(self, result: Result | None) -> Value | str:
        if result is None:
            return ""
        if not (estimate := result.estimate):
            return Value("no score", (result.seeds,))
        numbers = [
            metric_value(self.metric, v) for v in (estimate.value, *(estimate.interval or ()))
        ]
        notes = " to ".join(numbers[1:]), result.seeds, *result.remarks
        return Value(numbers[0], tuple(filter(None, notes)))

    def table(self, note: str = "") -> Table:
        labels, columns = self.labels, self.columns
        names = [", ".join(filter(None, column)) for column in columns]
        grid = [[self.value(self.cells.get((v, *c))) for c in columns] for v in labels]
        title = metric_name(self.metric)
        if self.has_games_as_rows:
            by_game = zip(names, zip(*grid, strict=True), strict=True)
            return Table(title, ["Game", *labels], [[g, *row] for g, row in by_game], note)
        by_label = zip(labels, grid, strict=True)
        return Table(title, ["Variant", *names], [[v, *row] for v, row in by_label], note)


def final_result(cell: Cell, budgets_differ: bool) -> Result:
    remarks = [cell_label(cell.tuned)] if cell.tuned else []
    if not share_a_budget([cell]):
        remarks.append(f"a mean over different budgets: {_steps(cell.budgets)}")
    elif budgets_differ and cell.budgets:
        remarks.append(f"after {_steps(cell.budgets)}")
    return Result([*cell.scores.values()], cell.seeds, tuple(remarks))


def _steps(budgets: list[int]) -> str:
    words = [f"{budget:,}" for budget in budgets]
    return f"{listed(words) if len(words) <= 4 else counts(budgets)} steps"


def final_results(comparison: Comparison) -> Results:
    """The last agents' scores, and the baselines' evaluation scores at the nearest step to ours."""
    cells, by_game = {}, comparison.by_game
    differ = not share_a_budget(comparison.headline)
    baselines: list[Series] = [*comparison.baselines]
    panels = {g: panel(baselines, g, EVALUATION_SCORE, Options(smooth=0)) for g in by_game}
    for one in comparison.series:
        if isinstance(one, Cell):
            cells[one.label, one.game, ""] = final_result(one, differ)
        elif one.game in panels and (band := panels[one.game].bands.get(one)):
            budget = max((b for cell in by_game[one.game] for b in cell.budgets), default=np.inf)
            steps = band.x[np.abs(band.x - min(budget, band.x[-1])).argmin()]
            values, remark = band.at(steps), f"its evaluation at {on_clock(steps, 'steps')}"
            cells[one.label, one.game, ""] = Result(values, _seeds(values), (remark,))
    where = game_title(next(iter(by_game))) if len(by_game) == 1 else f"{len(by_game)} games"
    caption = [
        f"{metric_label(FINAL_SCORE)} on {where}.",
        final_method(comparison),
        *captions.baseline_rules(comparison, [*panels.values()]),
    ]
    return Results(FINAL_SCORE, " ".join(caption), cells)


def final_method(comparison: Comparison) -> str:
    scored = [entry for cell in comparison.cells for entry in cell.scored]
    if not scored:
        return f"No run has a final score yet. The rules of evaluation are: {comparison.protocol}."
    environments = [entry.config.env.num_envs for entry in scored if entry.config]
    episodes = counts([entry.episodes for entry in scored], "episode")
    sentences = [
        f"A run's score is its last agent's mean over {episodes} ({comparison.protocol}), after"
        f" {counts([e.budget for e in scored], 'step')} in {counts(environments, 'environment')}.",
        _interval(len(cell.scores) for cell in comparison.cells),
    ]
    if tuned := comparison.tuned_keys:
        sentences.append(
            f"Each variant is shown at its best {listed(tuned)}, chosen on these same seeds, which"
            " flatters it a little."
        )
    if any(cell.is_candidate for cell in comparison.cells):
        sentences.append("A search flatters its best candidates, except on fresh seeds.")
    if any(entry.state == "diverged" and not entry.is_extended for entry in scored):
        sentences.append("A run that diverged counts, with the score of its diverged network.")
    return " ".join(sentences)


def _seeds(values: list[float]) -> str:
    return terminal.plural(len(values), "seed")


def _points_of_training(panel: Panel, clock: str) -> list[float]:
    """The furthest that all our seeds got, and the furthest that any did."""
    ours = [band for one, band in panel.drawn.items() if isinstance(one, Cell)]
    if not (bands := ours or [*panel.drawn.values()]):
        return []
    by_all = min(band.x[band.seeds == band.seeds.max()][-1] for band in bands)
    by_any = max(band.x[-1] for band in bands)
    # On wall time the seeds end one by one, and the last point holds only the slowest.
    return [by_all] if clock == "time" or by_any < 1.05 * by_all else [by_all, by_any]


def _interval(seeds: Iterable[int], which: str = "seeds") -> str:
    if max(seeds, default=0) < 2:
        return "Each value is one seed's, so it has no interval."
    return f"Each value is a mean over {which}, with its 95% interval (Student's t)."


def curve_results(comparison: Comparison, panels: list[Panel], options: Options) -> Results:
    """The values of the figure's own lines, so that the two cannot disagree."""
    cells, by_game = {}, {one.game: one for one in panels}
    for one in comparison.series:
        if band := by_game[one.game].bands.get(one):
            remarks = (cell_label(one.tuned),) if isinstance(one, Cell) and one.tuned else ()
            for x in _points_of_training(by_game[one.game], options.clock):
                values, when = band.at(x), f"at {on_clock(x, options.clock)}"
                cells[one.label, one.game, when] = Result(values, _seeds(values), remarks)
    caption = [
        f"{captions.subject(panels)}, read from the learning curves.",
        _interval((len(one.values) for one in cells.values()), "the seeds that got that far"),
        *captions.windows(panels, options),
        *captions.baseline_rules(comparison, panels),
    ]
    return Results(panels[0].metric, " ".join(caption), cells)
