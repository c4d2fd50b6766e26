"""The numbers behind a figure: one metric on one game, for each variant."""

import functools
from dataclasses import dataclass, replace

from dqn_pl.config.values import ClassSpec
from dqn_pl.report import bands
from dqn_pl.report.bands import Band, Trace
from dqn_pl.report.baselines import Baseline, dopamine
from dqn_pl.report.comparison import Cell, Comparison, Series
from dqn_pl.report.history import EVALUATION_SCORE, PER_EPISODE, TRAINING_SCORE
from dqn_pl.report.options import Options
from dqn_pl.report.variants import grouped

_DOPAMINE_ITERATION = {
    "steps": dopamine.ITERATION_STEPS,
    "frames": dopamine.ITERATION_STEPS * dopamine.FRAME_SKIP,
}
_FEWEST_ITERATIONS = 4  # below this many, ours are not averaged over Dopamine's iterations


@dataclass
class Panel:
    game: str
    metric: str
    bands: dict[Series, Band]  # whole, though only the range is drawn
    window: float
    range: tuple[float, float]
    lacking: list[Series]  # those with nothing to draw
    note: str = ""  # for its title

    @functools.cached_property
    def drawn(self) -> dict[Series, Band]:
        inside = {one: band.between(*self.range) for one, band in self.bands.items()}
        return {one: band for one, band in inside.items() if band}

    @property
    def cuts_our_runs(self) -> bool:
        ours = (one for one in self.bands if isinstance(one, Cell))
        return any(s not in self.drawn or self.drawn[s].x[-1] < self.bands[s].x[-1] for s in ours)


def _kind_of_loss(one: Series) -> str:
    if not isinstance(one, Cell) or not (
        config := next((e.config for e in one.entries if e.config), None)
    ):
        return one.label
    model = config.model
    usual = model.loss if model.head == "scalar" else model.head
    name = model.loss.class_path if isinstance(model.loss, ClassSpec) else str(usual)
    words = model.class_path, name, "CQL" * bool(model.cql_weight)
    return " ".join(word.rpartition(".")[2] for word in words if word)


def by_kind_of_loss(whole: Panel) -> list[Panel]:
    """Different losses are in different units, so they do not share an axis."""
    kinds = grouped(whole.bands, _kind_of_loss) if whole.metric == "train/loss" else {}
    if len(kinds) < 2:
        return [whole]
    return [
        replace(whole, bands={s: whole.bands[s] for s in own}, note=kind)
        for kind, own in kinds.items()
    ]


def headline_metric(comparison: Comparison, options: Options) -> str:
    """The evaluation score, or the training score if that is all there is to compare."""

    def has(one: Series, metric: str) -> bool:
        return any(metric in history.curves for history in one.histories.values())

    if options.metrics:
        return options.metrics[0]
    baselines, cells = comparison.baselines if options.clock != "time" else [], comparison.headline
    for_them = any(has(b, TRAINING_SCORE) and not has(b, EVALUATION_SCORE) for b in baselines)
    for_us = not any(has(cell, EVALUATION_SCORE) for cell in cells)
    trained = any(has(cell, TRAINING_SCORE) for cell in cells)
    return TRAINING_SCORE if trained and (for_us or for_them) else EVALUATION_SCORE


def panel(series: list[Series], game: str, metric: str, options: Options) -> Panel:
    traces: dict[Series, list[Trace]] = {}
    for one in (one for one in series if one.game == game):
        seeds = (bands.trace(history, metric, options.clock) for history in one.histories.values())
        traces[one] = [seed for seed in seeds if seed]
        if options.clock == "time":
            traces[one] = bands.held_to_the_last(traces[one])
    ours = [seed for one, seeds in traces.items() if isinstance(one, Cell) for seed in seeds]
    every = [seed for seeds in traces.values() for seed in seeds]
    leading = ours or every
    start, end = options.range or (0, max((seed.last for seed in leading), default=0))
    has_dopamine = any(isinstance(s, Baseline) and s.is_dopamine and traces[s] for s in traces)
    window = options.smooth or 0
    if options.smooth is None and leading:
        reach = min(end, max(seed.last for seed in leading))
        window = bands.default_window(leading, start, reach, noisy=metric in PER_EPISODE)
        iteration = _DOPAMINE_ITERATION.get(options.clock, 0)
        if has_dopamine and reach - start >= _FEWEST_ITERATIONS * iteration:
            window = max(window, iteration)  # so that both sides lag alike
    made = {one: Band.of(seeds, window) for one, seeds in traces.items() if seeds}
    if not options.range:  # it shows our runs, and enough of each baseline to make a line
        end = max([end, *(band.x[:2][-1] for band in made.values())])
    return Panel(game, metric, made, window, (start, end), [s for s in traces if s not in made])


def game_panels(comparison: Comparison, metric: str, options: Options) -> list[Panel]:
    series = comparison.series
    return [panel(series, game, metric, options) for game in comparison.by_game]
