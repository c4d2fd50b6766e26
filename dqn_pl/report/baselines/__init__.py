"""Other people's curves: Dopamine's JSON files, and CSV files in the layout of curves.csv."""

from dqn_pl.report.baselines.baseline import Baseline
from dqn_pl.report.baselines.files import read_baselines

__all__ = ["Baseline", "read_baselines"]
