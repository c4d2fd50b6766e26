"""With a user's own method, what is trained is what is scored, saved and logged."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same_run, cartpole, checkpoint, same_weights, summary
from lightning.pytorch.loggers import Logger
from own_methods import method
from toys import callback

from dqn_pl import Decision, DQNModule, Policy, evaluate, fit, load_agent, read_metrics

STATES = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def own(kind, **keys):
    return cartpole({"model.class_path": f"{__name__}.{kind.__name__}"}, keys)


def logged(run, key):
    return [row[key] for row in read_metrics(run) if key in row]


class Balancing(DQNModule):
    def policy(self, observations):
        return np.outer(observations[:, 2:].sum(1), [-1, 1])


def test_an_overridden_policy_is_what_is_scored_and_is_never_silently_left_out():
    run = fit(own(Balancing))
    loaded = evaluate(load_agent(run, trust_code=True), games=2).mean
    assert min(loaded, summary(run)["final_score"], *logged(run, "eval/score_mean")) > 150
    with pytest.raises(ValueError, match="trust_code"):
        load_agent(run)


class WithBonus(DQNModule):
    def policy(self, observations):
        return super().policy(observations).astype(np.float64) + 128


def test_a_policy_changes_no_learning_target():
    rollouts = {
        "replay": {"rollout_steps": 8, "enabled": False, "warmup_steps": 0, "n_step": 1},
        "model.target_network": False,
    }
    assert same_weights(fit(cartpole(rollouts)), fit(own(WithBonus, **rollouts)))


class Counting(Policy):
    def __init__(self, module):
        super().__init__(module.online)
        self.module = module

    def begin_episode(self):
        return {"time": 0}

    def __call__(self, observations, state):
        self.module.seen += len(observations) * self.training
        values = super().__call__(observations, state).values
        values[:, self.module.seen // 2 % 2] += 100 * (state["time"] % 2)
        return Decision(values, {"time": state["time"] + 1}, {"time": state["time"]})


class Stateful(DQNModule):
    seen = 0

    def build_policy(self):
        return Counting(self)

    def objective(self, online, target, batch):
        starts = batch.observations[batch.extras["time"] == 0]
        assert (starts.abs() <= 0.05).all() and batch.indices.max() < self.clock.steps
        self.log("mine/starts", len(starts))
        return super().objective(online, target, batch)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["seen"] = np.array(self.seen)

    def on_load_checkpoint(self, checkpoint):
        self.seen = int(checkpoint["seen"])


def test_a_policy_with_state_sees_every_step_gives_extras_and_resumes_exactly():
    config = own(Stateful, **{"trainer.log_every_n_steps": 1})
    for step in 20, 102:
        with pytest.raises(KeyboardInterrupt):
            fit(config, {"run_dir": "broken"}, callback("SignalAt", step=step))
    assert_same_run(run := fit(config, {"run_dir": "broken"}), fit(config))
    assert sum(logged(run, "mine/starts")) > 0
    best = load_agent(run, trust_code=True)
    assert best.policy.module.seen == best.agent_steps
    rescored = fit(config, {"run_dir": "broken", "eval.final_games": 3})
    assert summary(rescored)["best_scores"][:2] == summary(fit(config))["best_scores"]


class Wider(DQNModule):
    def __init__(self, config):
        super().__init__(config)
        self.predictor = torch.nn.Linear(4, 4)

    def build_network(self):
        network = super().build_network()
        network.head.layers.hidden = torch.nn.Sequential(torch.nn.Linear(4, 48), torch.nn.ReLU())
        network.head.layers.actions = torch.nn.Linear(48, 2)
        return network


def test_every_checkpoint_holds_every_layer_and_its_class_builds_them():
    run = fit(own(Wider, **{"checkpoint.snapshot_every_steps": 240}))
    trained = checkpoint(run)["state_dict"]["predictor.weight"]
    for path in run.glob("checkpoints/*.ckpt"):
        assert torch.equal(Wider.load_from_checkpoint(path).predictor.weight, trained)
        assert load_agent(path, trust_code=True).features(STATES).shape == (5, 48)


def test_features_are_what_the_last_layer_is_given():
    agent = load_agent(fit(cartpole()))
    q = agent.network.head.layers.actions(torch.from_numpy(agent.features(STATES)))
    np.testing.assert_allclose(q, agent.q_values(STATES), atol=1e-6)


def test_a_losss_parameters_are_trained(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/fixtures/runs-2")
    run = fit(
        cartpole({"model.loss": {"class_path": "released.ScaledLoss", "init_args": {"scale": 0.0}}})
    )
    assert checkpoint(run)["state_dict"]["_loss.scale"] != 0


class TwoOptimisers(DQNModule):
    def configure_optimizers(self):
        first, second, *rest = self.online.parameters()
        groups = [{"params": [first], "lr": 1e-6}, {"params": [second]}]
        return torch.optim.Adam(groups, 1e-3), torch.optim.SGD(rest, 0.1)


def test_annealing_keeps_the_proportions_of_every_optimiser_and_group():
    config = own(TwoOptimisers, **{"optimizer": {"lr_anneal_steps": 400, "lr_end_factor": 0}})
    fit(config, {"total_steps": 100})
    saved = checkpoint(fit(config))
    rates = [group["lr"] for one in saved["optimizer_states"] for group in one["param_groups"]]
    assert rates == pytest.approx([5e-7, 5e-4, 0.05])
    first = TwoOptimisers(config).online.state_dict(prefix="online.")
    assert not any(torch.equal(weight, saved["state_dict"][name]) for name, weight in first.items())


class Scheduled(DQNModule):
    def __init__(self, config, interval):
        super().__init__(config)
        self.interval = interval

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.online.parameters(), 1e-3)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return [optimizer], [{"scheduler": scheduler, "interval": self.interval}]


def test_a_scheduler_is_stepped_after_each_update_or_refused():
    config = own(Scheduled, **{"model.init_args.interval": "step"})
    fit(config, {"total_steps": 100})
    (group,) = checkpoint(fit(config))["optimizer_states"][0]["param_groups"]
    assert group["lr"] == pytest.approx(1e-3 * 0.9**50)
    with pytest.raises(ValueError, match="A run is one epoch"):
        fit(config, {"model.init_args.interval": "epoch"})


class Seldom(DQNModule):
    def training_step(self, batch, batch_idx):
        if self.clock.updates % 16 == 0:
            self.log("mine/updates", 2**24 + 1 + self.clock.updates)
        return super().training_step(batch, batch_idx)


class Spy(Logger):
    name = version = ""
    rows = []

    def log_hyperparams(self, *_): ...

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, dict(metrics)))


def test_each_value_reaches_every_logger_once_against_agent_steps():
    keys = {"trainer.logger": [f"{__name__}.Spy"], "trainer.callbacks": ["LearningRateMonitor"]}
    rows = read_metrics(run := fit(own(Seldom, **keys)))
    assert logged(run, "mine/updates") == [2**24 + 1 + updates for updates in (16, 32, 48)]
    assert [step for step, _ in Spy.rows] == [row["agent_steps"] for row in rows]
    assert any("lr-Adam" in row for _, row in Spy.rows)


def test_tensorboard_needs_one_line_and_a_resume_goes_on_in_the_same_curve():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    config = cartpole({"trainer.logger+": "TensorBoardLogger", "checkpoint.every_steps": 100})
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=180))
    run = fit(config)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train/loss")
    assert [e.step for e in events] == [
        r["agent_steps"] for r in read_metrics(run) if "train/loss" in r
    ]


def test_q_and_its_error_are_logged_under_any_objective():
    plain, mine = fit(cartpole()), fit(cartpole(method("Scaled", by=1)))
    assert logged(mine, "train/q_mean") == logged(plain, "train/q_mean") != []
    assert logged(mine, "train/td_error") == logged(plain, "train/td_error")


def test_the_spr_example_learns_to_predict():
    keys = {
        "model.class_path": "examples.spr.SPR",
        "replay": {"sequence_steps": 3, "capacity": 200},
        "trainer.log_every_n_steps": 10,
    }
    run = fit(cartpole(keys, {"optimizer.lr": 5e-3}))
    first, *_, last = logged(run, "spr/loss")
    assert last < first / 2


def test_the_bootstrapped_example_finds_what_dithering_does_not():
    small = {
        "total_steps": 2400,
        "env.kwargs.size": 8,
        "replay.batch_size": 32,
        "wandb.mode": "disabled",
    }
    recipe = Path(ROOT, "examples/bootstrapped.yaml")
    assert sum(logged(fit(recipe, small), "train/success")) > 10
    dithering = {"model.class_path": None, "epsilon": {"start": 0.1, "end": 0.1}}
    assert sum(logged(fit(recipe, small, dithering), "train/success")) == 0
