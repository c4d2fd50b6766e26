"""From folders to comparisons: the runs whose scores were taken under one protocol."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dqn_pl.agent.protocols import Protocol
from dqn_pl.report.baselines import with_baselines
from dqn_pl.report.options import Options, check_metrics, choose_variants
from dqn_pl.report.quantities import listed, quoted
from dqn_pl.report.reading import as_tables, read_folders
from dqn_pl.report.variants import name_variants
from dqn_pl.runs.study import Manifest


@dataclass
class Comparison:
    protocol: Protocol
    runs: pd.DataFrame  # with the baselines on their games
    curves: pd.DataFrame

    @functools.cached_property
    def shown(self) -> pd.DataFrame:
        """Each label and game at its best value of the best_over keys, by the mean over seeds."""
        mean = self.runs.groupby(["variant", "game"]).final_score.transform("mean")
        ranked = self.runs.assign(mean=mean).sort_values(["mean", "agent_steps"], ascending=False)
        best = ranked.groupby(["label", "game"]).variant.transform("first")
        return self.runs[self.runs.variant == best.reindex(self.runs.index)]

    @functools.cached_property
    def ours(self) -> pd.DataFrame:
        return self.shown[self.shown.baseline == ""]

    @property
    def games(self) -> list[str]:
        return list(self.ours.game.unique())

    @property
    def rules(self) -> str:
        """The protocol in words. Outside Atari, each game has a time limit of its own."""
        scored = self.ours.protocol[self.ours.final_score.notna()]
        return "; or ".join(dict.fromkeys(map(str, scored))) or str(self.protocol)


@dataclass
class Evidence:
    """All that a report is made from."""

    runs: pd.DataFrame  # every run of ours, compared or not
    curves: pd.DataFrame
    sweeps: dict[str, Manifest]
    comparisons: list[Comparison]
    notes: list[str]  # a sentence for whatever was left out


def gather(folders: Sequence[Path], options: Options) -> Evidence:
    read, sweeps = read_folders(folders)
    runs, curves = as_tables(read)
    runs = name_variants(runs)
    compared, notes = runs, list[str]()
    if options.baselines:
        compared, curves, notes = with_baselines(runs, curves, options.baselines)
    compared = compared[compared.is_compared]
    if options.variants:
        chosen = choose_variants(compared, options)
        if others := quoted(compared.label.drop(chosen.index)):
            notes.append(f"--variants leaves out {listed(others)}.")
        compared = chosen
    check_metrics(compared, options.metrics)
    return Evidence(runs, curves, sweeps, _compare(compared, curves), notes)


def _compare(runs: pd.DataFrame, curves: pd.DataFrame) -> list[Comparison]:
    # By label, so that the order of tables and legends does not depend on which value won.
    runs = runs.sort_values("label", key=lambda label: label.factorize()[0], kind="stable")
    ours = runs[runs.baseline == ""]
    # A trial that has not begun has no protocol, and goes with its cell's runs, or its sweep's.
    of_cell = ours.groupby(["variant", "game"]).protocol.transform("first")
    of_study = ours.groupby("study").protocol.transform("first")
    comparisons = []
    for protocol, alike in ours.groupby(of_cell.where(of_cell.notna(), of_study), sort=False):
        is_in = runs.index.isin(alike.index) | (runs.baseline.ne("") & runs.game.isin(alike.game))
        comparisons.append(Comparison(protocol, runs[is_in], curves))
    return comparisons
