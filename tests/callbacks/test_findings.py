"""A run is broken in each of six ways and gets that finding. Its healthy twin gets none."""

import json

import gymnasium
import lightning
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import assert_same_run, summary
from toys import callback

from dqn_pl import DQNModule, Replay, fit, load_config
from dqn_pl.support.errors import DivergedError


class Cue(gymnasium.Env):
    """The observation shows which of two actions pays more."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def __init__(self, right=1.0, wrong=0.0, ends=True, unpaid_steps=0):
        self.right, self.wrong, self.ends, self.unpaid_steps = right, wrong, ends, unpaid_steps
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def show(self):
        self.cue = int(self.np_random.integers(2))
        return np.eye(2, dtype=np.float32)[self.cue]

    def step(self, action):
        self.steps += 1
        reward = self.right if action == self.cue else self.wrong
        return self.show(), reward * (self.steps > self.unpaid_steps), self.ends, False, {}


gymnasium.register("PaidCue-v0", Cue, max_episode_steps=5)
SMALL = {
    "total_steps": 400,
    "env": {"id": f"{__name__}:PaidCue-v0", "num_envs": 2},
    "model": {"mlp_hidden": [32], "layer_norm": False, "gamma": 0.5, "target_sync_steps": 10},
    "optimizer.lr": 1e-2,
    "replay": {"warmup_steps": 40, "batch_size": 16, "n_step": 1, "update_every_steps": 2},
    "epsilon.anneal_steps": 200,
    "eval": {"every_steps": None, "games": 4, "final_games": 6, "held_out_states": 2},
    "log.every_steps": 100,
    "wandb.mode": "disabled",
}
ENDLESS = {"env.kwargs.ends": False}


def small(*keys):
    return load_config("cartpole", SMALL, *keys)


def kinds(run):
    return [finding["kind"] for finding in summary(run)["findings"]]


def own(kind, **init_args):
    return {"model": {"class_path": f"{__name__}.{kind.__name__}", "init_args": init_args}}


class Unlearns(lightning.Callback):
    """At the last step, the agent comes to prefer the worse action."""

    def on_agent_step(self, module, episodes):
        if module.clock.steps == module.config.total_steps - 2:
            for weight in module.online.head.layers.actions.parameters():
                weight.data = weight.data.flip(0)


class Amplified(DQNModule):
    """Each target overshoots, as a slip in a user's objective can make it."""

    def objective(self, online, target, batch):
        return super().objective(online, target, batch._replace(discounts=4 * batch.discounts))


class Bonus(DQNModule):
    def __init__(self, config, bonus):
        super().__init__(config)
        self.bonus = bonus

    def objective(self, online, target, batch):
        return super().objective(online, target, batch._replace(rewards=batch.rewards + self.bonus))


class OneAtMost(Replay):
    def updates_due(self, steps):
        return min(1, super().updates_due(steps))


class Idle(DQNModule):
    def build_experience(self):
        return OneAtMost(self.config, self.spec)


NARROW = {"model.value_min": -10, "model.value_max": 10}
PRIZES = {"env.kwargs": {"right": 15.0, "wrong": 12.0}}
FINES = {"env.kwargs": {"right": -12.0, "wrong": -15.0}}
# The kind, the key that it names, the healthy twin, and what breaks it.
BROKEN = [
    ("no_updates", "replay.warmup_steps", {}, {"replay.warmup_steps": 400}),
    ("no_updates", "replay.batch_size", None, {"replay.batch_size": 512}),
    ("no_updates", "updates_due", None, own(Idle)),
    ("values_diverge", "optimizer.lr", ENDLESS, own(Amplified)),
    (
        "values_diverge",
        "model.target_network",
        None,
        ENDLESS | own(Amplified) | {"model.target_network": False},
    ),
    ("values_diverge", "model.gamma", None, ENDLESS | {"model.gamma": 1}),
    ("dead_units", "optimizer.lr", {"model.mlp_hidden": [32, 32]}, {"optimizer.lr": 3.0}),
    (
        "no_reward",
        "epsilon.anneal_steps",
        {"env.kwargs.unpaid_steps": 150},
        {"env.kwargs.unpaid_steps": 999},
    ),
    ("support_too_narrow", "model.value_max", PRIZES | {"model.head": "categorical"}, NARROW),
    ("support_too_narrow", "model.value_min", FINES | {"model.head": "hl_gauss"}, NARROW),
    (
        "forgot",
        "best.ckpt",
        ENDLESS | {"eval.every_steps": 300},
        {"trainer.callbacks": [f"{__name__}.Unlearns"]},
    ),
]


