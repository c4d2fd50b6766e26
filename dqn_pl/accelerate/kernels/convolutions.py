"""A stack of convolutions, computed only where screens differ (see convolutions.c)."""

import ctypes
import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dqn_pl.accelerate.kernels import compiler, geometry
from dqn_pl.accelerate.kernels.compiler import address, addresses
from dqn_pl.accelerate.kernels.geometry import Convolution
from dqn_pl.accelerate.kernels.second_order import differentiable_gradients

_LARGEST_PASS = 128  # samples without a gradient; on Atari each takes 400 kB of workspace
_SPARE_SIZES = 3  # an update's and the actor's, and one more
# By size, the workspaces that were used last. Their pages are mapped and cached.
_spare_workspaces: defaultdict[int, deque[Tensor]] = defaultdict(lambda: deque(maxlen=2))


class _Call(NamedTuple):
    kernel: ctypes.CDLL
    layers: tuple[Convolution, ...]
    last: geometry.Level
    frames: Tensor
    background: Tensor | None
    scale: float


def sparse_convolutions(
    frames: Tensor,
    background: Tensor | None,
    scale: float,
    layers: tuple[Convolution, ...],
    parameters: Sequence[Tensor],
) -> Tensor | None:
    """Maps [B, H, W, C] of `(frames - background) * scale`, from [weight, bias, ...].

    None leaves it for torch to do.
    """
    shape = tuple(frames.shape[1:])
    fits = (
        _are_pixels(frames)
        and len(shape) == 3
        and (background is None or (_are_pixels(background) and background.shape == shape))
        and compiler.can_read(*parameters)
        and (pool := compiler.load("pool"))
        and (plan := _plan(shape, layers, pool))
        and [parameter.shape for parameter in parameters] == plan[2]
    )
    if not fits:
        return None
    if background is not None and background.dtype != frames.dtype:
        frames, background = frames.float(), background.float()
    constants, last, _ = plan  # type: ignore[misc]
    kernel = compiler.load("convolutions", *constants, f"FLOATS={int(frames.is_floating_point())}")
    if kernel is None:
        return None
    background = background if background is None else background.contiguous()
    call = _Call(kernel, layers, last, frames.contiguous(), background, scale)
    dense = [parameter.contiguous() for parameter in parameters]
    if torch.is_grad_enabled():
        maps: Tensor = _Convolutions.apply(call, *dense)  # type: ignore[no-untyped-call]
    elif frames.shape[0] > _LARGEST_PASS:
        parts = call.frames.split(_LARGEST_PASS)
        maps = torch.cat([_infer(call._replace(frames=part), dense) for part in parts])
    else:
        maps = _infer(call, dense)
    return maps if last.channels == last.outputs else maps[..., : last.outputs]


def _are_pixels(tensor: Tensor) -> bool:
    readable = tensor.is_cpu and tensor.dtype in (torch.uint8, torch.float32) and tensor.numel() > 0
    return readable and not tensor.requires_grad  # the kernel gives pixels no gradient


@functools.cache
def _plan(
    shape: tuple[int, ...], layers: tuple[Convolution, ...], pool: ctypes.CDLL
) -> tuple[list[str], geometry.Level, list[tuple[int, ...]]] | None:
    """The kernel's macros, its last level, and the shapes that its parameters must have."""
    levels = geometry.levels_of(shape, layers, ctypes.c_int.in_dll(pool, "lanes").value)
    constants, shapes, inputs = geometry.constants(shape, layers[0], levels), [], shape[0]
    for outputs, _, window, *_ in layers:
        shapes += [(outputs, inputs, window, window), (outputs,)]
        inputs = outputs
    if constants is None or [layer.inputs for layer in layers] != [s[1] for s in shapes[::2]]:
        return None
    return [f"{name}={value}" for name, value in constants.items()], levels[-1], shapes


def _plain(call: _Call, *parameters: Tensor) -> Tensor:
    background = 0 if call.background is None else call.background.float()
    maps = (call.frames.float() - background) * call.scale
    for layer, weight, bias in zip(call.layers, parameters[::2], parameters[1::2], strict=True):
        maps = functional.conv2d(functional.pad(maps, layer.padding), weight, bias, layer.stride)
        maps = maps.relu()
    return functional.pad(maps.permute(0, 2, 3, 1), (0, call.last.channels - call.last.outputs))


def _take_workspace(size: int) -> Tensor:
    with suppress(IndexError):
        return _spare_workspaces[size].pop()
    return torch.empty(size, dtype=torch.uint8, device="cpu")


def _give_back(workspace: Tensor) -> None:
    if len(_spare_workspaces) > _SPARE_SIZES:
        _spare_workspaces.clear()
    _spare_workspaces[workspace.numel()].append(workspace)


def _forward(call: _Call, parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The maps, and the workspace that the backward pass needs."""
    batch = call.frames.shape[0]
    workspace = _take_workspace(1024 * call.kernel.workspace_kilobytes(batch))
    maps = parameters[0].new_empty(batch, *call.last[:3])
    call.kernel.forward(
        address(workspace),
        addresses(*parameters),
        address(maps),
        batch,
        torch.get_num_threads(),
        address(call.frames),
        None if call.background is None else address(call.background),
        ctypes.c_float(call.scale),
    )
    return maps, workspace


def _infer(call: _Call, parameters: Sequence[Tensor]) -> Tensor:
    maps, workspace = _forward(call, parameters)
    _give_back(workspace)
    return maps


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *parameters: Tensor) -> Tensor:
        ctx.call = call
        maps, ctx.workspace = _forward(call, parameters)
        ctx.save_for_backward(maps, *parameters)
        return maps

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (maps, *parameters), grad = ctx.saved_tensors, grads[0].contiguous()
        if torch.is_grad_enabled():
            plain = functools.partial(_plain, ctx.call)
            return (None, *differentiable_gradients(plain, parameters, grad))
        workspace, ctx.workspace = ctx.workspace, None
        if workspace is None:  # a second backward pass, with retain_graph
            _, workspace = _forward(ctx.call, parameters)
        results = [torch.empty_like(parameter) for parameter in parameters]
        sizes = maps.shape[0], torch.get_num_threads()
        ctx.call.kernel.backward(
            address(workspace), addresses(*results), address(maps), *sizes, address(grad)
        )
        _give_back(workspace)
        return (None, *results)
