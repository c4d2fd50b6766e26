"""The papers' convolutions, computed only where screens differ (see convolutions.c)."""

import ctypes
import functools
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dqn_pl.accelerate.kernels import compiler, deferred
from dqn_pl.accelerate.kernels.compiler import address, addresses
from dqn_pl.accelerate.kernels.layout import packed
from dqn_pl.accelerate.kernels.second_order import differentiable_gradients

_SIZES, _STRIDES, _PADDINGS = (8, 4, 3), (4, 2, 1), ((2, 2), (1, 2), (1, 1))
_LARGEST_PASS = 128  # samples without a gradient; each takes up to 400 kB of workspace
_MOST_PIXEL_BYTES = 128  # over all channels, if padded: those copies go on a thread's stack
_SPARE_SIZES = 3  # an update's and the actor's, and one more
# By size, the workspaces that were used last. Their pages are mapped and cached.
_spare_workspaces: defaultdict[int, deque[Tensor]] = defaultdict(lambda: deque(maxlen=2))


class _Input(NamedTuple):
    frames: Tensor
    background: Tensor | None
    scale: float
    padded: bool


class _Pass(NamedTuple):
    features: Tensor
    workspace: Tensor  # which the backward pass needs
    tasks: int


def sparse_convolutions(
    frames: Tensor, background: Tensor | None, scale: float, parameters: list[Tensor], padded: bool
) -> Tensor | None:
    """Features [B, H * W * C] from [weight, bias, ...]; None leaves it for torch to do."""
    kernel = _kernel_for(frames, background, parameters, padded)
    if kernel is None:
        return None
    parameters = [packed(parameter) for parameter in parameters]
    given = _readable(frames, background, scale, padded)
    if torch.is_grad_enabled():
        features: Tensor = _Convolutions.apply(kernel, given, *parameters)  # type: ignore[no-untyped-call]
    elif frames.shape[0] > _LARGEST_PASS:
        parts = [given._replace(frames=part) for part in given.frames.split(_LARGEST_PASS)]
        features = torch.cat([_forward(kernel, part, parameters).features for part in parts])
    else:
        features, workspace, _ = _forward(kernel, given, parameters)
        _give_back(workspace)
    return features


def begin_convolutions(
    frames: Tensor, background: Tensor | None, scale: float, parameters: list[Tensor], padded: bool
) -> None:
    """Sets idle threads to work on a `sparse_convolutions` that is likely to be asked for.

    They read `frames` itself, so nothing may change it, and copies of the rest.
    """
    kernel = _kernel_for(frames, background, parameters, padded)
    if kernel is None or frames.shape[0] > _LARGEST_PASS:
        return
    parameters = [deferred.snapshot(packed(parameter)) for parameter in parameters]
    given = _readable(frames, background, scale, padded)
    if given.background is not None:
        given = given._replace(background=deferred.snapshot(given.background))
    planned = _plan(kernel, given, parameters)
    inputs = kernel, *given, *parameters
    deferred.start(kernel.deferred_forward, planned.workspace, planned.tasks, inputs, planned)


def _readable(frames: Tensor, background: Tensor | None, scale: float, padded: bool) -> _Input:
    """The kernel reads dense pixels, all of one type."""
    background = None if background is None else background.to(frames.dtype).contiguous()
    return _Input(frames.contiguous(), background, scale, padded)


def _are_pixels(tensor: Tensor, shape: tuple[int, ...], *dtypes: torch.dtype) -> bool:
    fits = tensor.shape == shape and tensor.is_cpu and tensor.dtype in dtypes
    return fits and not tensor.requires_grad  # the kernel gives pixels no gradient


def _kernel_for(
    frames: Tensor, background: Tensor | None, parameters: list[Tensor], padded: bool
) -> ctypes.CDLL | None:
    shapes = [parameter.shape for parameter in parameters]
    stack, channels = shapes[0][1], [shape[0] for shape in shapes[::2]]
    expected: list[tuple[int, ...]] = []
    for outputs, inputs, size in zip(channels, (stack, *channels), _SIZES, strict=False):
        expected += (outputs, inputs, size, size), (outputs,)
    fits = (
        shapes == expected
        and _are_pixels(frames, (*frames.shape[:1], stack, 84, 84), torch.uint8, torch.float32)
        and frames.shape[0] > 0
        and (not padded or stack * frames.element_size() <= _MOST_PIXEL_BYTES)
        and (background is None or _are_pixels(background, (stack, 84, 84), torch.uint8))
        and compiler.can_read(*parameters)
    )
    if not fits:
        return None
    first, second, third = (*channels, 0)[:3]
    variant = {"PADDED": int(padded), "FLOATS": int(frames.is_floating_point())}
    return compiler.load("convolutions", STACK=stack, C1=first, C2=second, C3=third, **variant)


def _plain(given: _Input, *parameters: Tensor) -> Tensor:
    background = 0 if given.background is None else given.background.float()
    maps = (given.frames.float() - background) * given.scale
    layers = zip(parameters[::2], parameters[1::2], _STRIDES, _PADDINGS, strict=False)
    for weight, bias, stride, padding in layers:
        maps = functional.pad(maps, padding * 2) if given.padded else maps
        maps = functional.conv2d(maps, weight, bias, stride).relu()
    return maps.permute(0, 2, 3, 1).flatten(1)


def _take_workspace(size: int) -> Tensor:
    with suppress(IndexError):
        return _spare_workspaces[size].pop()
    return torch.empty(size, dtype=torch.uint8, device="cpu")


def _give_back(workspace: Tensor) -> None:
    if len(_spare_workspaces) > _SPARE_SIZES:
        _spare_workspaces.clear()
    _spare_workspaces[workspace.numel()].append(workspace)


def _plan(kernel: ctypes.CDLL, given: _Input, parameters: list[Tensor]) -> _Pass:
    batch = given.frames.shape[0]
    workspace = _take_workspace(1024 * kernel.workspace_kilobytes(batch))
    features = parameters[0].new_empty(batch, kernel.features())
    tasks = kernel.plan_forward(
        address(workspace),
        addresses(*parameters),
        address(given.frames),
        None if given.background is None else address(given.background),
        address(features),
        batch,
        ctypes.c_float(given.scale),
    )
    return _Pass(features, workspace, tasks)


def _forward(kernel: ctypes.CDLL, given: _Input, parameters: list[Tensor]) -> _Pass:
    planned: _Pass | None = deferred.claim((kernel, *given, *parameters))
    if planned is None:
        planned = _plan(kernel, given, parameters)
        kernel.forward(address(planned.workspace), torch.get_num_threads())
    return planned


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: ctypes.CDLL, given: _Input, *parameters: Tensor) -> Tensor:
        ctx.kernel, ctx.given = kernel, given
        features, ctx.workspace, _ = _forward(kernel, given, list(parameters))
        ctx.save_for_backward(features, *parameters)
        return features

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (features, *parameters), grad = ctx.saved_tensors, grads[0].contiguous()
        if torch.is_grad_enabled():
            plain = functools.partial(_plain, ctx.given)
            return (None, None, *differentiable_gradients(plain, parameters, grad))
        workspace, ctx.workspace = ctx.workspace, None
        if workspace is None:  # a second backward pass, with retain_graph
            workspace = _forward(ctx.kernel, ctx.given, parameters).workspace
        results = [torch.empty_like(parameter) for parameter in parameters]
        ctx.kernel.backward(
            address(workspace),
            addresses(*parameters),
            address(features),
            address(grad),
            addresses(*results),
            features.shape[0],
            torch.get_num_threads(),
        )
        _give_back(workspace)
        return (None, None, *results)