@pytest.mark.parametrize(("kind", "key", "healthy", "fault"), BROKEN)
def test_a_broken_run_gets_its_finding_and_the_twin_none(kind, key, healthy, fault, capsys):
    run = fit(small(healthy or {}, fault))
    (finding,) = [one for one in summary(run)["findings"] if one["kind"] == kind]
    assert key in finding["message"] and 0 < finding["agent_steps"] <= 400
    assert capsys.readouterr().out.count(finding["message"][-40:]) == 1
    if kind != "dead_units":  # such a rate also throws the values far off
        assert kinds(run) == [kind]
    if healthy is not None:
        assert kinds(fit(small(healthy))) == []


HEALTHY = {
    "negative rewards": ENDLESS | {"env.kwargs.right": -5.0, "env.kwargs.wrong": -9.0},
    "tiny rewards": ENDLESS | {"env.kwargs.right": 1e-4},
    "no discount": {"model.gamma": 1},
    "n-step": ENDLESS | {"replay.n_step": 3, "env.kwargs.right": 3.0},
    "a bonus of the user's": ENDLESS | own(Bonus, bonus=5.0),
    "Munchausen": ENDLESS | {"model.munchausen": True, "model.munchausen_temperature": 30.0},
    "CQL": ENDLESS | {"model.cql_weight": 10.0},
    "targets on the outer atoms": {
        "model": {"head": "categorical", "value_min": 0, "value_max": 1}
    },
    "a linear network on one-hot states": {
        "env": {"id": "FrozenLake-v1", "kwargs": {"desc": ["SG" + "F" * 98], "is_slippery": False}},
        "model.network": "linear",
    },
    "a user's head on one-hot states": {
        "env": {"id": "examples.tasks:DeepSea-v0", "kwargs.size": 30},
        "model": {"network": "linear", "class_path": "examples.bootstrapped.Bootstrapped"},
        "replay.batch_size": 4,
        "optimizer.lr": 1e-3,
        "total_steps": 100,
    },
    "rollouts": ENDLESS
    | {
        "model.target_network": False,
        "replay": {"enabled": False, "warmup_steps": 0, "rollout_steps": 8},
    },
}


@pytest.mark.parametrize("keys", HEALTHY.values(), ids=HEALTHY)
def test_no_false_alarm(keys):
    assert summary(fit(small(keys)))["findings"] == []


def test_a_run_whose_loss_is_no_longer_finite_keeps_the_finding():
    config = small(callback("DivergeOnSeed", seed=0), {"run_dir": "run"})
    with pytest.raises(DivergedError, match="no longer finite"):
        fit(config)
    with open("run/diverged.json") as file:
        assert [one["kind"] for one in json.load(file)["findings"]] == ["values_diverge"]


def test_a_finding_is_said_while_training_and_not_again_after_a_resume(capsys):
    config = small(PRIZES, NARROW, {"model.head": "categorical", "total_steps": 600})
    for step in 302, 560:
        with pytest.raises(KeyboardInterrupt):
            fit(config, {"run_dir": "broken"}, callback("SignalAt", step=step))
    assert capsys.readouterr().out.count("Finding at step 540") == 1
    run = fit(config, {"run_dir": "broken"})
    assert "outside the support" not in capsys.readouterr().out
    assert_same_run(run, fit(config))


def test_an_extension_drops_what_is_no_longer_true():
    assert kinds(fit(small({"total_steps": 30}))) == ["no_updates"]
    assert kinds(fit(small({"total_steps": 100}))) == []
