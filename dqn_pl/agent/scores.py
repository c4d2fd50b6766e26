"""The papers' score tables (see published/README.md), and scores normalised by them."""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path

# A protocol's name -> its table's file, citation, and column of DQN scores.
_TABLES = {
    "nature2015": ("nature2015_table2", "Mnih et al. 2015, Extended Data Table 2", "dqn_mean"),
    "nips2013": ("dqn2013_table1", "Mnih et al. 2013, Table 1", "dqn"),
    "atari57": ("atari57_human_random", "Wang et al. 2016, Atari-57", ""),
}
_DQN_STEPS = {"nature2015": 50_000_000, "nips2013": 10_000_000}


@dataclass(frozen=True)
class Published:
    table: str
    protocol: str
    random: float
    human: float
    dqn: float | None
    dqn_steps: int | None

    def normalized(self, score: float) -> float:
        """0 is random play and 1 the human tester."""
        return (score - self.random) / (self.human - self.random)


@functools.cache
def table(name: str) -> dict[str, dict[str, str]]:
    with (Path(__file__).parent / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        return {row["rom_id"]: row for row in csv.DictReader(file)}


def published(game: str, protocol: str | None) -> Published | None:
    """From the protocol's own table if it has the game, else from the first that does."""
    for name in sorted(_TABLES, key=lambda name: name != protocol):
        file, citation, dqn_column = _TABLES[name]
        if row := table(file).get(game):
            dqn = float(row[dqn_column]) if dqn_column else None
            random, human = float(row["random"]), float(row["human"])
            return Published(citation, name, random, human, dqn, _DQN_STEPS.get(name))
    return None
