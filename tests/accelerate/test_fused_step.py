"""The fused step is the optimiser's own, up to rounding, whatever is asked of it."""

import pytest
import torch

from dqn_pl.accelerate import optimizer as fused
from dqn_pl.accelerate.kernels import compiler
from dqn_pl.algorithm.optimizers import RMSProp
from dqn_pl.training.platform import using_threads

pytestmark = pytest.mark.skipif(compiler.load("optimizers") is None, reason="no C compiler")
SHAPES = (70_001,), (0,), (300, 333), ()  # two are shared among several tasks


def adam(**options):
    return lambda weights: torch.optim.Adam(weights, **{"lr": 0.01} | options)


def trained(build, is_fused, before_step=None):
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(shape, generator=generator).requires_grad_() for shape in SHAPES]
    optimizer = build(weights)
    if is_fused:
        fused.use_fused_step(optimizer)
    for step in range(6):
        for weight in weights:
            sizes = torch.logspace(-22, 1, weight.numel()).view(weight.shape)
            weight.grad = torch.randn(weight.shape, generator=generator) * sizes
        if before_step:
            before_step(optimizer, weights, step)
        with using_threads(2):
            optimizer.step()
    return weights, optimizer.state_dict()["state"]


def skip_a_gradient(optimizer, weights, step):
    if step == 2:
        weights[0].grad = None


def transpose_a_gradient(optimizer, weights, step):
    weights[2].grad = weights[2].grad.T.contiguous().T


def change_settings(optimizer, weights, step):
    optimizer.param_groups[0].update(lr=0.1 / (1 + step), weight_decay=0.1 * (step == 3))


def find_an_overflow(optimizer, weights, step):
    optimizer.grad_scale, optimizer.found_inf = torch.tensor(4.0), torch.tensor(float(step == 3))


@pytest.mark.parametrize(
    ("build", "before_step", "kernel_steps"),
    [
        (adam(), None, 5),
        (adam(fused=True, betas=(0.0, 0.5), eps=1.5e-4), None, 5),
        (adam(lr=torch.tensor(0.01), betas=(torch.tensor(0.9), torch.tensor(0.99))), None, 5),
        (adam(eps=1e-20), None, 0),
        (adam(weight_decay=0.1), None, 0),
        (adam(amsgrad=True), None, 0),
        (adam(maximize=True), None, 0),
        (lambda w: torch.optim.Adam([{"params": w[:1], "lr": 0.1}, {"params": w[1:]}]), None, 0),
        (torch.optim.AdamW, None, 0),
        (lambda w: torch.optim.RMSprop(w, 0.01, 0.95, 0.01, centered=True), None, 5),
        (lambda w: torch.optim.RMSprop(w, 0.01, 0.95, 0.01, momentum=0.5, centered=True), None, 0),
        (adam(), skip_a_gradient, 2),
        (adam(), transpose_a_gradient, 0),
        (adam(), change_settings, 4),
        (adam(fused=True), find_an_overflow, 0),
        (lambda weights: RMSProp(weights, 0.01, 0.95, 0.01, centered=True), skip_a_gradient, 5),
        (lambda weights: RMSProp(weights, 0.01, 0.99, 1e-6, centered=False), None, 5),
    ],
)
def test_it_equals_the_plain_step_or_steps_aside(monkeypatch, build, before_step, kernel_steps):
    real, taken = fused.fused_step, []

    def counted(name, tensors, *settings):
        stepped = real(name, tensors, *settings)
        taken.append(stepped and len(tensors[0]) > 1)  # the check at fitting steps one weight
        return stepped

    monkeypatch.setattr(fused, "fused_step", counted)
    ours, plain = (trained(build, is_fused, before_step) for is_fused in (True, False))
    torch.testing.assert_close(ours, plain, rtol=1e-5, atol=1e-6)
    assert sum(taken) == kernel_steps


def test_a_graph_from_before_the_step_is_refused_as_in_torch():
    weight = torch.ones(3, requires_grad=True)
    optimizer = torch.optim.Adam([weight])
    fused.use_fused_step(optimizer)
    for _ in range(2):
        (loss := weight.square().sum()).backward(retain_graph=True)
        optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
