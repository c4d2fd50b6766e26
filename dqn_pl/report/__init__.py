"""Compares runs and sweeps from their folders alone: no account, no network, no torch.

A report is made from two tidy DataFrames:

- `runs` has a row for each run, with the columns of `reading.Run`.
- `curves` has a row for each logged value: run, metric, agent_steps, wall_seconds and value.

Other people's baselines are more rows of the same two. Tables are groups of `runs`, and figures are
groups of `curves`. `sections.py` lists them in the order of the page.
"""

from dqn_pl.report.options import Options
from dqn_pl.report.output import Report, write_report

__all__ = ["Options", "Report", "write_report"]
