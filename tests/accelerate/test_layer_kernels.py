"""The convolution and linear kernels, called directly, against torch in float64."""

import os
import platform
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

from dqn_pl.accelerate.kernels import compiler, convolutions
from dqn_pl.accelerate.kernels.geometry import Convolution
from dqn_pl.accelerate.kernels.linear import sparse_linear
from dqn_pl.training.platform import using_threads

pytestmark = pytest.mark.skipif(compiler.load("pool") is None, reason="no C compiler")
NATURE, NIPS = (32, 64, 64), (16, 32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def screens(batch, stack, moving):
    """A common background, on which this share of the pixels differs."""
    noise = torch.randint(256, (batch + 1, stack, 84, 84), dtype=torch.uint8)
    return torch.where(torch.rand(noise[1:].shape) < moving, noise[1:], noise[0])


def weights(*shapes):
    """Eighths, like `screens` at a scale of 1 / 128, so that few units are within rounding of 0."""
    pairs = [(torch.randint(-2, 3, shape) / 8, torch.randn(shape[0])) for shape in shapes]
    return [tensor.requires_grad_() for pair in pairs for tensor in pair]


def filters(stack, channels):
    return weights(*zip(channels, (stack, *channels), (8, 4, 3), (8, 4, 3), strict=False))


def sparse_convolutions(frames, background, scale, parameters, padded):
    """The papers' layers, with flat features."""
    borders = [(2, 2) * 2, (1, 2) * 2, (1, 1) * 2] if padded else [(0,) * 4] * 3
    layers = zip(parameters[::2], (8, 4, 3), (4, 2, 1), borders, strict=False)
    layers = tuple(Convolution(*weight.shape[:2], *rest) for weight, *rest in layers)
    maps = convolutions.sparse_convolutions(frames, background, scale, layers, parameters)
    return maps if maps is None else maps.flatten(1)


def plain_convolutions(frames, background, parameters, padded):
    maps = (frames.double() - (0 if background is None else background.double())) / 128
    geometry = zip((4, 2, 1), ((2, 2), (1, 2), (1, 1)), strict=True)
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        stride, padding = next(geometry)
        maps = functional.pad(maps, padding * 2) if padded else maps
        maps = functional.conv2d(maps, weight.double(), bias.double(), stride).relu()
    return maps.permute(0, 2, 3, 1).flatten(1)


def with_gradients(outputs, inputs):
    upstream = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    upstream[:, ::3] = 0  # as behind a unit that is off for the whole batch
    return [outputs, *torch.autograd.grad(outputs, inputs, upstream, retain_graph=True)]


def assert_close(found, expected):
    for ours, plain in zip(found, expected, strict=True):
        assert (ours - plain).abs().max() <= 2e-5 * plain.abs().max()


def check_convolutions(channels, padded, stack, batch, moving, centred=False, floats=False):
    frames, parameters = screens(batch, stack, moving), filters(stack, channels)
    background = frames[-1].flip(0) if centred else None
    if floats:  # some samples share an intensity, and so a background
        frames = frames * (1 + torch.arange(batch).view(-1, 1, 1, 1) // 4 / 8)
    features = sparse_convolutions(frames, background, 1 / 128, parameters, padded)
    found = with_gradients(features, parameters)
    plain = plain_convolutions(frames, background, parameters, padded)
    assert_close(found, with_gradients(plain, parameters))
    assert all(map(torch.equal, found, with_gradients(features, parameters)))  # a second pass


def linear_case(batch, inputs, outputs, noisy):
    """The kernel's outputs, torch's, and what both were computed from."""
    usual = torch.randn(inputs)
    before = torch.where(torch.rand(batch, inputs) < 0.3, torch.randn(batch, inputs), usual)
    weight, bias, sigma, _ = weights((outputs, inputs), (outputs, inputs))
    noise = torch.randn(inputs + outputs) * (torch.rand(inputs + outputs) < 0.9)
    features = before.requires_grad_().relu()
    found = sparse_linear(features, weight, bias, *([sigma, noise] if noisy else []))
    plain = functional.linear(features.double(), weight.double(), bias.double())
    if noisy:
        plain = plain + (features * noise[:inputs]).double() @ sigma.double().T * noise[inputs:]
    return found, plain, [before, weight, bias, sigma][: 3 + noisy]


def check_linear(batch, inputs, outputs, noisy):
    found, plain, leaves = linear_case(batch, inputs, outputs, noisy)
    assert_close(with_gradients(found, leaves), with_gradients(plain, leaves))


@pytest.mark.parametrize(
    ("channels", "padded", "stack", "batch", "moving", "centred"),
    [
        (NATURE, False, 4, 9, 0.0, False),
        (NATURE, False, 4, 13, 0.002, True),
        (NATURE, False, 4, 8, 1.0, False),
        (NATURE, True, 4, 6, 0.002, False),
        (NATURE, True, 4, 5, 1.0, True),
    ],
)
def test_convolutions_from_still_to_noise(channels, padded, stack, batch, moving, centred):
    check_convolutions(channels, padded, stack, batch, moving, centred)


@pytest.mark.parametrize(
    ("channels", "padded", "stack", "moving", "centred"),
    [(NATURE, True, 4, 0.002, False), (NATURE, True, 4, 1.0, True)],
)
def test_convolutions_of_float_pixels(channels, padded, stack, moving, centred):
    check_convolutions(channels, padded, stack, 6, moving, centred, floats=True)


@pytest.mark.parametrize("batch", [1, 2, 3, 32, 64, 65, 131])
@pytest.mark.parametrize(
    ("inputs", "outputs", "noisy"), [(33, 500, False), (2592, 256, False), (150, 70, True)]
)
def test_linear(batch, inputs, outputs, noisy):
    check_linear(batch, inputs, outputs, noisy)


@pytest.mark.parametrize("seed", range(3))
def test_convolutions_of_random_widths_and_strides(seed):
    rng, layers, shapes = random.Random(seed), [], []
    inputs = stack = rng.randint(1, 5)
    for _ in range(seed + 1):
        outputs, window = rng.choice([5, 24, 40, 150]), rng.randint(1, 5)
        border = tuple(rng.randint(0, 2) for _ in range(4))
        layers.append(Convolution(outputs, inputs, window, rng.randint(1, 3), border))
        shapes.append((outputs, inputs, window, window))
        inputs = outputs
    frames, parameters = screens(6, stack, 0.02)[..., :47, :58], weights(*shapes)
    plain = frames.double() / 128
    for layer, weight, bias in zip(layers, parameters[::2], parameters[1::2], strict=True):
        padded = functional.pad(plain, layer.padding)
        plain = functional.conv2d(padded, weight.double(), bias.double(), layer.stride).relu()
    found = convolutions.sparse_convolutions(frames, None, 1 / 128, tuple(layers), parameters)
    plain = plain.permute(0, 2, 3, 1)
    assert_close(with_gradients(found, parameters), with_gradients(plain, parameters))


def penalty_gradients(outputs, leaves):
    first = torch.autograd.grad(outputs.square().sum(), leaves, create_graph=True)
    penalty = sum(gradient.square().sum() for gradient in first)
    return torch.autograd.grad(penalty, leaves, retain_graph=True)


@pytest.mark.parametrize("padded", [False, True])
def test_the_convolutions_gradients_can_be_differentiated(padded):
    frames, parameters = screens(3, 4, 0.01), filters(4, NATURE)
    found = sparse_convolutions(frames, frames[0], 1 / 128, parameters, padded)
    plain = plain_convolutions(frames, frames[0], parameters, padded)
    assert_close(penalty_gradients(found, parameters), penalty_gradients(plain, parameters))


@pytest.mark.parametrize("noisy", [False, True])
def test_the_linear_gradients_can_be_differentiated(noisy):
    found, plain, leaves = linear_case(5, 64, 256, noisy)
    assert_close(penalty_gradients(found, leaves), penalty_gradients(plain, leaves))


@pytest.mark.parametrize(
    ("index", "change"),
    [
        (0, lambda frames: frames[..., :7]),
        (0, lambda frames: frames[:0]),
        (0, torch.Tensor.double),
        (0, lambda frames: frames.float().requires_grad_()),
        (1, lambda background: background[:1]),
        (1, torch.Tensor.double),
        (2, lambda weight: weight[..., :7, :7]),
        (3, lambda bias: bias[:1]),
        (4, lambda weight: weight[:, :8]),
        (5, torch.Tensor.double),
    ],
)
def test_the_convolutions_see_only_what_they_were_compiled_for(index, change):
    given = [screens(2, 4, 0), screens(1, 4, 0)[0], *filters(4, NIPS)]
    assert sparse_convolutions(*given[:2], 1.0, given[2:], False) is not None
    given[index] = change(given[index])
    assert sparse_convolutions(*given[:2], 1.0, given[2:], False) is None


def test_more_padded_channels_than_a_threads_stack_holds_are_left_to_torch():
    frames = screens(1, 144, 0).float()
    assert sparse_convolutions(frames, None, 1.0, filters(144, NATURE), True) is None


@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("change", [lambda tensor: tensor[..., :32], torch.Tensor.double])
def test_the_linear_kernel_sees_only_what_it_was_compiled_for(index, change):
    given = [torch.ones(shape) for shape in ((2, 64), (256, 64), 256, (256, 64), 320)]
    assert sparse_linear(*given) is not None
    given[index] = change(given[index])
    assert sparse_linear(*given) is None


@torch.no_grad()
def test_a_large_batch_without_gradients_goes_through_in_parts():
    frames, parameters = screens(131, 4, 0.001), filters(4, NIPS)
    found = sparse_convolutions(frames, None, 1 / 128, parameters, False)
    assert_close([found], [plain_convolutions(frames, None, parameters, False)])


@pytest.mark.parametrize("command", ["clang", "cc -mno-avx -DLANES=16"])
def test_other_compilers_and_cpus_give_the_same(monkeypatch, command):
    """Without AVX the code is what Arm gets, and 16 lanes are what AVX-512 gets."""
    if not shutil.which(command.split()[0]) or platform.machine() != "x86_64":
        pytest.skip(f"no {command} for x86")
    monkeypatch.setenv("CC", command)
    check_convolutions(NIPS, False, 4, 6, 0.01)
    check_linear(33, 96, 512, noisy=True)
    assert compiler.load("stacks") and compiler.load("optimizers")


@pytest.fixture
def update():
    """Both kernels, forward and back, on fixed inputs."""
    frames, parameters = screens(20, 4, 0.003), filters(4, NIPS) + weights((256, 2592))

    def run():
        features = sparse_convolutions(frames, None, 1 / 128, parameters[:-2], False)
        results = with_gradients(sparse_linear(features, *parameters[-2:]), parameters)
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
    weight, bias = weights((256, 64))
    features = torch.rand(8, 64)
    with using_threads(3):
        expected = sparse_linear(features, weight, bias).tolist()
        if (child := os.fork()) == 0:
            try:
                signal.alarm(30)
                same = sparse_linear(features, weight, bias).tolist() == expected
                os._exit(len(os.listdir("/proc/self/task")) if same else 0)
            finally:
                os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
