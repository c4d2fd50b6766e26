"""Statistics against hand-computed cases and SciPy's own routines."""

import numpy as np
import pytest
from scipy import stats

from dqn_pl.agent import estimates


def games(*rows):
    return [np.array(row, float) for row in rows]


def test_the_interval_is_students_and_one_sample_has_none():
    mean, interval = estimates.mean_interval([1, 2, 3])
    assert (mean, *interval) == pytest.approx(
        (2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4
    )
    assert estimates.mean_interval([5]) == (5, None)


def test_median_is_of_game_means_and_iqm_of_all_runs():
    runs = games([0, 10], [1, 2], [3, 100], [4, 5])
    assert estimates.median(runs) == (4.5 + 5) / 2
    assert estimates.interquartile_mean(runs) == (2 + 3 + 4 + 5) / 4


def test_probability_of_improvement_is_mann_whitneys_mean():
    ours, theirs = games([1, 2, 3], [5, 5]), games([2, 0], [5, 9, 1])
    u = [stats.mannwhitneyu(a, b).statistic / 6 for a, b in zip(ours, theirs, strict=True)]
    assert estimates.probability_of_improvement(ours, theirs) == np.mean(u) == (4.5 / 6 + 3 / 6) / 2


def test_the_bootstrap_resamples_within_games():
    iqm = estimates.interquartile_mean
    assert estimates.stratified_bootstrap(iqm, games([0, 0], [8, 8])) == (4, (4, 4))
    assert estimates.stratified_bootstrap(iqm, games([0], [8, 9])).interval is None
    runs = list(np.random.default_rng(0).normal([[0], [1], [2]], size=(3, 10)))
    theirs = stats.bootstrap(runs, lambda *g, axis: iqm(g), method="percentile", rng=1)
    ours = estimates.stratified_bootstrap(iqm, runs)
    assert ours.interval == pytest.approx(tuple(theirs.confidence_interval), abs=0.04)
