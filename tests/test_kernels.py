"""Each C kernel against the plain torch path."""

import copy

import pytest
import torch

from dqn_pl import load_config
from dqn_pl.envs import describe, random_observations
from dqn_pl.kernels import compiler
from dqn_pl.networks import QNetwork
from dqn_pl.training.platform import using_threads

needs_compiler = pytest.mark.skipif(compiler.load("optimizers") is None, reason="no C compiler")


def outputs_and_gradients(network, frames):
    outputs = network.outputs(frames)
    upstream = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return [outputs, *torch.autograd.grad(outputs, list(network.parameters()), upstream)]


@needs_compiler
@pytest.mark.parametrize(
    ("game", "model", "stack", "batch", "threads"),
    [
        ("breakout", {"network": "nature"}, 4, 32, 2),
        ("pong", {"network": "nips2013", "center_input": True, "layer_norm": True}, 4, 32, 1),
        ("enduro", {"network": "nature", "center_input": True}, 1, 37, 3),
        ("seaquest", {"network": "nips2013", "noisy": True, "dueling": True}, 3, 5, 2),
        ("qbert", {"network": "nature"}, 4, 1, 2),
        ("noise", {"network": "nature"}, 2, 2, 1),
        ("noise", {"network": "dopamine"}, 4, 3, 1),
        ("enduro", {"network": "dopamine", "center_input": True}, 3, 9, 2),
    ],
)
def test_sparse_layers_give_torchs_outputs_and_gradients(
    monkeypatch, game, model, stack, batch, threads
):
    torch.manual_seed(0)
    env = {"id": game.replace("noise", "pong"), "frame_stack": stack}
    config = load_config({"env": env, "model": model})
    frames = torch.from_numpy(random_observations(config.env, 0, batch, stride=7))
    if game == "noise":
        frames = torch.randint_like(frames, 256)
    network = QNetwork(config.model, describe(config.env))
    network.resample_noise(torch.Generator())
    if config.model.center_input:
        network.scaling.background.copy_(frames.median(0).values)
    with using_threads(threads):
        fast = outputs_and_gradients(network, frames)
        assert all(map(torch.equal, fast, outputs_and_gradients(network, frames)))
        with torch.no_grad():
            assert torch.equal(network.outputs(frames), fast[0])
    assert "_Convolutions" in network.torso(frames, network.scaling).grad_fn.name()
    monkeypatch.setenv("DQN_PL_KERNELS", "0")
    assert "_Convolutions" not in network.torso(frames, network.scaling).grad_fn.name()
    for ours, plain in zip(fast, outputs_and_gradients(network, frames), strict=True):
        assert (ours - plain).abs().max() <= 2e-5 * plain.abs().max()


def test_without_a_compiler_the_plain_path_runs(monkeypatch):
    config = load_config("nips2013")
    network = QNetwork(config.model, describe(config.env))
    frames = torch.from_numpy(random_observations(config.env, 0, 4))
    expected = network(frames)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert compiler.load("optimizers") is None
    torch.testing.assert_close(network(frames), expected)


def test_a_nan_weight_reaches_the_output():
    config = load_config("nature2015")
    network = QNetwork(config.model, describe(config.env))
    network.torso.layers[0].bias.data[3] = torch.nan
    assert network(torch.zeros(4, 4, 84, 84, dtype=torch.uint8)).isnan().all()


def test_fused_adam_follows_weights_stored_in_the_kernels_order():
    config = load_config("nips2013")
    packed = QNetwork(config.model, describe(config.env))
    plain = copy.deepcopy(packed)
    for weight in plain.parameters():
        weight.data = weight.data.contiguous()
    frames = torch.from_numpy(random_observations(config.env, 0, 4, stride=9))
    for network, fused in (packed, True), (plain, False):
        optimizer = torch.optim.Adam(network.parameters(), 1e-3, eps=1e-3, fused=fused)
        for _ in range(3):
            optimizer.zero_grad()
            network(frames).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(packed.state_dict(), plain.state_dict())
