"""A search in every cell, each with the same number of candidates and the same seeds."""

from typing import Any

from dqn_pl.config import identity
from dqn_pl.runs.study import TuningRecord, cell_label
from dqn_pl.sweep.plan import Job, Plan, short_label
from dqn_pl.sweep.schema import Range
from dqn_pl.sweep.search import Search


class Tuning(Plan):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        records = [self._record(params) for params, _ in self.cells]
        if len(self.manifest.searches) > 1:
            self._give_each_winner_a_file()
        # A cell that joins later gets as many candidates as the others have had.
        limit = max(self.sweep.file.trials, *(len(record.history) for record in records))
        self._searches = []
        for record in records:
            name = f"{self.manifest.name}/{record.name}" if record.name else self.manifest.name
            self._searches.append(Search(self, record, self.journal.study(name), limit))
        self._search_of: dict[Job, Search] = {}

    def _record(self, params: dict[str, Any]) -> TuningRecord:
        label, searches = cell_label(params), self.manifest.searches
        if label not in searches:
            name = identity.slug(short_label(params)) if params else ""
            if name.lower() in {other.name.lower() for other in searches.values()}:
                name += f"-{identity.fingerprint(params)}"
            keys = self.sweep.space(params).keys.items()
            searches[label] = TuningRecord(
                name=name,
                params=params,
                own_search=self.sweep.own_search(params),
                log_keys=[key for key, space in keys if isinstance(space, Range) and space.log],
            )
        return searches[label]

    def _give_each_winner_a_file(self) -> None:
        """best.yaml serves only while the study has had a single cell."""
        for record in self.manifest.searches.values():
            earlier = self.folder.path / record.config_file
            record.config_file = f"best/{record.name}.yaml"
            if record.winner is not None and earlier.exists():
                (self.folder.path / "best").mkdir(exist_ok=True)
                earlier.replace(self.folder.path / record.config_file)

    def next_job(self) -> Job | None:
        """From the cell that is furthest behind, so that half a study is balanced."""
        for search in sorted(self._searches, key=self._runs_begun):
            if job := search.next_job():
                self._search_of[job] = search
                return job
        return None

    def _runs_begun(self, search: Search) -> int:
        done, _ = search.progress()
        return done + sum(owner is search for owner in self._search_of.values())

    def should_prune(self, job: Job) -> bool:
        return self._search_of[job].should_prune(job)

    def ended(self, job: Job) -> None:
        self._search_of.pop(job).ended(job)

    def progress(self) -> tuple[int, int]:
        done, total = zip(*(search.progress() for search in self._searches), strict=True)
        return sum(done), sum(total)
