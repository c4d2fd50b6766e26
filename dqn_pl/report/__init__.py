"""Compares runs and sweeps from their folders alone: no account, no network, no torch."""

from dqn_pl.report.options import Options
from dqn_pl.report.output import Report, write_report

__all__ = ["Options", "Report", "write_report"]
