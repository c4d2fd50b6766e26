"""Joins baselines to the comparisons, and applies the user's choice of variants and metrics."""

from collections.abc import Iterator, Sequence

from dqn_pl.report.baselines import Baseline, dopamine
from dqn_pl.report.comparison import Cell, Comparison, Series, every_series
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import listed
from dqn_pl.report.variants import grouped
from dqn_pl.runs.study import cell_label
from dqn_pl.support.errors import InputError, suggestion

_NAMES_IN_A_MESSAGE = 12


def select(comparisons: list[Comparison], baselines: list[Baseline], options: Options) -> list[str]:
    """Changes the comparisons in place, and returns a sentence for whatever it leaves out."""
    notes = [*_join(comparisons, baselines)]
    if options.variants:
        notes += _choose(comparisons, options.variants, options.labels)
    histories = [h for c in comparisons for one in c.series for h in one.histories.values()]
    logged = sorted({metric for history in histories for metric in history.curves})
    for metric in options.metrics:
        if metric not in logged:
            hint = suggestion(metric, logged) or f" They logged: {', '.join(logged)[:400]}."
            raise InputError(f"--metric: no run logged {metric[:80]}.{hint}")
    return notes


def _join(comparisons: list[Comparison], baselines: list[Baseline]) -> Iterator[str]:
    cells = [cell for comparison in comparisons for cell in comparison.cells]
    frame_skips = {c.game: e.history.frame_skip for c in cells for e in c.entries if e.config}
    taken = {(name, cell.game) for cell in cells for name in (cell.label, cell.variant)}
    for file, read in grouped(baselines, lambda baseline: baseline.file).items():
        if absent := [*dict.fromkeys(b.game for b in read if b.game not in frame_skips)]:
            yield f"{file.name} is not drawn for {listed(absent)}: no run here played that."
        # A name that is in use gets the file's name, or else its whole path.
        for suffix in f" ({file.name})", f" ({file})":
            clashing = {b.label for b in read if (b.label, b.game) in taken}
            for baseline in read:
                if baseline.label in clashing:
                    baseline.label = baseline.label.removesuffix(f" ({file.name})") + suffix
        taken |= {(baseline.label, baseline.game) for baseline in read}
    for baseline in baselines:
        skip = dopamine.FRAME_SKIP if baseline.is_dopamine else frame_skips.get(baseline.game, 1)
        for history in baseline.histories.values():
            history.frame_skip = skip
    for comparison in comparisons:
        games = {cell.game for cell in comparison.cells} & frame_skips.keys()
        comparison.baselines = [baseline for baseline in baselines if baseline.game in games]


def _choose(
    comparisons: list[Comparison], wanted: Sequence[str], labels: Sequence[str]
) -> list[str]:
    every = every_series(comparisons)
    chosen = [_find(name, every) for name in wanted]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--variants names “{max(chosen, key=chosen.count)}” twice.")
    new_labels = dict(zip(chosen, labels or chosen, strict=True))
    others = [*dict.fromkeys(f"“{one.label}”" for one in every if one.label not in new_labels)]
    for comparison in comparisons:
        comparison.cells = [c for c in comparison.cells if c.label in new_labels]
        games = {cell.game for cell in comparison.cells}
        comparison.baselines = [
            b for b in comparison.baselines if b.label in new_labels and b.game in games
        ]
        comparison.cells.sort(key=lambda cell: chosen.index(cell.label))
        comparison.order = [*new_labels.values()]
    comparisons[:] = [comparison for comparison in comparisons if comparison.cells]
    shown = {one.label for one in every_series(comparisons)}
    if alone := [label for label in chosen if label not in shown]:
        raise InputError(f"--variants names the baseline “{alone[0]}”, but no run on its game.")
    for one in (one for one in every if labels and one.label in new_labels):
        one.label = new_labels[one.label]
        if isinstance(one, Cell):
            one.variant = ", ".join(filter(None, [one.label, cell_label(one.tuned)]))
    return [f"--variants leaves out {listed(others)}."] if others else []


def _find(name: str, every: list[Series]) -> str:
    """The label of the variant that has this name, or of the only one whose name holds it."""
    exact = {one.label for one in every if name in (one.label, one.variant)}
    found = exact or {one.label for one in every if name.casefold() in one.label.casefold()}
    if len(found) == 1:
        return found.pop()
    names = [*dict.fromkeys(f"“{one.label}”" for one in every if one.label in found or not found)]
    more = ", and more" * (len(names) > _NAMES_IN_A_MESSAGE)
    raise InputError(
        f"--variants: {name[:80]!r} matches {'several variants' if found else 'no variant'}."
        f" Choose from {', '.join(names[:_NAMES_IN_A_MESSAGE])}{more}."
    )
