"""The one place that builds the parts of a run and joins them."""

from dqn_pl.training.run import fit

__all__ = ["fit"]
