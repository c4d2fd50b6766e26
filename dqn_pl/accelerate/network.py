"""Fast twins of `nn.Sequential` and `nn.Linear`. They hold the same layers and the same weights.

`use_kernels` turns a network's own into these, and `print(network)` shows them. A call that the
kernels would not compute exactly, as after an edit or with a hook, runs the plain layers.
"""

import copy
import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.kernels.convolutions import sparse_convolutions
from dqn_pl.accelerate.kernels.geometry import MOST_LAYERS, Convolution
from dqn_pl.accelerate.kernels.linear import sparse_linear
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import QNetwork
from dqn_pl.networks.heads.implicit_quantile import ImplicitQuantileHead
from dqn_pl.networks.noisy import NoisyLinear
from dqn_pl.networks.scaling import Scaling
from dqn_pl.networks.torsos import FlattenPixels

_GLOBAL_HOOKS = [
    getattr(torch_module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]
_NO_PADDING = 0, 0, 0, 0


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


@functools.cache
def _convolution(
    shape: torch.Size, stride: Any, padding: Any, before: tuple[int, ...], *options: Any
) -> Convolution | None:
    outputs, inputs, window, width = shape
    if padding == "valid" or (padding == "same" and window % 2):
        padding = (window // 2 * (padding == "same"),) * 2
    square = window == width and stride[0] == stride[1] and not isinstance(padding, str)
    if not square or options != ((1, 1), 1, "zeros") or min(before) < 0:
        return None
    around = padding[1], padding[1], padding[0], padding[0]
    zeros = tuple(own + more for own, more in zip(around, before, strict=True))
    return Convolution(outputs, inputs, window, stride[0], zeros)


def _leading(layers: list[Any]) -> tuple[tuple[Convolution, ...], list[Tensor], int]:
    """The plain convolutions with a ReLU at the start, their parameters, and the layers covered."""
    found: list[Convolution] = []
    parameters, covered = list[Tensor](), 0
    while len(found) < MOST_LAYERS and covered + 1 < len(layers):
        padded = type(first := layers[covered]) is nn.ZeroPad2d and first.value == 0
        group = layers[covered : covered + 2 + padded]
        conv, before = group[-2], tuple(first.padding) if padded else _NO_PADDING
        if (type(conv), type(group[-1])) != (nn.Conv2d, nn.ReLU) or any(
            map(runs_other_code, group)
        ):
            break
        weight, bias = conv._parameters.get("weight"), conv._parameters.get("bias")
        options = conv.stride, conv.padding, before, conv.dilation, conv.groups, conv.padding_mode
        if weight is None or bias is None or not (plain := _convolution(weight.shape, *options)):
            break
        found.append(plain)
        parameters += weight, bias
        covered += len(group)
    return tuple(found), parameters, covered


class FastConvolutions(nn.Sequential):
    """The kernels compute the convolutions and ReLUs with which it begins."""

    def forward(self, input: Tensor) -> Any:
        floats = input.is_floating_point()
        outputs = self._on_kernels(input, None, 1.0) if floats else None
        return super().forward(input) if outputs is None else outputs  # type: ignore[no-untyped-call]

    def from_pixels(self, observations: Tensor, scaling: Scaling) -> Any:
        """As `self(scaling(observations))`, without turning every byte into a float first."""
        outputs = None
        if type(scaling) is Scaling and not (runs_other_code(scaling) or runs_other_code(self)):
            outputs = self._on_kernels(observations, scaling._buffers["background"], scaling.scale)
        return self(scaling(observations)) if outputs is None else outputs

    def _on_kernels(self, frames: Tensor, background: Tensor | None, scale: float) -> Any:
        if not compiler.can_read() or has_global_hooks():
            return None
        layers: list[Any] = list(self._modules.values())
        served, parameters, covered = _leading(layers)
        maps = (
            sparse_convolutions(frames, background, scale, served, parameters) if served else None
        )
        if maps is None:
            return None
        rest = layers[covered:]
        if rest and type(rest[0]) is FlattenPixels and not runs_other_code(rest[0]):
            outputs, rest = maps.flatten(1), rest[1:]
        else:
            outputs = maps.permute(0, 3, 1, 2).contiguous()
        for layer in rest:
            outputs = layer(outputs)
        return outputs

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = type(self).__bases__[-1]  # pickle cannot name a class that `_twin` made
        return _blank_twin, (plain,), vars(self)


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        outputs = None if self.bias is None else sparse_linear(input, self.weight, self.bias)
        return super().forward(input) if outputs is None else outputs


class FastNoisyLinear(NoisyLinear):
    def forward(self, input: Tensor) -> Tensor:
        bias = self.bias + self.bias_sigma * self.noise[self.in_features :]
        outputs = sparse_linear(input, self.weight, bias, self.weight_sigma, self.noise)
        return super().forward(input) if outputs is None else outputs


_TWINS: dict[type, Any] = {
    nn.Sequential: FastConvolutions,
    nn.Linear: FastLinear,
    NoisyLinear: FastNoisyLinear,
}


def _twin(plain: type) -> Any:
    """A user's subclass of Sequential keeps its own methods."""
    if plain not in _TWINS:
        _TWINS[plain] = type(f"Fast{plain.__name__}", (FastConvolutions, plain), {})
    return _TWINS[plain]


def _blank_twin(plain: type) -> Any:
    return object.__new__(_twin(plain))


def _agree(ours: Tensor | None, plain: Tensor) -> bool:
    if ours is None or ours.shape != plain.shape:
        return False
    return not (ours - plain).abs().max() > 1e-3 * plain.abs().max()


def _is_a_stack(layer: Any, channels: int) -> bool:
    plain = type(layer).forward is nn.Sequential.forward and isinstance(layer, nn.Sequential)
    served = plain and _leading(list(layer))[0]
    return bool(served and served[0].inputs == channels)


@torch.no_grad()
@torch.autocast("cpu", enabled=False)  # type: ignore[untyped-decorator]
def layers_for_kernels(network: QNetwork, spec: Spec, augmented: bool = False) -> list[str]:
    """Builds the kernels for this network, and names the layers that they can take.

    Our own classes may have been edited since the kernels were written, so a random input checks.
    """
    layers, generator = dict(network.named_modules()), torch.Generator()
    stacks = (n for n, layer in layers.items() if _is_a_stack(layer, spec.observation_shape[0]))
    name = next(stacks, "")
    if not (spec.is_image and name.startswith("torso")):
        return []
    served, parameters, covered = _leading(list(stack := layers[name]))
    pixels = torch.randint(256, (1, *spec.observation_shape), generator=generator)
    scaling, given = network.scaling, pixels.to(getattr(torch, spec.dtype))
    fused = name == "torso" and type(scaling) is Scaling and compiler.can_read(*parameters)
    plain = type(scaling).forward(scaling, given) if fused else pixels / 255
    inputs = (given, scaling.background, scaling.scale) if fused else (plain, None, 1.0)
    if (maps := sparse_convolutions(*inputs, served, parameters)) is None:
        return []
    if augmented and sparse_convolutions(given.float(), *inputs[1:], served, parameters) is None:
        return []
    for layer in list(stack)[:covered]:
        plain = layer(plain)
    if not _agree(maps, plain.permute(0, 2, 3, 1)) or not _agree(
        features := maps.flatten(1), FlattenPixels().forward(plain)
    ):
        return []
    if isinstance(network.head, ImplicitQuantileHead):  # its levels make the features dense
        return [name]
    return [name, *(n for n, layer in layers.items() if _can_take(layer, features, generator))]


def _can_take(layer: Any, features: Tensor, generator: torch.Generator) -> bool:
    if type(layer) not in (nn.Linear, NoisyLinear) or layer.in_features != features.shape[1]:
        return False
    plain = copy.copy(layer)  # with noise, which the layer itself may not have drawn yet
    plain._buffers = {
        n: torch.randn(b.shape, generator=generator) for n, b in layer.named_buffers()
    }
    (fast := copy.copy(plain)).__class__ = _twin(type(layer))
    return bool(compiler.load("linear")) and _agree(fast.forward(features), plain.forward(features))


def use_kernels(network: QNetwork, spec: Spec) -> list[str]:
    """Turns the layers that the kernels can take into their fast twins, and names them."""
    names: list[str] = layers_for_kernels(network, spec)
    for layer in map(network.get_submodule, names):
        layer.__class__ = _twin(type(layer))
    return names
