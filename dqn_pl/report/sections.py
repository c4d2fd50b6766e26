"""The order of a report: the answer first, then the evidence."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dqn_pl.config.identity import slug
from dqn_pl.report import accounts, aggregates, answer, captions, latex
from dqn_pl.report.blocks import Block, Section
from dqn_pl.report.collect import Study
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.figures import Figures
from dqn_pl.report.history import EVALUATION_SCORE
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import listed, on_clock
from dqn_pl.report.results import curve_results, final_results
from dqn_pl.report.tuning import tuning_section
from dqn_pl.support.errors import InputError

_CANDIDATES_PLOTTED = 5


@dataclass
class Contents:
    sections: list[Section] = field(default_factory=list)
    latex_tables: list[str] = field(default_factory=list)
    latex_figures: list[str] = field(default_factory=list)


def build_contents(
    studies: list[Study], comparisons: list[Comparison], notes: list[str], options: Options
) -> Contents:
    overview = [*accounts.overview(studies), *notes, *_protocols(comparisons)]
    contents, evidence = Contents([Section("", [*overview], is_answer=True)]), []
    for study in studies:
        if study.manifest and study.manifest.tuning:
            contents.sections.append(tuning_section(study.name, study.manifest.tuning))
    several, anything_drawn = len(comparisons) > 1, False
    for number, comparison in enumerate(comparisons, start=1):
        under, suffix = (f" under {comparison.protocol}", f"-{number}") if several else ("", "")
        ranked = comparison.without_candidates
        candidates = sorted((c for c in comparison.cells if c.is_candidate), key=lambda c: -c.mean)
        shown = candidates if options.variants else candidates[:_CANDIDATES_PLOTTED]
        plotted = replace(comparison, cells=ranked.cells + shown)
        figures = Figures(plotted, options, suffix)
        anything_drawn |= any(panel.drawn for panel in figures.panels)
        result = _add_result(contents, plotted, figures, options, suffix)
        contents.sections.append(Section(f"Result{under}", result, is_answer=bool(ranked.cells)))
        evidence.append(Section(f"Learning{under}", [*figures.further()]))
        evidence.append(Section(f"The papers{under}", [*answer.published(comparison)]))
    if options.range and not anything_drawn:
        start, end = (on_clock(x, options.clock) for x in options.range)
        raise InputError(f"--range: no curve has a point between {start} and {end}.")
    evidence.append(Section("Runs", [*accounts.differences(comparisons), *accounts.runs(studies)]))
    contents.sections += [section for section in evidence if section.blocks]
    return contents


def _add_result(
    contents: Contents, comparison: Comparison, figures: Figures, options: Options, suffix: str
) -> list[Block]:
    """The headline figure and the tables. The first table is always of what the figure draws."""
    chart, panels, width = figures.headline(), figures.panels, options.width
    blocks: list[Block] = [chart, *captions.not_drawn(panels, options)]
    contents.latex_figures.append(latex.figure(chart))
    is_scored = any(cell.scores for cell in comparison.cells)
    is_cut = any(panel.cuts_our_runs for panel in panels)
    curves = curve_results(comparison, panels, options)
    if curves.cells and (figures.metric != EVALUATION_SCORE or is_cut or not is_scored):
        blocks.append(curves.table(curves.caption))
        contents.latex_tables += latex.results_tables(f"curves{suffix}", curves, width)
    else:
        blocks += captions.baseline_rules(comparison, panels)
    if is_scored:
        final = final_results(comparison)
        contents.latex_tables += latex.results_tables(f"scores{suffix}", final, width)
    ranked = comparison.without_candidates
    if ranked.cells:
        summaries = [*aggregates.beside_atari100k(ranked), *aggregates.aggregates(ranked)]
        for table in summaries:
            name = slug(table.title).lower() + suffix
            contents.latex_tables += latex.plain_tables(name, table, width)
        final = final_results(ranked)
        blocks += [*summaries, *answer.answer(ranked, final)]
        blocks += [*answer.each_budget(ranked, final), *answer.every_value(ranked, final)]
    return blocks


def _protocols(comparisons: list[Comparison]) -> Iterator[str]:
    if len(comparisons) > 1:
        rules = [dataclasses.asdict(comparison.protocol) for comparison in comparisons]
        keys = [key for key in rules[0] if len({repr(one[key]) for one in rules}) > 1]
        words = {
            "on_atari": "the kind of environment",
            "env": "the task",
            "own_rewards": "the rewards",
        }
        differing = [words.get(key, key) for key in keys]
        yield (
            f"They were scored under {len(comparisons)} protocols, which differ in"
            f" {listed(differing)}. Such scores cannot be compared, so they are kept apart."
        )
