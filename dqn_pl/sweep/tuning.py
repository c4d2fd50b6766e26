"""A search in every cell, each with the same number of candidates and the same seeds."""

from dqn_pl.config import identity
from dqn_pl.runs.study import Manifest, StudyFolder, TuningRecord, cell_label
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.plan import cells_in_order, short_label
from dqn_pl.sweep.schema import Range
from dqn_pl.sweep.search import Search


def searches(sweep: Sweep, folder: StudyFolder, manifest: Manifest) -> list[Search]:
    cells = {cell_label(params): params for params, _ in cells_in_order(sweep, manifest)}
    records = manifest.searches
    for label in (label for label in cells if label not in records):
        params = cells[label]
        name = identity.slug(short_label(params)) if params else ""
        if name.lower() in {other.name.lower() for other in records.values()}:
            name += f"-{identity.fingerprint(params)}"
        keys = sweep.space(params).keys.items()
        records[label] = TuningRecord(
            name=name,
            params=params,
            own_search=sweep.own_search(params),
            log_keys=[key for key, space in keys if isinstance(space, Range) and space.log],
        )
    if len(records) > 1:
        for record in records.values():
            earlier, record.config_file = (
                folder.path / record.config_file,
                f"best/{record.name}.yaml",
            )
            if record.winner is not None and earlier.exists():  # best.yaml, if it was alone
                (folder.path / "best").mkdir(exist_ok=True)
                earlier.replace(folder.path / record.config_file)
    # A cell that joins later gets as many candidates as the others have had.
    limit = max(sweep.file.trials, *(len(records[label].history) for label in cells))
    return [Search(sweep, folder, manifest, records[label], limit) for label in cells]
