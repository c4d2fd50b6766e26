"""The shipped recipes hold the papers' numbers."""

import pytest

from dqn_pl import load_config
from dqn_pl.algorithm import schedules
from dqn_pl.config import identity

COLUMNS = "nips2013", "nature2015", "tutorial", "sticky", "double_dqn", "rainbow"
TABLE = {
    "env.preprocessing": ["nips2013", *["nature2015"] * 5],
    "env.frame_skip": [4] * 6,
    "env.noop_max": [0, 30, 30, 0, 30, 30],
    "env.life_loss_terminal": [False, True, True, False, True, True],
    "env.sticky_action_probability": [0, 0, 0, 0.25, 0, 0],
    "model.network": ["nips2013", "nature", "nature", "dopamine", "nature", "nature"],
    "env.stack_padding": [*["first_frame"] * 3, "zeros", *["first_frame"] * 2],
    "optimizer.rmsprop_initial_square": [0, 0, ..., 1, 0, ...],
    "model.init": ["fan_in", "fan_in", "fan_in", "glorot", "fan_in", "fan_in"],
    "model.gamma": [0.95, *[0.99] * 5],
    "model.loss": ["squared", *["huber"] * 5],
    "model.loss_reduction": ["mean", "sum", "mean", "mean", "sum", "mean"],
    "model.target_network": [False, *[True] * 5],
    "model.target_sync_steps": [..., 10_000, 10_000, 8_000, 30_000, 8_000],
    "model.double": [False] * 4 + [True] * 2,
    "optimizer.name": ["rmsprop", "rmsprop", "adam", "rmsprop", "rmsprop", "adam"],
    "optimizer.lr": [2e-4, 2.5e-4, 1e-4, 2.5e-4, 2.5e-4, 6.25e-5],
    "optimizer.rmsprop_eps": [1e-6, 0.01, ..., 1e-5, 0.01, ...],
    "optimizer.rmsprop_decay": [0.99, 0.95, ..., 0.95, 0.95, ...],
    "optimizer.rmsprop_centered": [False, True, ..., True, True, ...],
    "optimizer.max_grad_norm": [None, None, 10, None, None, 10],
    "replay.capacity": [1_000_000] * 6,
    "replay.batch_size": [32] * 6,
    "replay.warmup_steps": [100, 50_000, 50_000, 20_000, 50_000, 20_000],
    "replay.update_every_steps": [1, 4, 1, 4, 4, 4],
    "replay.n_step": [1] * 5 + [3],
    "epsilon.end": [0.1, 0.1, 0.1, 0.01, 0.01, 0],
    "epsilon.anneal_steps": [10**6, 10**6, 10**6, 250_000, 10**6, ...],
}


@pytest.mark.parametrize("recipe", COLUMNS)
def test_a_recipe_has_its_sources_values(recipe):
    column, keys = COLUMNS.index(recipe), identity.experiment(load_config(recipe))
    expected = {key: row[column] for key, row in TABLE.items() if row[column] is not ...}
    assert {key: keys[key] for key in expected} == expected


def test_the_defaults_are_natures():
    assert load_config({"recipe": "nature2015"}) == load_config("nature2015")


def test_nips2013_skips_three_on_space_invaders_unless_told():
    assert load_config("nips2013", {"env.id": "SpaceInvaders"}).env.frame_skip == 3
    assert (
        load_config("nips2013", {"env.id": "SpaceInvaders", "env.frame_skip": 4}).env.frame_skip
        == 4
    )


def test_der_has_the_published_runs_target_period_and_epsilon():
    der = load_config("der")
    assert der.model.target_sync_steps == 8_000
    assert der.epsilon.start == der.epsilon.end == 0.01


def test_quick_keeps_natures_environment_and_sample_ratio():
    quick = load_config("quick")
    assert quick.env == load_config("nature2015", {"env.id": "pong", "env.num_envs": 32}).env
    assert quick.replay.batch_size / quick.replay.update_every_steps <= 8
    assert (quick.eval.final_games, quick.eval.epsilon) == (10, 0.01)


@pytest.mark.parametrize(
    ("keys", "after_warmup", "expected"),
    [
        ({}, 0, 1.0),
        ({}, 500_000, 0.55),
        ({}, 2_000_000, 0.1),
        ({"schedule": "exponential"}, 100_000, 0.99999**100_000),
        ({"schedule": "exponential"}, 1_000_000, 0.1),
        ({"schedule": "piecewise", "points": [[0, 1], [100, 0.1], [300, 0.01]]}, 200, 0.055),
        ({"schedule": "piecewise", "points": [[0, 1], [100, 0.1]]}, 999, 0.1),
    ],
)
def test_epsilon_counts_from_the_end_of_warmup(keys, after_warmup, expected):
    config = load_config({"epsilon": keys})
    assert schedules.epsilon(config.epsilon, after_warmup) == pytest.approx(expected)


def test_the_learning_rate_anneals():
    config = load_config({"optimizer": {"lr": 1, "lr_anneal_steps": 100}})
    assert schedules.rate_factor(config.optimizer, 50) == pytest.approx(0.55)
