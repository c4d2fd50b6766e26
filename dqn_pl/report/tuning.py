"""A search's part of the report: its winner, its history and every candidate."""

from dqn_pl.agent.estimates import mean_interval
from dqn_pl.report import charts
from dqn_pl.report.blocks import Section, Table, Value
from dqn_pl.runs.study import TuningRecord, cell_label, show
from dqn_pl.support import terminal


def _rounded(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else show(value)


def tuning_section(name: str, record: TuningRecord) -> Section:
    section = Section(f"Tuning: {name}", is_answer=True)
    chosen = next((c for c in record.history if c.number == record.winner), None)
    if chosen is None:
        section.blocks.append("No candidate is named until the best has run again on fresh seeds.")
    else:
        fresh = record.fresh_scores
        values = {key: _rounded(value) for key, value in chosen.params.items()}
        section.blocks.append(
            f"Candidate {chosen.number} ({cell_label(values)}) scored"
            f" {terminal.number(chosen.score)} in the search, which flatters it, and"
            f" {mean_interval(fresh).text()} on {terminal.plural(len(fresh), 'fresh seed')}."
            f"{record.warning} Its config is best.yaml."
        )
    if any(candidate.score is not None for candidate in record.history):
        section.blocks.append(charts.tuning_chart(record, name))
    ranked = sorted(record.history, key=lambda c: (c.score is None, -(c.score or 0)))
    keys = list(ranked[0].params) if ranked else []
    rows: list[list[str | Value]] = [
        [str(c.number), c.state, terminal.number(c.score), *map(_rounded, c.params.values())]
        for c in ranked
    ]
    section.blocks.append(Table("Candidates", ["Number", "State", "Score", *keys], rows))
    return section
