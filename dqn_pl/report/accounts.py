"""What became of every run that the report was given."""

from collections import Counter
from collections.abc import Iterator

from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.collect import Entry, Study
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.quantities import listed
from dqn_pl.report.variants import differing_keys, grouped
from dqn_pl.runs.study import show
from dqn_pl.support import terminal

_RUNS_NAMED = 5
_UNFOLDED_ROWS = 30


def remark(entry: Entry) -> str | None:
    """Why a run does not count, or counts with an earlier score."""
    if entry.left_out:
        return f"left out, because {entry.left_out}"
    if entry.is_extended:
        fate = "is unfinished" if entry.state == "unfinished" else entry.state
        cause = f" ({entry.cause})" if entry.cause else ""
        if entry.earlier_score is None:
            return (
                f"its extension {fate}{cause}, so its result after {entry.budget:,} steps is shown"
            )
        return (
            f"its extension {fate}{cause}. It scored {entry.earlier_score:g} after"
            f" {entry.budget:,} steps, which is not averaged with the seeds that went further"
        )
    return entry.cause


def overview(studies: list[Study]) -> Iterator[str]:
    entries = [entry for study in studies for entry in study.entries]
    states = ", ".join(f"{n} {state}" for state, n in Counter(e.state for e in entries).items())
    yield f"{terminal.plural(len(entries), 'run')}: {states}."
    for (variant, game), seeds in grouped(entries, lambda e: (e.variant, e.game)).items():
        if len(precisions := sorted({e.precision for e in seeds if e.precision})) > 1:
            yield f"The seeds of “{variant}” on {game} differ in precision: {listed(precisions)}."
    noted = [e for e in entries if e.left_out or e.is_extended or e.state == "unreadable"]
    for entry in noted[:_RUNS_NAMED]:
        yield f"{entry.path}: {(remark(entry) or '').removesuffix('.')}."
    if len(noted) > _RUNS_NAMED:
        yield f"results.csv and the end of the page explain {len(noted) - _RUNS_NAMED} more runs."


def differences(comparisons: list[Comparison]) -> Iterator[Table]:
    cells = [cell for comparison in comparisons for cell in comparison.cells]
    runs = [(cell.variant, entry) for cell in cells for entry in cell.entries if entry.config]
    keys = differing_keys(entry for _, entry in runs)
    rows: list[list[str | Value]] = []
    for variant, own in grouped(runs, lambda pair: pair[0]).items():
        values = ([show(e.settings[k]) if k in e.settings else "" for _, e in own] for k in keys)
        rows.append([variant, *(" or ".join(dict.fromkeys(texts)) for texts in values)])
    if keys:
        yield Table("Config keys that differ", ["Variant", *keys], rows)


def runs(studies: list[Study]) -> Iterator[Table]:
    entries = [entry for study in studies for entry in study.entries]
    remarks: list[list[str | Value]] = [
        [str(entry.path), entry.state, text] for entry in entries if (text := remark(entry))
    ]
    if remarks:
        yield Table("Runs that failed or were left out", ["Run", "State", "Why"], remarks)
    rows: list[list[str | Value]] = [
        [
            Value(e.variant, (e.path.name, *(e.config.wandb.tags if e.config else ()))),
            e.game,
            "" if e.seed is None else str(e.seed),
            e.state,
            f"{e.agent_steps:,}",
            terminal.number(e.final_score),
            terminal.number(e.best_score),
        ]
        for e in entries
    ]
    columns = ["Variant", "Game", "Seed", "State", "Steps", "Final score", "Best agent"]
    thinned = "Long runs' training curves are drawn from evenly spaced rows of their records."
    note = thinned if any(entry.history.thinned for entry in entries) else ""
    yield Table("Every run", columns, rows, note, folded=len(rows) > _UNFOLDED_ROWS)
