"""Optimisers against their formulas, with and without the kernel."""

import numpy as np
import pytest
import torch

from dqn_pl import load_config
from dqn_pl.accelerate.optimizer import use_fused_step
from dqn_pl.algorithm.optimizers import RMSProp, build_optimizer

pytestmark = pytest.mark.parametrize("kernels", ["1", "0"])
GRADIENTS = np.random.default_rng(0).normal(size=(3, 41)) * np.logspace(-4, 1, 41)


def stepped(build):
    weight = torch.zeros(41, requires_grad=True)
    optimizer = build([weight])
    use_fused_step(optimizer)
    for gradient in GRADIENTS:
        weight.grad = torch.tensor(gradient, dtype=torch.float32)
        optimizer.step()
    return weight.detach().numpy()


@pytest.mark.parametrize(
    ("recipe", "lr", "decay", "eps", "centered"),
    [("nature2015", 0.00025, 0.95, 0.01, True), ("nips2013", 0.0002, 0.99, 1e-6, False)],
)
def test_rmsprop_is_deepminds(monkeypatch, kernels, recipe, lr, decay, eps, centered):
    monkeypatch.setenv("DQN_PL_KERNELS", kernels)
    m = v = theta = 0
    for g in GRADIENTS:
        m, v = decay * m + (1 - decay) * g, decay * v + (1 - decay) * g**2
        theta = theta - lr * g / np.sqrt(v - centered * m**2 + eps)
    ours = stepped(lambda weights: build_optimizer(load_config(recipe).optimizer, weights))
    np.testing.assert_allclose(ours, theta, rtol=2e-5)
    stock = stepped(lambda w: torch.optim.RMSprop(w, lr, decay, eps, centered=centered))
    assert not np.allclose(stock, theta, rtol=0.1)


def test_adam_is_torchs(monkeypatch, kernels):
    monkeypatch.setenv("DQN_PL_KERNELS", kernels)
    ours = stepped(lambda weights: build_optimizer(load_config("rainbow").optimizer, weights))
    monkeypatch.setenv("DQN_PL_KERNELS", "0")
    np.testing.assert_allclose(
        ours, stepped(lambda w: torch.optim.Adam(w, 6.25e-5, eps=1.5e-4)), 2e-5
    )


def test_rmsprop_takes_its_rate_as_a_tensor_as_in_a_cuda_graph(monkeypatch, kernels):
    monkeypatch.setenv("DQN_PL_KERNELS", kernels)
    ours, plain = (
        stepped(lambda w, lr=lr: RMSProp(w, lr, 0.95, 0.01, centered=True))
        for lr in (torch.tensor(0.1), 0.1)
    )
    np.testing.assert_allclose(ours, plain, rtol=2e-5)


def test_tensorflows_rmsprop_starts_its_squares_at_one(monkeypatch, kernels):
    monkeypatch.setenv("DQN_PL_KERNELS", kernels)
    m, v, theta = 0, 1, 0
    for g in GRADIENTS:
        m, v = 0.95 * m + 0.05 * g, 0.95 * v + 0.05 * g**2
        theta = theta - 0.00025 * g / np.sqrt(v - m**2 + 1e-5)
    ours = stepped(lambda weights: build_optimizer(load_config("sticky").optimizer, weights))
    np.testing.assert_allclose(ours, theta, rtol=2e-5)
