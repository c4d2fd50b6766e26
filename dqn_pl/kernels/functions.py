"""The kernels as functions that torch can differentiate."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dqn_pl.kernels import convolutions, linear
from dqn_pl.kernels.sparse import WIDE, Array
from dqn_pl.kernels.threads import share, thread_count
from dqn_pl.kernels.workspace import GROUP, Convolution, Layer, Screen, aligned, in_blocks, lay_out

Workspace = tuple[Screen, tuple[Layer, ...]]

# glibc would hand the gradients' pages back after each update, and the next would fault them in. It
# keeps twice as much as the largest block that was ever freed, up to 32 MiB (see mallopt(3)).
np.empty(31 * 2**20, np.uint8)


def _array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.detach().numpy())


def _flat(tensors: Sequence[Tensor]) -> tuple[Array, ...]:
    return tuple(tensor.detach().numpy().ravel() for tensor in tensors)


def _gradients_to_differentiate(
    plain: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor
) -> list[Tensor | None]:
    """Under `create_graph=True`, as for a gradient penalty, torch does the backward pass."""
    # Views, so that each gradient is of this use of its input alone.
    inputs = [tensor.view_as(tensor) for tensor in inputs]
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    with torch.autocast("cpu", enabled=False):
        found = iter(torch.autograd.grad(plain(*inputs), wanted, gradient, create_graph=True))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]


class Screens(NamedTuple):
    """The input `(pixels - background) * scale`. Both tensors are uint8, or both are float32."""

    pixels: Tensor
    background: Tensor | None
    scale: float


def sparse_convolutions(
    screens: Screens, layers: tuple[Convolution, ...], parameters: Sequence[Tensor]
) -> Tensor:
    """The last layer's maps, [B, H, W, C], from each layer's weight and bias in turn."""
    if torch.is_grad_enabled() and any(parameter.requires_grad for parameter in parameters):
        maps: Tensor = _Convolutions.apply(screens, layers, *parameters)  # type: ignore[no-untyped-call]
    else:
        maps, workspace, spares = _convolve(screens, layers, parameters, thread_count())
        spares.append(workspace)
    return maps if maps.shape[3] == layers[-1].outputs else maps[..., : layers[-1].outputs]


@functools.lru_cache(maxsize=6)
def _spare_workspaces(*layout: Any) -> list[Workspace]:
    """Those that were used before, since their pages are mapped."""
    return []


@functools.cache
def _sizes(
    layers: tuple[Convolution, ...], height: int, width: int
) -> tuple[tuple[int, ...], tuple[int, int]]:
    """The border that makes a screen whole blocks, and the sides of the last map."""
    (left, _, top, _), block = layers[0].padding, layers[0].stride
    _, rows, columns = in_blocks(layers[0], height, width)
    border = left, columns * block - width - left, top, rows * block - height - top
    for layer in layers:
        height, width = layer.sides(height, width)
    return border, (height, width)


def _convolve(
    screens: Screens, layers: tuple[Convolution, ...], parameters: Sequence[Tensor], groups: int
) -> tuple[Tensor, Workspace, list[Workspace]]:
    """The maps, a workspace with room for `groups`, and where to put that when it is done with."""
    batch, _, height, width = screens.pixels.shape
    border, sides = _sizes(layers, height, width)

    def in_whole_blocks(frames: Tensor) -> Array:
        return _array(functional.pad(frames, border) if any(border) else frames)

    pixels = in_whole_blocks(screens.pixels).reshape(batch, -1)
    if screens.background is None:
        background = np.zeros(pixels.shape[1], pixels.dtype)
    else:
        background = in_whole_blocks(screens.background).reshape(-1)

    layout = layers, height, width, pixels.dtype == np.float32, 1 + groups
    spares = _spare_workspaces(*layout)
    try:
        workspace = spares.pop()
    except IndexError:
        workspace = lay_out(*layout)
    maps = np.empty((batch, *sides, workspace[1][-1].channels), np.float32)
    reference, scale = np.empty_like(pixels[:1]), float(screens.scale)
    convolutions.forward_reference(
        *workspace, _flat(parameters), pixels, background, scale, reference
    )
    given = pixels, reference[0], scale, maps.reshape(batch, -1)
    share(convolutions.forward_samples, math.ceil(batch / GROUP), *workspace, *given)
    return torch.from_numpy(maps), workspace, spares


def _plain_convolutions(
    screens: Screens, layers: tuple[Convolution, ...], channels: int, *parameters: Tensor
) -> Tensor:
    background = 0 if screens.background is None else screens.background.float()
    maps = (screens.pixels.float() - background) * screens.scale
    for layer, weight, bias in zip(layers, parameters[::2], parameters[1::2], strict=True):
        maps = functional.conv2d(functional.pad(maps, layer.padding), weight, bias, layer.stride)
        maps = maps.relu()
    return functional.pad(maps.permute(0, 2, 3, 1), (0, channels - layers[-1].outputs))


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, screens: Screens, layers: tuple[Convolution, ...], *parameters: Tensor
    ) -> Tensor:
        groups = math.ceil(len(screens.pixels) / GROUP)
        maps, ctx.workspace, spares = _convolve(screens, layers, parameters, groups)
        weakref.finalize(ctx, spares.append, ctx.workspace)
        ctx.plain = functools.partial(_plain_convolutions, screens, layers, maps.shape[3])
        ctx.save_for_backward(maps, *parameters)
        return maps

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        (maps, *parameters), (_, layers) = ctx.saved_tensors, ctx.workspace
        if torch.is_grad_enabled():
            return None, None, *_gradients_to_differentiate(ctx.plain, parameters, *gradient)
        given = layers, *(_array(part).reshape(len(maps), -1) for part in (maps, *gradient))
        share(convolutions.backward_samples, math.ceil(len(maps) / GROUP), *given)
        share(convolutions.backward_weights, 1 + sum(len(each.spans) for each in layers), *given)
        gradients = [parameter.new_empty(parameter.shape) for parameter in parameters]
        convolutions.give_gradients(layers, _flat(gradients))
        return None, None, *gradients


def sparse_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As `functional.linear`, for x of shape [B, inputs]."""
    if torch.is_grad_enabled():
        y: Tensor = _Linear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
        return y
    if len(x) == 1 and x.shape[1] % linear.CACHE_LINE == 0:
        row, rooms = _array(bias).copy(), np.empty((thread_count(), x.shape[1]), np.int64)
        share(linear.multiply_one, len(row), _array(x)[0], _array(weight), row, rooms)
        return torch.from_numpy(row[None])
    return _multiply(_changes(x), weight, transposed=True).add_(bias)


