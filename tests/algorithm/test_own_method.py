"""A user's own subclass of DQNModule is a run like any other."""

import random

import lightning
import numpy as np
import pytest
import torch
from helpers import assert_same_run, cartpole, checkpoint, same_weights
from own_methods import Auxiliary, Scaled, TanhNetwork, method
from toys import callback

from dqn_pl import DQNData, DQNModule, fit, load_agent, read_metrics

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
STATES = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def test_it_gets_its_arguments_and_what_it_logs_is_recorded():
    plain, same, other = fit(cartpole()), *(fit(cartpole(method("Scaled", by=n))) for n in (1, 2))
    assert same_weights(plain, same) and not same_weights(plain, other)
    assert [row["mine/by"] for row in read_metrics(other) if "mine/by" in row] == [2]
    assert load_agent(other).agent_steps  # it declares that it only changes learning


def test_it_resumes_exactly_with_its_own_layers_state_and_random_numbers():
    config = cartpole(method("Auxiliary"), {"trainer.log_every_n_steps": 7})
    for step in 20, 102:
        with pytest.raises(KeyboardInterrupt):
            fit(config, {"run_dir": "broken"}, callback("SignalAt", step=step))
    random.seed(1), np.random.seed(1)
    assert_same_run(run := fit(config, {"run_dir": "broken"}), fit(config))
    assert checkpoint(run)["state_dict"]["reward_model.bias"].item() != 0
    assert Auxiliary.load_from_checkpoint(run / "checkpoints/last.ckpt").counts.sum() == 400
    assert Auxiliary.load_from_checkpoint(run / "checkpoints/best.ckpt").counts.sum() == 0


def test_an_update_written_wholly_by_the_user_is_logged_but_cannot_prioritise():
    logged = set().union(*read_metrics(fit(cartpole(method("OwnUpdate")))))
    assert {"train/loss", "train/q_mean", "train/td_error"} <= logged
    with pytest.raises(ValueError, match="each transition's error"):
        fit(cartpole(method("OwnUpdate"), {"replay.prioritized": True}))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (method("Scaled"), "missing a required argument: 'by'"),
        (method("Scaled", by=1, bye=2), "unexpected keyword argument 'bye'"),
        ({"model.class_path": "toys.Torso"}, "not a subclass of DQNModule"),
        ({"model.init_args": {"by": 1}}, "needs model.class_path"),
    ],
)
def test_a_mistake_is_named_before_a_folder_is_made(keys, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        fit(cartpole(keys))
    assert not list(tmp_path.iterdir())


def test_an_edited_activation_reaches_the_target_network():
    last = fit(cartpole(method("TanhNetwork"))) / "checkpoints/last.ckpt"
    module = DQNModule.load_from_checkpoint(last, trust_code=True)
    assert isinstance(module.target.head.layers.hidden[2], torch.nn.Tanh)


@pytest.mark.parametrize(
    "name", ["Hooked", "Normalised", "TanhNetwork", "ExtraLayer", "Undeclared"]
)
def test_a_subclass_builds_its_agent_and_so_needs_trust(name):
    last = fit(cartpole(method(name), {"total_steps": 60})) / "checkpoints/last.ckpt"
    with pytest.raises(ValueError, match=f"own_methods.{name}"):
        load_agent(last)
    module = DQNModule.load_from_checkpoint(last, trust_code=True)
    q = load_agent(last, trust_code=True).q_values(STATES)
    np.testing.assert_array_equal(q, module.policy(STATES))


@pytest.mark.parametrize("name", ["last", "best"])
def test_load_from_checkpoint(name):
    path = fit(cartpole(method("Scaled", by=3))) / f"checkpoints/{name}.ckpt"
    before = torch.get_rng_state()
    with pytest.raises(ValueError, match="trust"):
        DQNModule.load_from_checkpoint(path)
    for module in (
        DQNModule.load_from_checkpoint(path, trust_code=True),
        Scaled.load_from_checkpoint(path),
    ):
        assert module.by == 3 and module.clock.steps == load_agent(path).agent_steps
        np.testing.assert_array_equal(module.policy(STATES), load_agent(path).q_values(STATES))
    assert Scaled.load_from_checkpoint(path, "cpu", by=4).by == 4
    assert torch.equal(before, torch.get_rng_state())


def test_in_a_users_trainer_hyperparameters_are_saved_without_pickle():
    config, trainer = cartpole(), lightning.Trainer(logger=False, enable_progress_bar=False)
    trainer.fit(Scaled(config, by=5), datamodule=DQNData(config))
    trainer.save_checkpoint("own.ckpt")
    assert Scaled.load_from_checkpoint("own.ckpt").by == 5


def test_a_subclass_in_a_users_trainer_is_named_by_its_checkpoint():
    config = cartpole({"total_steps": 60})
    trainer = lightning.Trainer(logger=False, enable_progress_bar=False)
    trainer.fit(module := TanhNetwork(config), datamodule=DQNData(config))
    trainer.save_checkpoint("own.ckpt")
    with pytest.raises(ValueError, match=r"own_methods\.TanhNetwork"):
        load_agent("own.ckpt")
    q = load_agent("own.ckpt", trust_code=True).q_values(STATES)
    np.testing.assert_array_equal(q, module.policy(STATES))


def test_a_users_trainer_must_be_given_the_class_that_the_config_names():
    config = cartpole(method("TanhNetwork"))
    with pytest.raises(ValueError, match=TanhNetwork.__name__):
        lightning.Trainer(logger=False).fit(DQNModule(config), datamodule=DQNData(config))


def test_a_soft_target_update_follows_each_update_in_place_of_the_copies():
    config = cartpole({"model.target_tau": 0.25, "checkpoint.snapshot_every_steps": 4})
    run, expected = fit(config, {"total_steps": 60}), DQNModule(config).online.state_dict()
    for step in range(44, 61, 4):
        online = checkpoint(run, f"step-{step:09d}")["state_dict"]
        expected = {k: 0.75 * old + 0.25 * online[f"online.{k}"] for k, old in expected.items()}
    saved = checkpoint(run)["state_dict"]
    torch.testing.assert_close({k: saved[f"target.{k}"] for k in expected}, expected)
    with pytest.raises(ValueError, match=r"needs model\.target_network"):
        cartpole({"model": {"target_tau": 0.1, "target_network": False}})


@pytest.mark.parametrize("keys", [{}, method("Auxiliary")], ids=["plain", "subclass"])
def test_an_agent_whose_layers_a_callback_swapped_is_not_loaded_as_another(keys):
    run = fit(cartpole(keys, callback("SwapActivations")))
    with pytest.raises(ValueError, match="changed by code that it does not name"):
        load_agent(run, trust_code=True)
