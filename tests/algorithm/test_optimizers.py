"""Optimisers against their formulas, with and without the kernel."""

import numpy as np
import pytest
import torch

from dqn_pl import load_config
from dqn_pl.algorithm.optimizers import build_optimizer, flush_tiny_averages
from dqn_pl.algorithm.rmsprop import RMSProp
from dqn_pl.training.platform import using_threads

GRADIENTS = np.random.default_rng(0).normal(size=(3, 41)) * np.logspace(-4, 1, 41)


@pytest.fixture(params=["1", "0"], ids=["numba", "torch"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("DQN_PL_KERNELS", request.param)


def stepped(build):
    weight = torch.zeros(41, requires_grad=True)
    optimizer = build([weight])
    for gradient in GRADIENTS:
        weight.grad = torch.tensor(gradient, dtype=torch.float32)
        optimizer.step()
    return weight.detach().numpy()


@pytest.mark.parametrize(
    ("recipe", "lr", "decay", "eps", "centered"),
    [("nature2015", 0.00025, 0.95, 0.01, True), ("nips2013", 0.0002, 0.99, 1e-6, False)],
)
def test_rmsprop_is_deepminds(kernels, recipe, lr, decay, eps, centered):
    m = v = theta = 0
    for g in GRADIENTS:
        m, v = decay * m + (1 - decay) * g, decay * v + (1 - decay) * g**2
        theta = theta - lr * g / np.sqrt(v - centered * m**2 + eps)
    ours = stepped(lambda weights: build_optimizer(load_config(recipe).optimizer, weights))
    np.testing.assert_allclose(ours, theta, rtol=2e-5)
    stock = stepped(lambda w: torch.optim.RMSprop(w, lr, decay, eps, centered=centered))
    assert not np.allclose(stock, theta, rtol=0.1)


def test_adam_is_torchs():
    ours = stepped(lambda weights: build_optimizer(load_config("rainbow").optimizer, weights))
    np.testing.assert_allclose(
        ours, stepped(lambda w: torch.optim.Adam(w, 6.25e-5, eps=1.5e-4)), 2e-5
    )


def test_rmsprop_takes_its_rate_as_a_tensor_as_in_a_cuda_graph(kernels):
    ours, plain = (
        stepped(lambda w, lr=lr: RMSProp(w, lr, 0.95, 0.01, centered=True))
        for lr in (torch.tensor(0.1), 0.1)
    )
    np.testing.assert_allclose(ours, plain, rtol=2e-5)


def test_tensorflows_rmsprop_starts_its_squares_at_one(kernels):
    m, v, theta = 0, 1, 0
    for g in GRADIENTS:
        m, v = 0.95 * m + 0.05 * g, 0.95 * v + 0.05 * g**2
        theta = theta - 0.00025 * g / np.sqrt(v - m**2 + 1e-5)
    ours = stepped(lambda weights: build_optimizer(load_config("sticky").optimizer, weights))
    np.testing.assert_allclose(ours, theta, rtol=2e-5)


@pytest.mark.parametrize("name", ["rmsprop", "adam"])
def test_weight_decay_is_decoupled_from_the_gradient(kernels, name):
    def after_a_step(decay):
        keys = {"name": name, "lr": 0.1, "weight_decay": decay}
        weight = torch.full((41,), 2.0, requires_grad=True)
        weight.grad = torch.tensor(GRADIENTS[0], dtype=torch.float32)
        build_optimizer(load_config({"optimizer": keys}).optimizer, [weight]).step()
        return weight.detach()

    torch.testing.assert_close(after_a_step(0.25), after_a_step(0) - 0.1 * 0.25 * 2.0)


@pytest.mark.parametrize("transposed", [False, True])
def test_rmsprop_steps_every_weight_of_a_large_layer_on_several_threads(transposed):
    weight = torch.zeros(501, 401, requires_grad=True)
    grad = torch.randn(401, 501, generator=torch.Generator()).T
    weight.grad = grad if transposed else grad.contiguous()
    with using_threads(2):
        RMSProp([weight], 0.1, 0.9, 0.01, centered=False).step()
    torch.testing.assert_close(weight, -0.1 * grad / (0.1 * grad**2 + 0.01).sqrt())


def test_a_graph_from_before_the_step_is_refused_as_in_torch():
    weight = torch.ones(3, requires_grad=True)
    (loss := weight.square().sum()).backward(retain_graph=True)
    RMSProp([weight], 0.1, 0.9, 0.01, centered=True).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(("recipe", "mean"), [("nature2015", "mean"), ("quick", "exp_avg")])
def test_a_dead_units_mean_becomes_zero_and_never_denormal(recipe, mean):
    weight = torch.ones(2, requires_grad=True)
    optimizer = build_optimizer(load_config(recipe).optimizer, [weight])
    for update in range(1, 901):
        weight.grad = torch.tensor([1e-3 if update == 1 else 0.0, 1e-3])
        optimizer.step()
        flush_tiny_averages([optimizer], update)
        dead, alive = optimizer.state[weight][mean].tolist()
        assert dead == 0 or dead > torch.finfo().tiny
    assert dead == 0 and alive == pytest.approx(1e-3, rel=1e-4)
