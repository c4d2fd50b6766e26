"""Training on a GPU. Run with `make test-cuda`."""

import pytest
import torch
from helpers import RAINBOW, assert_same_run, atari, cartpole, checkpoint, same_weights, summary
from toys import callback

from dqn_pl import DQNModule, fit, load_agent, read_metrics

pytestmark = pytest.mark.cuda

CUDA = {"trainer.accelerator": "cuda", "trainer.deterministic": True}
NATURE = {"model.network": "nature", "optimizer.name": "rmsprop", "optimizer.max_grad_norm": 10}
# A graph that fixed its first learning rate would learn about twice as much.
ANNEALED = {"optimizer": {"lr": 1e-4, "lr_anneal_steps": 240, "lr_end_factor": 0.0}}


def learned(run, config):
    """How far each weight moved, as one vector."""
    weights = checkpoint(run)["state_dict"]
    initial = DQNModule(config).online.named_parameters(prefix="online")
    return torch.cat([(weights[name].cpu() - w.detach()).flatten() for name, w in initial])


def assert_learned_alike(run, other, config, tolerance):
    ours, theirs = learned(run, config), learned(other, config)
    assert (ours - theirs).norm() < tolerance * theirs.norm()
    losses = [[r["train/loss"] for r in read_metrics(f) if "train/loss" in r] for f in (run, other)]
    assert losses[0] == pytest.approx(losses[1], rel=tolerance)


@pytest.mark.parametrize(
    "keys",
    [NATURE, RAINBOW, {"model.target_network": False}, {"trainer.precision": "bf16-mixed"}],
    ids=["rmsprop", "rainbow", "no-target", "bfloat16"],
)
def test_graphs_learn_what_plain_torch_does(monkeypatch, capfd, keys):
    config = atari(CUDA, ANNEALED, keys)
    graphed = fit(config, {"run_dir": "graphed"})
    assert "no CUDA graphs" not in "".join(capfd.readouterr())
    monkeypatch.setenv("DQN_PL_KERNELS", "0")
    plain = fit(config, {"run_dir": "plain"})
    assert "no CUDA graphs" in "".join(capfd.readouterr())
    assert_learned_alike(graphed, plain, config, tolerance=0.05)


@pytest.mark.parametrize("keys", [{}, {"compile": True}], ids=["graphs", "compiled"])
def test_the_gpu_learns_what_the_cpu_does(keys):
    config = cartpole(ANNEALED)
    on_cpu = fit(config, {"run_dir": "cpu", "trainer.accelerator": "cpu"})
    on_gpu = fit(config, CUDA, keys, {"run_dir": "gpu"})
    assert summary(on_gpu)["hardware"]["device"] == torch.cuda.get_device_name()
    assert_learned_alike(on_gpu, on_cpu, config, tolerance=0.01)


@pytest.mark.parametrize("keys", [NATURE, RAINBOW], ids=["rmsprop", "rainbow"])
def test_with_deterministic_kernels_a_resumed_run_equals_an_unbroken_one(keys):
    config = atari(CUDA, ANNEALED, keys)
    with pytest.raises(KeyboardInterrupt):
        fit(config, {"run_dir": "broken"}, callback("SignalAt", step=160))
    assert_same_run(fit(config, {"run_dir": "broken"}), fit(config))


def test_emulator_processes_change_nothing_that_is_learned(capfd):
    alone = fit(atari(CUDA, NATURE), {"run_dir": "alone", "threads": 1})
    assert "emulators in" not in "".join(capfd.readouterr())
    shared = fit(atari(CUDA, NATURE), {"run_dir": "shared", "threads": 2})
    assert "emulators in 2 processes" in "".join(capfd.readouterr())
    assert same_weights(alone, shared)


def test_a_run_moves_between_the_gpu_and_the_cpu():
    for steps, device in (120, "cuda"), (180, "cpu"), (240, "cuda"):
        run = fit(atari({"total_steps": steps, "trainer.accelerator": device}))
        assert (summary(run)["hardware"]["device"] == "cpu") == (device == "cpu")
    assert load_agent(run).agent_steps > 0 and summary(run)["agent_steps"] == 240


def test_a_users_network_trains_without_graphs(capfd):
    own = {"model": {"network": {"class_path": "toys.OwnForward"}, "layer_norm": False}}
    assert learned(fit(cartpole(CUDA, own)), cartpole(own)).norm() > 0
    assert "no CUDA graphs" in "".join(capfd.readouterr())
