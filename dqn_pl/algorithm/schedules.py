"""Values that change with the clock. None depends on the budget, so a run can be extended.

`step` counts from the end of warm-up.
"""

import numpy as np

from dqn_pl.config.sections.learning import EpsilonConfig, OptimizerConfig
from dqn_pl.support.interpolation import linear


def epsilon(schedule: EpsilonConfig, step: int) -> float:
    if schedule.schedule == "exponential":
        return max(schedule.end, schedule.start * schedule.decay_per_step**step)
    if schedule.points:
        at_steps, values = zip(*schedule.points, strict=True)
        return float(np.interp(step, at_steps, values))
    return linear(schedule.start, schedule.end, schedule.anneal_steps, step)


def rate_factor(optimizer: OptimizerConfig, step: int) -> float:
    """The share of its first learning rate that each group of parameters has."""
    if optimizer.lr_anneal_steps is None:
        return 1.0
    return linear(1.0, optimizer.lr_end_factor, optimizer.lr_anneal_steps, step)
