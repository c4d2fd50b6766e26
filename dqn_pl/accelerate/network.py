"""Fits the C kernels onto a Q-network, for as long as they compute what its layers would.

The network is inspected at every call. A changed layer, a hook, a parametrisation or a frozen
weight sends that call through the layers themselves.
"""

import copy
import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.kernels.convolutions import begin_convolutions, sparse_convolutions
from dqn_pl.accelerate.kernels.layout import store_packed
from dqn_pl.accelerate.kernels.linear import is_supported, sparse_linear
from dqn_pl.networks import QNetwork
from dqn_pl.networks.noisy import NoisyLinear
from dqn_pl.networks.q_network import layers_below
from dqn_pl.networks.scaling import Scaling
from dqn_pl.networks.torsos import FlattenPixels


def _convolution(channels: int, size: int, stride: int) -> list[tuple[Any, ...]]:
    plain = (0, 0), (1, 1), 1, True  # no padding, dilation or groups; a bias
    return [(nn.Conv2d, channels, (size, size), (stride, stride), *plain), (nn.ReLU,)]


def _padding(before: int, after: int) -> tuple[Any, ...]:
    return nn.ZeroPad2d, (before, after, before, after), 0.0


_FLATTEN = (FlattenPixels,)
_FIRST, _SECOND, _THIRD = _convolution(32, 8, 4), _convolution(64, 4, 2), _convolution(64, 3, 1)
# The torsos that the kernels were written for, and whether each is padded.
_TORSOS = {
    (*_convolution(16, 8, 4), *_convolution(32, 4, 2), _FLATTEN): False,
    (*_FIRST, *_SECOND, *_THIRD, _FLATTEN): False,
    (_padding(2, 2), *_FIRST, _padding(1, 2), *_SECOND, _padding(1, 1), *_THIRD, _FLATTEN): True,
}
_GLOBAL_HOOKS = [
    getattr(torch_module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]


class _Torso(NamedTuple):
    """The arguments of `sparse_convolutions`, after the frames."""

    background: Tensor | None
    scale: float
    parameters: list[Tensor]  # weight, bias, weight, ...
    padded: bool


# These run at every step, so they read `_modules` and `_parameters`: attributes take far longer.


def _signature(layer: Any) -> tuple[Any, ...]:
    kind = type(layer)  # a parametrisation changes it
    if kind is nn.Conv2d:
        window = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
        weight, bias = layer._parameters.get("weight"), layer._parameters.get("bias")
        return kind, None if weight is None else weight.shape[0], *window, bias is not None
    return (kind, tuple(layer.padding), layer.value) if kind is nn.ZeroPad2d else (kind,)


def _recognise(network: QNetwork) -> _Torso | None:
    torso, scaling = network._modules.get("torso"), network._modules.get("scaling")
    if type(torso) is not nn.Sequential or type(scaling) is not Scaling:
        return None
    layers = torso._modules.values()
    padded = _TORSOS.get(tuple(map(_signature, layers)))
    if padded is None:
        return None
    convolutions: list[Any] = [layer._parameters for layer in layers if type(layer) is nn.Conv2d]
    parameters = [own[name] for own in convolutions for name in ("weight", "bias")]
    return _Torso(scaling._buffers.get("background"), scaling.scale, parameters, padded)


def runs_other_code(layer: nn.Module) -> bool:
    """Whether calling it does more than its class's `forward`, or its weights are computed."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
        or "parametrizations" in layer._modules
    )


def has_global_hooks() -> bool:
    return any(_GLOBAL_HOOKS)


def own_weights(layers: list[nn.Module]) -> list[nn.Parameter]:
    return [w for layer in layers for w in layer._parameters.values() if w is not None]


def _linear(layer: Any, features: Tensor) -> Tensor | None:
    if type(layer) is nn.Linear:
        return sparse_linear(features, layer.weight, layer.bias)
    bias = layer.bias + layer.bias_sigma * layer.noise[layer.in_features :]
    return sparse_linear(features, layer.weight, bias, layer.weight_sigma, layer.noise)


def _linear_after(features: Tensor, layer: nn.Linear, input: Tensor) -> Tensor:
    """The kernel gives a zero no gradient, which is right only straight after the ReLU."""
    outputs = _linear(layer, input) if input is features else None
    return type(layer).forward(layer, input) if outputs is None else outputs


def _reading(layers: list[nn.Module], width: int) -> list[nn.Linear]:
    """The linear layers that may take the torso's features, in a shape that the kernel has."""
    linear: list[Any] = [layer for layer in layers if type(layer) in (nn.Linear, NoisyLinear)]
    return [
        layer
        for layer in linear
        if layer.in_features == width
        and layer.bias is not None
        and is_supported(width, layer.out_features)
    ]


def _plain_torso(network: QNetwork, layers: list[nn.Module]) -> _Torso | None:
    return None if has_global_hooks() or any(map(runs_other_code, layers)) else _recognise(network)


def begin_pass(network: QNetwork, observations: Tensor) -> None:
    """Starts the convolutions of a call that is likely to come, if the kernels would serve it."""
    if torso := _plain_torso(network, list(layers_below(network))):
        begin_convolutions(observations, *torso)


class KernelOutputs:
    """Stands in for `QNetwork.outputs` on one network."""

    def __init__(self, network: QNetwork) -> None:
        self._network = network

    def __call__(self, observations: Tensor) -> Any:
        network = self._network
        if not compiler.can_read() or torch._C._are_functorch_transforms_active():
            return QNetwork.outputs(network, observations)
        layers = list(layers_below(network))
        torso = _plain_torso(network, layers)
        if (
            not torso
            or (torch.is_grad_enabled() and not all(w.requires_grad for w in own_weights(layers)))
            or (features := sparse_convolutions(observations, *torso)) is None
        ):
            return QNetwork.outputs(network, observations)
        first_layers = _reading(layers, features.shape[1])
        for layer in first_layers:
            vars(layer)["forward"] = functools.partial(_linear_after, features, layer)
        try:
            return network.head(features)
        finally:
            for layer in first_layers:
                vars(layer).pop("forward", None)


def _agree(ours: Tensor | None, plain: Tensor) -> bool:
    if ours is None or ours.shape != plain.shape:
        return False
    return not (ours - plain).abs().max() > 1e-3 * plain.abs().max()


@torch.no_grad()
@torch.autocast("cpu", enabled=False)  # type: ignore[untyped-decorator]
def layers_for_kernels(network: QNetwork, pixels: torch.dtype = torch.uint8) -> list[nn.Module]:
    """Builds the kernels for this network, and returns the layers that they can serve, if any.

    Classes are recognised by name, so a random input checks that their source is unchanged.
    """
    torso = _recognise(network)
    if not torso or type(network).outputs is not QNetwork.outputs:
        return []
    generator, shape = torch.Generator(), (1, torso.parameters[0].shape[1], 84, 84)
    plain = torch.randint(256, shape, dtype=pixels, generator=generator)
    features = sparse_convolutions(plain, *torso)
    if features is None:
        return []
    for layer in network.scaling, *network.torso.children():
        plain = type(layer).forward(layer, plain)
    first_layers = _reading(list(layers_below(network)), features.shape[1])
    for first in first_layers:
        probed = copy.copy(first)  # with noise, which the layer itself may not have drawn yet
        probed._buffers = {
            name: torch.randn(buffer.shape, generator=generator)
            for name, buffer in first.named_buffers()
        }
        if not _agree(_linear(probed, features), type(first).forward(probed, features)):
            return []
    return [network.torso, *first_layers] if _agree(features, plain) else []


def fit_kernels(network: QNetwork) -> bool:
    """Whether the kernels now serve this network. Its weights are stored in their order."""
    if "outputs" in vars(network):  # fitted already, or replaced by the user
        return isinstance(vars(network)["outputs"], KernelOutputs)
    served = layers_for_kernels(network)
    for layer in served:
        store_packed(layer)
    if served:
        vars(network)["outputs"] = KernelOutputs(network)
    return bool(served)
