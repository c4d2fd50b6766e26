"""A network on the kernels gives the numbers of the plain one, and what you edit is what runs."""

import copy
import pickle

import lightning
import pytest
import torch
from helpers import EDITS, atari, fitted, outputs_and_gradients, uses_kernels
from torch import nn

from dqn_pl import DQNModule, fit, load_agent, load_config
from dqn_pl.algorithm.play_at_random import random_states
from dqn_pl.envs import spec_of
from dqn_pl.envs.spec import Spec
from dqn_pl.kernels.threads import thread_count
from dqn_pl.networks import build_network, with_kernels
from dqn_pl.networks.sparse_layers import layers_on_kernels
from dqn_pl.training.platform import using_threads

SCREENS = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8, generator=torch.Generator())
SPEC = Spec((84, 84), 4, ("a", "b"))


def assert_alike(network, plain, frames):
    found, expected = (outputs_and_gradients(each, frames) for each in (network, plain))
    assert uses_kernels(found[0]) and not uses_kernels(expected[0])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).abs().max() <= 3e-5 * theirs.abs().max()


@pytest.mark.parametrize(
    ("game", "model", "batch"),
    [
        ("breakout", {"network": "nature"}, 32),
        ("pong", {"network": "nips2013", "center_input": True, "layer_norm": True}, 32),
        ("seaquest", {"network": "nips2013", "noisy": True, "dueling": True}, 5),
        ("qbert", {"network": "nature", "head": "categorical"}, 1),
        ("enduro", {"network": "dopamine", "center_input": True}, 9),
    ],
)
def test_sparse_layers_give_torchs_outputs_and_gradients(game, model, batch):
    """The kernels also stand in for our scaling and flattening, so this fails if one is edited."""
    torch.manual_seed(0)
    config = load_config({"env.id": game, "model": model})
    frames = torch.from_numpy(random_states(config.env, 0, batch, stride=7)[0])
    plain = build_network(config.resolved_model, spec_of(config.env))
    plain.resample_noise(torch.Generator())
    if config.model.center_input:
        plain.scaling.background.copy_(frames.median(0).values)
    assert_alike(with_kernels(copy.deepcopy(plain)), plain, frames)


@pytest.mark.parametrize(
    ("added", "torch_threads"),
    [(nn.Linear(256, 1), 1), (nn.Linear(512, 512), 2), (nn.Conv2d(1, 1, 1), 2)],
)
def test_torch_keeps_its_threads_only_if_it_has_much_to_do(added, torch_threads):
    module, before = DQNModule(atari()), torch.get_num_threads()
    module.added = added
    with using_threads(2, module):
        assert (torch.get_num_threads(), thread_count()) == (torch_threads, 2)
    assert torch.get_num_threads() == thread_count() == before


def test_they_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("DQN_PL_KERNELS", "0")
    fitted = with_kernels(network())
    assert not uses_kernels(fitted(SCREENS)) and not layers_on_kernels(fitted)


def test_a_nan_weight_reaches_the_output():
    network = fitted(load_config("nature2015"))
    network.torso[0].bias.data[3] = torch.nan
    assert network(torch.zeros(4, 4, 84, 84, dtype=torch.uint8)).isnan().all()


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 20, 4, 2), nn.ReLU(), nn.Flatten()
        )
        self.linear = nn.Linear(20 * 9 * 9, 100)

    def forward(self, screens):
        return self.linear(self.convolutions(screens)).tanh()


@pytest.mark.parametrize(
    ("path", "on_kernels"),
    [
        ("toys.Convolutions", ["torso"]),
        (f"{__name__}.Nested", ["torso.convolutions", "torso.linear"]),
    ],
)
def test_a_users_torso_keeps_its_class_and_its_weights_stay_plain_tensors(path, on_kernels):
    torch.manual_seed(0)
    config = load_config("nature2015", {"model.network.class_path": path})
    network = fitted(config)
    assert all(weight.is_contiguous() for weight in network.parameters())
    twin = pickle.loads(pickle.dumps(network))
    assert path.endswith(type(twin.torso).__name__)
    assert layers_on_kernels(twin) == on_kernels
    plain = build_network(config.model, spec_of(config.env))
    plain.load_state_dict(twin.state_dict())
    assert_alike(twin, plain, torch.from_numpy(random_states(config.env, 0, 5, stride=9)[0]))


@pytest.mark.parametrize("shape", [(2, 3, 84, 84), (2, 4, 84, 7), (2, 4, 84, 100)])
def test_screens_of_a_wrong_shape_get_torchs_error(shape):
    with pytest.raises(RuntimeError):
        with_kernels(network())(torch.zeros(shape, dtype=torch.uint8))


def test_screens_that_need_a_gradient_get_one():
    screens, plain = SCREENS.float().requires_grad_(), network()
    found, expected = (
        torch.autograd.grad(each(screens).sum(), screens)
        for each in (with_kernels(copy.deepcopy(plain)), plain)
    )
    torch.testing.assert_close(found, expected)


def network():
    return build_network(atari().model, SPEC)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_takes_effect_under_the_kernels(edit):
    fitted = with_kernels(copy.deepcopy(plain := network()))
    assert layers_on_kernels(fitted) == ["torso", "head.layers.hidden.0"]
    for each in fitted, plain:
        if edit == "padding":
            each.head = nn.Identity()  # the number of features changes
        EDITS[edit](each)
    torch.testing.assert_close(fitted.outputs(SCREENS), plain.outputs(SCREENS), atol=1e-4, rtol=0)


def test_they_return_when_a_hook_is_removed_and_a_copy_has_its_own():
    fitted = with_kernels(network())
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not uses_kernels(fitted.outputs(SCREENS))
    twin = copy.deepcopy(fitted)
    twin.torso[0].bias.data += 1
    assert uses_kernels(twin(SCREENS)) and not torch.equal(twin(SCREENS), fitted(SCREENS))


class Watcher(lightning.Callback):
    seen = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.seen.append(uses_kernels(module.online(batch.observations)))


def test_an_observer_keeps_the_kernels_and_a_loaded_agents_hooks_fire():
    keys = {"total_steps": 48, "eval.final_games": 0, "trainer.callbacks": [f"{__name__}.Watcher"]}
    agent, fired = load_agent(fit(atari(keys))), []
    assert Watcher.seen == [True, True]
    layers = [
        layer for layer in agent.network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)
    ]
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: fired.append(layer))
    agent.q_values(SCREENS.numpy())
    assert fired == layers
