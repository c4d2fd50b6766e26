"""What is logged is true."""

import gymnasium
import lightning
import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from helpers import assert_same_run, cartpole, same_weights
from toys import callback

from dqn_pl import DQNModule, fit, read_metrics
from dqn_pl.callbacks import measures

HEALTH = {
    "train/dormant_share",
    "train/action_gap",
    "train/top_action_share",
    "train/weight_norm",
    "train/clipped_target_share",
}
QUIET = {"eval.every_steps": None, "eval.final_games": 0}


def logged(run, key):
    return [row[key] for row in read_metrics(run) if key in row]


def own(kind):
    return {"model.class_path": f"{__name__}.{kind.__name__}"}


class Watched(DQNModule):
    """Works out each update's figures from the networks' Q-values alone."""

    seen = []

    def objective(self, online, target, batch):
        with torch.no_grad():
            q = online(batch.observations)[range(len(batch.actions)), batch.actions]
            targets = batch.rewards + batch.discounts * target(batch.next_observations).amax(1)
        result = super().objective(online, target, batch)
        means = q, (targets - q).abs(), result.losses, (targets.abs() > 2.004).float()
        self.seen.append([values.mean().item() for values in means])
        return result


@pytest.mark.parametrize("head", ["scalar", "hl_gauss", "categorical", "quantile"])
def test_a_row_is_the_mean_over_every_update(head):
    Watched.seen.clear()
    has_atoms = head in ("hl_gauss", "categorical")
    support = {"model.value_min": -2, "model.value_max": 2} if has_atoms else {}
    run = fit(cartpole(own(Watched), QUIET, support, {"model.head": head, "log.every_steps": 140}))
    q, error, loss, outside = np.reshape(Watched.seen, (2, 25, 4)).mean(1).T
    assert logged(run, "train/q_mean") == pytest.approx(q, abs=1e-5)
    assert logged(run, "train/td_error") == pytest.approx(error, abs=1e-5)
    assert logged(run, "train/loss") == pytest.approx(loss, rel=1e-5)
    assert outside.min() > 0
    assert logged(run, "train/clipped_target_share") == pytest.approx(outside * has_atoms)


class Spiky(DQNModule):
    """One update in ten has an event, and a gradient of norm 10. The others have none."""

    def training_step(self, batch, batch_idx):
        event = self.clock.updates % 10 == 1
        self.log("mine/event", torch.tensor(float(event)))
        self.online.head.layers.actions.bias.grad = torch.tensor([10.0 * event, 0])


def test_nothing_is_read_in_step_with_a_period():
    keys = {"total_steps": 660, "replay.update_every_steps": 1, "log.every_steps": 1000}
    run = fit(cartpole(own(Spiky), QUIET, keys))
    assert logged(run, "mine/event") == [0.1] * 13  # the last is of 20 updates
    assert logged(run, "train/grad_norm") == pytest.approx([1], abs=0.35)


def test_the_health_metrics_of_a_known_network():
    module = DQNModule(cartpole({"model": {"mlp_hidden": [4], "layer_norm": False}}))
    hidden, hidden_bias, output, output_bias = (w.data for w in module.online.parameters())
    hidden.copy_(torch.eye(4)), output.copy_(torch.eye(2, 4))
    hidden_bias.zero_(), output_bias.zero_()
    module.online.scaling = torch.nn.Identity()
    states = torch.tensor([[3.0, 1, 1, 0], [1, 0, 0, -1], [0, 6, 0, -1], [5, 0, 0, 0]])

    def means(masks):
        measured = measures.health(module, measures.States(states, masks, None))
        return {name: values.float().mean().item() for name, values in measured.items()}

    assert means(None) == {
        "train/dormant_share": 0.25,
        "train/action_gap": (2 + 1 + 6 + 5) / 4,
        "train/top_action_share": 0.75,
        "train/weight_norm": pytest.approx(6**0.5),
    }
    masked = means(torch.tensor([[True, True]] * 3 + [[False, True]]))
    assert (masked["train/action_gap"], masked["train/top_action_share"]) == (3, 0.5)


class Restless(torch.nn.Sequential):
    """A pass in training mode would move its averages, and any pass draws a random number."""

    def __init__(self, observation_shape):
        super().__init__(torch.nn.Linear(*observation_shape, 8), torch.nn.BatchNorm1d(8))

    def forward(self, inputs):
        return super().forward(inputs).relu() + torch.rand(()) / 10


VARIANTS = {
    "noisy quantiles": {"model": {"noisy": True, "head": "implicit_quantile", "quantiles": 4}},
    "memory": {"model": {"memory": "gru", "memory_width": 8}, "replay.sequence_steps": 3},
    "a user's torso and loss": {
        "model.network": {"class_path": f"{__name__}.Restless"},
        "model.layer_norm": False,
        "model.loss": {"class_path": "toys.OwnLoss"},
    },
}


@pytest.mark.parametrize("keys", VARIANTS.values(), ids=VARIANTS)
def test_they_are_in_every_row_survive_a_resume_and_change_nothing(keys):
    config = cartpole(keys, QUIET, {"total_steps": 130})
    for step in 76, 130:
        with pytest.raises(KeyboardInterrupt):
            fit(config, {"run_dir": "broken"}, callback("SignalAt", step=step))
    run = fit(config)
    assert_same_run(fit(config, {"run_dir": "broken"}), run)
    rows = [row for row in read_metrics(run) if "train/loss" in row]
    assert len(rows) == 4 and all(row.keys() >= HEALTH for row in rows)
    assert same_weights(run, fit(config, {"run_dir": "silent", "log.every_steps": None}))


class ChoosesEpsilon(lightning.Callback):
    def __init__(self, choices):
        self.choices = dict(choices)

    def on_train_batch_end(self, trainer, module, *_):
        if module.clock.steps in self.choices:
            module.epsilon = self.choices[module.clock.steps]


def choosing(*choices):
    spec = {
        "class_path": f"{__name__}.ChoosesEpsilon",
        "init_args": {"choices": [*map(list, choices)]},
    }
    return cartpole(QUIET, {"trainer.callbacks": [spec]})


def test_a_value_given_to_epsilon_holds_over_a_resume_until_it_is_taken_back():
    config = choosing((64, 0.0), (160, None))
    fit(config, {"total_steps": 100})
    assert logged(fit(config), "train/epsilon") == pytest.approx([0.81, 0, 0, 0, 0.05, 0.05, 0.05])
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit(choosing((64, 1.5)))


class Nothing(gymnasium.Env):
    observation_space, action_space = Discrete(1), Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


gymnasium.register("Nothing-v0", Nothing, max_episode_steps=100)


@pytest.mark.parametrize("n_step", [1, 3])
def test_munchausens_entropy_is_not_shown_as_overestimation(n_step):
    keys = {
        "env.id": f"{__name__}:Nothing-v0",
        "total_steps": 400,
        "model": {"munchausen": True, "munchausen_temperature": 0.5, "munchausen_scale": 0.5},
        "model.gamma": 0.7,
        "model.target_sync_steps": 4,
        "optimizer.lr": 1e-2,
        "replay": {"n_step": n_step, "update_every_steps": 2},
        "epsilon.end": 1,
        "eval": {"every_steps": 400, "games": 1, "final_games": 0},
    }
    run = fit(cartpole(keys))
    assert logged(run, "eval/realized_return") == [0]
    assert abs(logged(run, "eval/held_out_max_q")[0]) > 0.15
    assert logged(run, "eval/predicted_value") == pytest.approx([0], abs=0.05)