def _changes(x: Tensor) -> linear.Changes:
    samples, width = x.shape
    starts = np.empty((math.ceil(width / linear.BLOCK), samples + 2), np.int64)
    most = (samples + 1) * width
    changes = linear.Changes(width, starts, np.empty(most, np.uint8), np.empty(most, np.float32))
    linear.find_changes(_array(x), changes, aligned(torch.float32, 2 * linear.BLOCK))
    return changes


def _rooms(samples: int) -> Array:
    """For each thread's tile and its sums."""
    return aligned(torch.float32, thread_count(), linear.BLOCK * (WIDE + samples + 1))


def _multiply(x: linear.Changes, weight: Tensor, transposed: bool) -> Tensor:
    outputs = weight.shape[0 if transposed else 1]
    y = weight.new_empty(x.starts.shape[1] - 2, outputs)
    given = x, *_flat([weight]), transposed, y.numpy(), _rooms(len(y))
    share(linear.multiply, math.ceil(outputs / WIDE), *given)
    return y


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.changes = _changes(x)
        ctx.save_for_backward(x, weight, bias)
        return _multiply(ctx.changes, weight, transposed=True).add_(bias)

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), (dy,) = ctx.saved_tensors, gradient
        if torch.is_grad_enabled():
            return (*_gradients_to_differentiate(functional.linear, (x, weight, bias), dy),)
        dx = _multiply(_changes(dy), weight, transposed=False) if x.requires_grad else None
        d_weight, d_bias = weight.new_empty(weight.shape), dy.sum(0)
        with_sum = functional.pad(torch.cat([dy, d_bias[None]]), (0, -len(bias) % WIDE))
        tiles, rooms = with_sum.view(len(with_sum), -1, WIDE).transpose(0, 1), _rooms(len(dy))
        given = (
            ctx.changes,
            _array(tiles),
            *_flat([d_weight]),
            rooms,
            np.empty_like(rooms, np.uint32),
        )
        share(linear.weight_gradient, len(ctx.changes.starts), *given)
        return dx, d_weight, d_bias
