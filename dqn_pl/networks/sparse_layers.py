"""`with_kernels`: layers that hold a network's own weights, and compute them on the kernels.

Each call looks at the layers as they are then. Whatever the kernels would not compute exactly, as
after an edit or under a hook, is left to the plain layers.
"""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from dqn_pl.kernels.functions import Screens, sparse_convolutions, sparse_linear
from dqn_pl.kernels.jit import switched_off
from dqn_pl.kernels.workspace import Convolution
from dqn_pl.networks.noisy import NoisyLinear
from dqn_pl.networks.scaling import Scaling
from dqn_pl.networks.torsos import FlattenPixels

if TYPE_CHECKING:
    from dqn_pl.networks.q_network import QNetwork

_FEWEST_WEIGHTS = 2**17  # in a linear layer; torch is as fast on a smaller one
_NO_PADDING = 0, 0, 0, 0
_GLOBAL_HOOKS = [
    getattr(torch_module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]


def has_global_hooks() -> bool:
    return any(_GLOBAL_HOOKS)


def runs_other_code(layer: nn.Module) -> bool:
    """Whether calling it does more than its class's `forward`."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
    )


def _can_read(*tensors: Tensor) -> bool:
    """Whether these are float32 in main memory, and torch is not recording a graph."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    if torch._C._are_functorch_transforms_active() or switched_off():
        return False
    return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


# Convolutions


@functools.cache
def _as_convolution(
    shape: torch.Size, stride: Any, padding: Any, before: tuple[int, ...], *options: Any
) -> Convolution | None:
    outputs, inputs, window, width = shape
    if padding == "valid":
        padding = 0, 0
    elif padding == "same" and window % 2:
        padding = window // 2, window // 2
    square = window == width and stride[0] == stride[1] and not isinstance(padding, str)
    if not square or options != ((1, 1), 1, "zeros") or min(before) < 0:
        return None
    around = padding[1], padding[1], padding[0], padding[0]
    zeros = tuple(own + more for own, more in zip(around, before, strict=True))
    return Convolution(outputs, inputs, window, stride[0], zeros)


def _leading(layers: list[Any]) -> tuple[tuple[Convolution, ...], list[Tensor], list[Any]]:
    """The plain convolutions with a ReLU at the start, their parameters, and the other layers."""
    found: list[Convolution] = []
    parameters: list[Tensor] = []
    while len(layers) >= 2:
        padded = type(layers[0]) is nn.ZeroPad2d and layers[0].value == 0
        group = layers[: 3 if padded else 2]
        conv, before = group[-2], tuple(layers[0].padding) if padded else _NO_PADDING
        is_plain = (type(conv), type(group[-1])) == (nn.Conv2d, nn.ReLU)
        if not is_plain or any(map(runs_other_code, group)):
            break
        weight, bias = conv._parameters.get("weight"), conv._parameters.get("bias")
        if weight is None or bias is None or bias.shape != weight.shape[:1]:
            break
        options = conv.stride, conv.padding, before, conv.dilation, conv.groups, conv.padding_mode
        if not (convolution := _as_convolution(weight.shape, *options)):
            break
        found.append(convolution)
        parameters += weight, bias
        layers = layers[len(group) :]
    return tuple(found), parameters, layers


@functools.cache
def _fit_together(convolutions: tuple[Convolution, ...], shape: torch.Size) -> bool:
    """If they do not, torch says why."""
    if len(shape) != 3:
        return False
    channels, *sides = shape
    for convolution in convolutions:
        sides = [*convolution.sides(*sides)]
        if convolution.inputs != channels or min(sides) < 1:
            return False
        channels = convolution.outputs
    return bool(convolutions)


def _are_pixels(tensor: Tensor) -> bool:
    readable = tensor.is_cpu and tensor.dtype in (torch.uint8, torch.float32) and tensor.numel() > 0
    return readable and not tensor.requires_grad  # the kernels give pixels no gradient


def _on_kernels(stack: nn.Module, pixels: Tensor, background: Tensor | None, scale: float) -> Any:
    """The stack's output for `(pixels - background) * scale`, or None to leave it to torch."""
    if not _can_read() or has_global_hooks() or not _are_pixels(pixels):
        return None
    convolutions, parameters, rest = _leading(list(stack._modules.values()))
    if not (_fit_together(convolutions, pixels.shape[1:]) and _can_read(*parameters)):
        return None
    if background is not None:
        if not _are_pixels(background) or background.shape != pixels.shape[1:]:
            return None
        if background.dtype != pixels.dtype:
            pixels, background = pixels.float(), background.float()
    outputs = sparse_convolutions(Screens(pixels, background, scale), convolutions, parameters)
    if rest and type(rest[0]) is FlattenPixels and not runs_other_code(rest[0]):
        outputs, rest = outputs.flatten(1), rest[1:]
    else:
        outputs = outputs.permute(0, 3, 1, 2).contiguous()
    for layer in rest:
        outputs = layer(outputs)
    return outputs


class SparseSequential(nn.Sequential):
    """The kernels compute the convolutions and ReLUs with which it begins."""

    def forward(self, input: Tensor) -> Any:
        outputs = _on_kernels(self, input, None, 1.0) if input.is_floating_point() else None
        return super().forward(input) if outputs is None else outputs  # type: ignore[no-untyped-call]


def _is_a_sequence(layer: nn.Module) -> bool:
    return type(layer).forward in (nn.Sequential.forward, SparseSequential.forward)


def encode_pixels(torso: nn.Module, scaling: Scaling, observations: Tensor) -> Any:
    """As `torso(scaling(observations))`, without turning every byte into a float first."""
    is_plain = type(scaling) is Scaling and _is_a_sequence(torso)
    outputs = None
    if is_plain and not (runs_other_code(scaling) or runs_other_code(torso)):
        outputs = _on_kernels(torso, observations, scaling.background, scaling.scale)
    return torso(scaling(observations)) if outputs is None else outputs


# Linear layers


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None and _can_read(x, weight, bias):
        fits = x.dim() == 2 and weight.shape == (*bias.shape, x.shape[1])
        if fits and x.numel():
            return sparse_linear(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


class SparseLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _linear(input, self.weight, self.bias)


class SparseNoisyLinear(NoisyLinear):
    linear = staticmethod(_linear)


# Fitting them


def _begins_with_a_convolution(layer: nn.Module) -> bool:
    return _is_a_sequence(layer) and bool(_leading(list(layer._modules.values()))[0])


def _sparse_kind(layer: Any) -> type[nn.Module] | None:
    if type(layer) is nn.Sequential and _begins_with_a_convolution(layer):
        return SparseSequential
    if type(layer) in (nn.Linear, NoisyLinear) and layer.weight.numel() >= _FEWEST_WEIGHTS:
        return SparseLinear if type(layer) is nn.Linear else SparseNoisyLinear
    return None


def with_kernels(network: "QNetwork") -> "QNetwork":
    """Puts sparse layers in the place of plain ones, if the torso has convolutions for them.

    Of the convolutions, they take the first stack alone, since only pixels need no gradient.
    """
    first = next(filter(_begins_with_a_convolution, network.torso.modules()), None)
    if first is None:
        return network
    network.takes_pixels = True
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            kind = _sparse_kind(layer)
            if kind and (kind is not SparseSequential or layer is first):
                sparse = kind.__new__(kind)
                vars(sparse).update(vars(layer))  # its weights, settings and hooks
                parent.add_module(name, sparse)
    return network


def leaves_little_to_torch(network: "QNetwork", trained: Iterable[Tensor]) -> bool:
    """Whether the kernels take every convolution, and nine tenths of all the trained weights."""
    taken: set[Tensor] = set()
    for layer in map(network.get_submodule, layers_on_kernels(network)):
        is_linear = isinstance(layer, nn.Linear)
        taken.update(layer.parameters() if is_linear else _leading(list(layer.children()))[1])
    left = [weight for weight in trained if weight not in taken]
    is_little = 9 * sum(map(Tensor.numel, left)) < sum(map(Tensor.numel, taken))
    return is_little and all(weight.dim() <= 2 for weight in left)


def layers_on_kernels(network: "QNetwork") -> list[str]:
    kinds = SparseSequential | SparseLinear | SparseNoisyLinear
    names = [name for name, layer in network.named_modules() if isinstance(layer, kinds)]
    if network.takes_pixels and _begins_with_a_convolution(network.torso):
        names = list(dict.fromkeys(["torso", *names]))
    return [] if switched_off() else names
