"""What the runs' own health checks found, in a few words beside a score and then in full."""

from collections.abc import Iterator

import pandas as pd

from dqn_pl.report.blocks import Table
from dqn_pl.report.quantities import game_title
from dqn_pl.runs.findings import PHRASES
from dqn_pl.support import terminal


def _found(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each finding, with its run's label, game and seed."""
    return pd.DataFrame(
        {"label": run.label, "game": run.game, "seed": run.seed, **finding}
        for run in runs.itertuples()
        for finding in run.findings
    )


def beside_a_score(cell: pd.DataFrame) -> tuple[str, ...]:
    """Such as `values diverged in 3 of 3 seeds, by step 40,000`."""
    if not any(cell.findings):
        return ()
    return tuple(
        f"{PHRASES[kind]} in {found.seed.nunique()} of {terminal.plural(len(cell), 'seed')},"
        f" by step {found.agent_steps.max():,}"
        for kind, found in _found(cell).groupby("kind", sort=False)
    )


def explained(runs: pd.DataFrame) -> Iterator[str]:
    """The first finding of each kind, whose message names the cause and the key to try."""
    if any(runs.findings):
        for one in _found(runs).drop_duplicates("kind").itertuples():
            yield f"“{one.label}” on {game_title(one.game)}, seed {one.seed}: {one.message}"


def every_finding(runs: pd.DataFrame) -> Iterator[Table]:
    rows = [
        [one.label, one.game, str(one.seed), f"{one.agent_steps:,}", one.message]
        for one in _found(runs).itertuples()
    ]
    if rows:
        yield Table(
            "Every finding", ["Variant", "Game", "Seed", "Step", "Finding"], rows, folded=True
        )
