"""Runs gathered into cells, and cells into comparisons that share one protocol."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dqn_pl.agent.estimates import Estimate, mean_interval
from dqn_pl.agent.protocols import Protocol
from dqn_pl.report.baselines import Baseline
from dqn_pl.report.collect import Entry, Study
from dqn_pl.report.history import History
from dqn_pl.report.variants import grouped, name_variants
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal

SWITCH_NAMES = {"replay.enabled": "replay", "model.target_network": "target network"}
_SAME_BUDGET = 1.01  # a run stops at a multiple of its number of environments


@dataclass(eq=False)
class Cell:
    """The seeds of one variant on one game."""

    study: Study
    game: str
    variant: str  # its name in CSV files
    label: str  # its name for readers, less the keys of best_over
    params: dict[str, Any]  # likewise, and less the game
    tuned: dict[str, Any]  # the keys of best_over
    entries: list[Entry]

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.final_score is not None]

    @property
    def scores(self) -> dict[int | None, float]:
        return {e.seed: e.final_score for e in self.entries if e.final_score is not None}

    @property
    def histories(self) -> dict[Any, History]:
        return {entry.seed: entry.history for entry in self.entries}

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores.values()) if self.scores else float("-inf")

    @property
    def estimate(self) -> Estimate | None:
        return mean_interval(list(self.scores.values())) if self.scores else None

    @property
    def budgets(self) -> list[int]:
        """Behind its scores."""
        return sorted({entry.budget for entry in self.scored})

    @property
    def seeds(self) -> str:
        """Such as `2 seeds, 1 diverged, 1 failed`."""
        others = Counter(e.state for e in self.entries if e.state != "finished")
        counts = [f"{count} {state}" for state, count in others.items()]
        return ", ".join([terminal.plural(len(self.scores), "seed"), *counts])

    @property
    def is_published_game(self) -> bool:
        """The papers' scores are for each game's default mode and difficulty."""
        return not any(entry.protocol and entry.protocol.env for entry in self.entries)

    @property
    def is_candidate(self) -> bool:
        """Of a search, whose score is flattered by the search itself."""
        return bool(self.study.manifest and self.study.manifest.tuning)


Series = Cell | Baseline


@dataclass
class Comparison:
    protocol: Protocol
    cells: list[Cell]
    baselines: list[Baseline] = field(default_factory=list)
    order: Sequence[str] = ()  # of labels, if the user chose one

    @property
    def headline(self) -> list[Cell]:
        """Each label and game at its best value of the best_over keys, by the mean over seeds."""
        rivals = grouped(self.cells, lambda cell: (cell.label, cell.game))
        return [
            max(cells, key=lambda c: (c.mean, any(e.history.curves for e in c.entries)))
            for cells in rivals.values()
        ]

    @property
    def by_game(self) -> dict[str, list[Cell]]:
        return grouped(self.headline, lambda cell: cell.game)

    @property
    def tuned_keys(self) -> list[str]:
        """The best_over keys, if `headline` had more than one value to choose from."""
        chose = len(self.headline) < len(self.cells)
        return sorted({key for cell in self.cells for key in cell.tuned}) if chose else []

    @property
    def without_candidates(self) -> "Comparison":
        return replace(self, cells=[cell for cell in self.cells if not cell.is_candidate])

    @property
    def series(self) -> list[Series]:
        """What its figures draw, in the legend's order."""
        every: list[Series] = [*self.headline, *self.baselines]
        return sorted(every, key=lambda one: self.order.index(one.label)) if self.order else every


def every_series(comparisons: Iterable[Comparison]) -> list[Series]:
    """Each cell and baseline once, though a baseline may stand in several comparisons."""
    every: list[Series] = []
    for comparison in comparisons:
        every += comparison.cells
        every += comparison.baselines
    return list(dict.fromkeys(every))


def share_a_budget(cells: Iterable[Cell]) -> bool:
    budgets = [budget for cell in cells for budget in cell.budgets]
    return not budgets or max(budgets) <= _SAME_BUDGET * min(budgets)


def _in_words(label: str) -> str:
    """`replay on, target network off` for the two switches that the project is about."""
    for key, name in SWITCH_NAMES.items():
        label = label.replace(f"{key}=true", f"{name} on").replace(f"{key}=false", f"{name} off")
    return label


def _cell(study: Study, entries: list[Entry], prefixed: bool) -> Cell:
    first, best_over = entries[0], study.manifest.best_over if study.manifest else []
    params = {k: v for k, v in first.params.items() if k not in (*best_over, "env.id")}
    label = (cell_label(params) or study.name) if best_over else first.variant
    prefix = f"{study.name}: " if prefixed and study.manifest else ""
    tuned = {key: first.params[key] for key in best_over}
    label = label if label == study.name else prefix + _in_words(label)
    return Cell(study, first.game, prefix + first.variant, label, params, tuned, entries)


def compare(studies: list[Study]) -> list[Comparison]:
    """Names begin with their sweep's wherever a reader could not tell which it is."""
    for study in studies:
        name_variants(study)
    comparisons = _gather(studies, prefixed=False)
    cells = [cell for one in comparisons for cell in one.cells]
    unclear = [
        [cell for cell in cells if cell.study.manifest and cell.label != cell.study.name],
        *grouped(cells, lambda cell: cell.label).values(),
        *grouped(cells, lambda cell: cell.variant).values(),
    ]
    prefixed = any(len({id(cell.study) for cell in group}) > 1 for group in unclear)
    return _gather(studies, prefixed=True) if prefixed else comparisons


def _gather(studies: list[Study], prefixed: bool) -> list[Comparison]:
    by_protocol: dict[Protocol, list[Cell]] = defaultdict(list)
    for study in studies:
        counted = [entry for entry in study.entries if entry.game and not entry.left_out]
        if not study.manifest:  # an unreadable run's experiment is unknown
            counted = [entry for entry in counted if entry.config]
        for entries in grouped(counted, lambda entry: (entry.variant, entry.game)).values():
            # A trial that has not begun has no config, and goes with its cell's or study's runs.
            if protocol := next((e.protocol for e in (*entries, *counted) if e.protocol), None):
                by_protocol[protocol].append(_cell(study, entries, prefixed))
    return [Comparison(protocol, cells) for protocol, cells in by_protocol.items()]


def paired_effect(plus: list[Cell], minus: list[Cell]) -> tuple[Estimate | None, int]:
    """The mean of `plus` less that of `minus`, seed by seed, and how many seeds they share."""
    seeds = set.intersection(*(set(cell.scores) for cell in (*plus, *minus)))
    differences = [
        statistics.fmean(c.scores[seed] for c in plus)
        - statistics.fmean(c.scores[seed] for c in minus)
        for seed in seeds
    ]
    return (mean_interval(differences) if differences else None), len(seeds)
