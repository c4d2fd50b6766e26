"""The order of a report: the answer first, then the evidence."""

from collections.abc import Iterator
from dataclasses import replace

from dqn_pl.config.identity import slug
from dqn_pl.report import accounts, aggregates, captions, scores
from dqn_pl.report.ablation import find_square, square_tables
from dqn_pl.report.blocks import Block, Chart, Section, Table
from dqn_pl.report.comparison import Comparison, Evidence
from dqn_pl.report.curves import EVALUATION_SCORE, FINAL_SCORE
from dqn_pl.report.figures import GAMES_IN_DETAIL, Figures
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import game_title, on_clock
from dqn_pl.report.tuning import tuning_section
from dqn_pl.support.errors import InputError


def build_sections(evidence: Evidence, options: Options) -> list[Section]:
    comparisons = evidence.comparisons
    every_figures = [Figures(comparison, options) for comparison in comparisons]
    if options.range and all(figures.lines.empty for figures in every_figures):
        start, end = (on_clock(x, options.clock) for x in options.range)
        raise InputError(f"--range: no curve has a point between {start} and {end}.")

    answers, details = [Section("", [*accounts.overview(evidence)], is_answer=True)], []
    for number, (comparison, figures) in enumerate(zip(comparisons, every_figures, strict=True), 1):
        answers.append(_result(comparison, figures, options))
        details.append(Section("Learning", [*figures.further()]))
        details.append(Section("The papers", [*aggregates.published(comparison)]))
        if len(comparisons) > 1:
            for section in answers[-1], *details[-2:]:
                _set_apart(section, f" under {comparison.rules}", f"-{number}")
    for study, manifest in evidence.sweeps.items():
        if manifest.searches:
            answers.append(tuning_section(study, manifest, options.width))
    details.append(Section("Runs", [*accounts.of_runs(evidence.runs)]))
    return [section for section in answers + details if section.blocks]


def _set_apart(section: Section, under: str, suffix: str) -> None:
    """Gives one of several comparisons its own title, files and LaTeX labels."""
    section.title += under
    section.for_a_paper = {name + suffix: block for name, block in section.for_a_paper.items()}
    for block in section.blocks:
        if isinstance(block, Chart):
            block.name += suffix


def _result(comparison: Comparison, figures: Figures, options: Options) -> Section:
    """The headline figure and the tables. The first table is always of what the figure draws."""
    metric, lines = figures.metric, figures.lines
    chart, values = figures.headline(), scores.final_values(comparison.ours)
    blocks: list[Block] = [chart, *captions.not_drawn(comparison, metric, lines)]
    for_a_paper: dict[str, Table | Chart] = {"figure": chart}

    is_scored = comparison.ours.final_score.notna().any()
    ends_at_scores = is_scored and metric == EVALUATION_SCORE and not options.range
    if len(lines) and (lines.baseline.ne("").any() or not ends_at_scores):
        for_a_paper["curves"] = scores.read_from_curves(comparison, lines, options)
        blocks.append(for_a_paper["curves"])
    if is_scored:
        caption = f"{captions.subject(FINAL_SCORE, comparison.games)}. {scores.method(comparison)}"
        for_a_paper["scores"] = scores.score_table("", values, caption)
    for table in aggregates.over_games(comparison):
        blocks.append(table)
        for_a_paper[slug(table.title).lower()] = replace(table, note=f"{table.title}. {table.note}")
    blocks += final_scores(comparison, values)
    return Section("Result", blocks, is_answer=True, for_a_paper=for_a_paper)


def final_scores(comparison: Comparison, values: scores.Values) -> Iterator[str | Table]:
    """Each game's square if it has one, a table of the other scores, and what follows from them."""
    verdicts, others = [], dict(values)
    games = comparison.ours.groupby("game", sort=False)
    for _, runs in games if len(games) <= GAMES_IN_DETAIL else ():
        if square := find_square(runs):
            yield from square_tables(square, runs, values)
            for label in square.corners.values():
                del others[label, game_title(runs.game.iloc[0])]
        if runs.label.nunique() > 1:
            verdicts.append(scores.verdict(runs))
    if others:
        yield scores.score_table("Final score", others)
    yield from verdicts
    yield from scores.findings_explained(comparison.ours)
    yield scores.method(comparison)
