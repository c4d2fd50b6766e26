"""Each kernel against plain torch in float64."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

from dqn_pl.kernels.functions import Screens, sparse_convolutions, sparse_linear
from dqn_pl.kernels.workspace import Convolution
from dqn_pl.training.platform import using_threads

NATURE = Convolution(32, 4, 8, 4), Convolution(64, 32, 4, 2), Convolution(64, 64, 3, 1)
PADDED = tuple(
    layer._replace(padding=border)
    for layer, border in zip(NATURE, [(2, 2, 2, 2), (1, 2, 1, 2), (1, 1, 1, 1)], strict=True)
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def screens(batch, stack, moving, sides=(84, 84)):
    """One background, of which each sample changes this share."""
    background = torch.randint(256, (1, 1, *sides), dtype=torch.uint8)
    noise = torch.randint(256, (batch, stack, *sides), dtype=torch.uint8)
    return torch.where(torch.rand(noise.shape) < moving, noise, background)


def weights(*shapes):
    """A weight and a bias for each shape."""
    pairs = ((torch.randn(s) / torch.Size(s[1:]).numel() ** 0.5, torch.randn(s[0])) for s in shapes)
    return [tensor.requires_grad_() for pair in pairs for tensor in pair]


def filters(layers):
    """Whole numbers, so that sums are exact, and rounding never decides whether a unit fires."""
    shapes = ((each.outputs, each.inputs, each.window, each.window) for each in layers)
    return [torch.randint_like(tensor, -1, 2).requires_grad_() for tensor in weights(*shapes)]


def plain_convolutions(given, layers, parameters):
    background = 0 if given.background is None else given.background.double()
    maps = (given.pixels.double() - background) * given.scale
    for layer, weight, bias in zip(layers, parameters[::2], parameters[1::2], strict=True):
        padded = functional.pad(maps, layer.padding)
        maps = functional.conv2d(padded, weight.double(), bias.double(), layer.stride).relu()
    return maps.permute(0, 2, 3, 1)


def with_gradients(outputs, leaves):
    upstream = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return [outputs, *torch.autograd.grad(outputs, leaves, upstream.to(outputs), retain_graph=True)]


def assert_close(found, expected):
    for ours, plain in zip(found, expected, strict=True):
        assert ours.shape == plain.shape
        assert (ours - plain).abs().max() <= 3e-5 * plain.abs().max()


def check_convolutions(given, layers):
    parameters = filters(layers)
    maps = sparse_convolutions(given, layers, parameters)
    found = with_gradients(maps, parameters)
    assert_close(found, with_gradients(plain_convolutions(given, layers, parameters), parameters))
    assert all(map(torch.equal, found, with_gradients(maps, parameters)))  # a second pass
    with torch.no_grad():
        assert torch.equal(sparse_convolutions(given, layers, parameters), maps)


@pytest.mark.parametrize("layers", [NATURE, PADDED], ids=["plain", "padded"])
@pytest.mark.parametrize(
    ("batch", "moving", "centred"), [(9, 0, False), (13, 0.0005, True), (5, 1, True), (1, 1, False)]
)
def test_convolutions_from_still_screens_to_noise(layers, batch, moving, centred):
    pixels = screens(batch, 4, moving)
    check_convolutions(Screens(pixels, pixels[-1].flip(1) if centred else None, 1 / 128), layers)


def test_convolutions_of_floats():
    pixels = screens(6, 4, 0.001) * (1 + torch.arange(6).view(-1, 1, 1, 1) // 4 / 2)
    check_convolutions(Screens(pixels, pixels[0].flip(1), 1 / 128), NATURE)


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_random_widths_and_strides(seed):
    rng, layers = random.Random(seed), []
    inputs = stack = rng.randint(1, 5)
    sides = left = rng.randint(20, 50), rng.randint(20, 50)
    for _ in range(rng.randint(2, 3)):
        border = tuple(rng.choice([0, 0, 1, 3]) for _ in range(4))
        outputs, window = rng.choice([5, 24, 40, 96, 150]), rng.randint(1, min(5, *left))
        layers.append(Convolution(outputs, inputs, window, rng.randint(1, 3), border))
        inputs, left = outputs, layers[-1].sides(*left)
    pixels = screens(rng.randint(1, 10), stack, rng.choice([0.002, 0.05]), sides)
    check_convolutions(Screens(pixels, None, 1 / 128), tuple(layers))


def test_a_layer_of_zeros_still_passes_gradients_to_its_weights():
    given, parameters = Screens(screens(5, 4, 0.001), None, 1 / 128), filters(NATURE)
    parameters[0].data.zero_()
    found, plain = (f(given, NATURE, parameters) for f in (sparse_convolutions, plain_convolutions))
    assert_close(with_gradients(found, parameters), with_gradients(plain, parameters))


def test_two_graphs_can_wait_for_their_backward_passes():
    parameters = filters(NATURE)
    batches = [Screens(screens(5, 4, 0.001), None, 1 / 128) for _ in range(2)]
    found, plain = (
        sum(function(given, NATURE, parameters) for given in batches)
        for function in (sparse_convolutions, plain_convolutions)
    )
    assert_close(with_gradients(found, parameters), with_gradients(plain, parameters))


def linear_case(batch, inputs, outputs):
    """The kernel's outputs, torch's, and what both were computed from."""
    changes = torch.rand(batch, inputs) < 0.3
    before = torch.where(changes, torch.randn(batch, inputs), torch.randn(inputs))
    before[:, : inputs // 3] = -1
    weight, bias = weights((outputs, inputs))
    features = before.requires_grad_().relu()
    found = sparse_linear(features, weight, bias)
    with torch.no_grad():
        assert_close([sparse_linear(features, weight, bias)], [found])
    plain = functional.linear(features.double(), weight.double(), bias.double())
    return found, plain, [before, weight, bias]


@pytest.mark.parametrize("batch", [1, 2, 3, 32, 131])
@pytest.mark.parametrize(("inputs", "outputs"), [(33, 500), (2592, 256), (150, 70), (512, 7)])
def test_linear(batch, inputs, outputs):
    found, plain, leaves = linear_case(batch, inputs, outputs)
    assert_close(with_gradients(found, leaves), with_gradients(plain, leaves))


def penalty_gradients(outputs, leaves):
    first = torch.autograd.grad(outputs.square().sum(), leaves, create_graph=True)
    penalty = sum(gradient.square().sum() for gradient in first)
    return torch.autograd.grad(penalty, leaves, retain_graph=True)


def test_gradients_can_be_differentiated():
    pixels, parameters = screens(3, 4, 0.01), filters(PADDED)
    given = Screens(pixels, pixels[0], 1 / 128)
    found, plain = (f(given, PADDED, parameters) for f in (sparse_convolutions, plain_convolutions))
    assert_close(penalty_gradients(found, parameters), penalty_gradients(plain, parameters))
    found, plain, leaves = linear_case(5, 64, 256)
    assert_close(penalty_gradients(found, leaves), penalty_gradients(plain, leaves))


@pytest.fixture
def update():
    """Both kernels, forward and back, on fixed inputs."""
    given = Screens(screens(22, 4, 0.001), None, 1 / 128)
    parameters = filters(NATURE) + weights((256, 3136))

    def forward():
        features = sparse_convolutions(given, NATURE, parameters[:-2]).flatten(1)
        return sparse_linear(features, *parameters[-2:])

    def run():
        results = [*with_gradients(forward(), parameters), torch.no_grad()(forward)()]
        return [result.detach().numpy().tobytes() for result in results]

    return run


def test_results_depend_neither_on_the_threads_nor_on_timing(update):
    expected = update()
    for threads in 2, 3, 16:
        with using_threads(threads):
            assert update() == expected
    with using_threads(2), ThreadPoolExecutor(3) as callers:
        assert all(found == expected for found in callers.map(lambda _: update(), range(6)))


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads as Linux does")
@torch.no_grad()
def test_a_forked_child_starts_threads_of_its_own():
    features, (weight, bias) = torch.rand(8, 640), weights((256, 640))
    with using_threads(2):
        expected = sparse_linear(features, weight, bias).tolist()
        if (child := os.fork()) == 0:
            try:
                signal.alarm(30)
                same = sparse_linear(features, weight, bias).tolist() == expected
                os._exit(len(os.listdir("/proc/self/task")) if same else 0)
            finally:
                os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
