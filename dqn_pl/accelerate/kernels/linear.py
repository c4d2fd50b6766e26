"""The layer after the convolutions, computed only where features differ (see linear.c)."""

import ctypes
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.kernels.compiler import address, addresses
from dqn_pl.accelerate.kernels.second_order import differentiable_gradients


def sparse_linear(features: Tensor, weight: Tensor, bias: Tensor, *noisy: Tensor) -> Tensor | None:
    """As `functional.linear`. None leaves it for torch to do.

    `noisy` is nothing, or the weights' sigma and the noise of the inputs and outputs, end to end.
    """
    outputs, inputs = weight.shape
    shapes = [tensor.shape for tensor in (bias, *noisy)]
    fits = (
        features.shape[1:] == (inputs,)
        and features.shape[0] > 0
        and shapes == [(outputs,), (outputs, inputs), (inputs + outputs,)][: len(shapes)]
        and compiler.can_read(features, weight, bias, *noisy)
    )
    if not fits or (kernel := compiler.load("linear")) is None:
        return None
    arrays = [array.contiguous() for array in (features, weight, bias, *noisy)]
    out: Tensor = (_Linear.apply if torch.is_grad_enabled() else _forward)(kernel, *arrays)
    return out


def _plain(features: Tensor, weight: Tensor, bias: Tensor, *noisy: Tensor) -> Tensor:
    if noisy:
        (sigma, noise), inputs = noisy, weight.shape[1]
        weight = weight + sigma * noise[inputs:].outer(noise[:inputs])
    return functional.linear(features, weight, bias)


def _sizes(features: Tensor, weight: Tensor) -> tuple[int, ...]:
    return *features.shape, weight.shape[0], torch.get_num_threads()


def _forward(kernel: ctypes.CDLL, *arrays: Tensor) -> Tensor:
    features, weight = arrays[:2]
    out = features.new_empty(features.shape[0], weight.shape[0])
    if not kernel.forward(addresses(*arrays), *_sizes(features, weight), address(out)):
        raise MemoryError
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: ctypes.CDLL, *arrays: Tensor) -> Tensor:
        ctx.kernel = kernel
        ctx.save_for_backward(*arrays)
        return _forward(kernel, *arrays)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        arrays, grad = ctx.saved_tensors, grads[0].contiguous()
        if torch.is_grad_enabled():
            return (None, *differentiable_gradients(_plain, arrays, grad))
        results = [torch.empty_like(array) for array in arrays[:4]]  # the noise has none
        given = addresses(*arrays), *_sizes(*arrays[:2]), address(grad)
        if not ctx.kernel.backward(*given, addresses(*results)):
            raise MemoryError
        return (None, *results, None)
