"""Descriptions of a network, to tell whether code has changed it."""

from typing import Any

from torch import nn


def _class_name(layer: nn.Module) -> str:
    """A fast twin counts as the class that it stands in for."""
    return next(k.__name__ for k in type(layer).__mro__ if ".accelerate." not in k.__module__)


def classes(network: nn.Module) -> dict[str, str]:
    return {n: _class_name(layer) for n, layer in network.named_modules(remove_duplicate=False)}


def structure(network: nn.Module) -> list[Any]:
    return [classes(network), {name: w.shape for name, w in network.state_dict().items()}]


def forward_hooks(network: nn.Module) -> int:
    return sum(
        len(layer._forward_hooks) + len(layer._forward_pre_hooks) for layer in network.modules()
    )


def settings(network: nn.Module) -> list[Any]:
    """The structure, and each layer's plain attributes, replaced methods and forward hooks."""
    plain = int, float, str, tuple
    attributes = [
        {k: callable(v) or v for k, v in vars(layer).items() if callable(v) or isinstance(v, plain)}
        | {"training": None}
        for layer in network.modules()
    ]
    return [*structure(network), attributes, forward_hooks(network)]
