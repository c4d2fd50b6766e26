"""Acting with a small network in NumPy. For a few vectors, torch's own overhead is all the cost."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.network import has_global_hooks, runs_other_code
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import QNetwork
from dqn_pl.networks.fully_connected import FullyConnected
from dqn_pl.networks.heads import ScalarHead
from dqn_pl.networks.scaling import Scaling

Values = Callable[[np.ndarray], np.ndarray | None]
_MOST_WEIGHTS = 200_000


def _weights(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    own = layer._parameters
    return own["weight"].data.numpy(), own["bias"].data.numpy()


def _linear(layer: Any, inputs: np.ndarray) -> Any:
    weight, bias = _weights(layer)
    return inputs.dot(weight.T) + bias


def _layer_norm(layer: Any, inputs: np.ndarray) -> Any:
    (weight, bias), width = _weights(layer), inputs.shape[1]
    centred = inputs - inputs.sum(1, keepdims=True) / width
    variance = (centred * centred).sum(1, keepdims=True) / width
    return centred / np.sqrt(variance + layer.eps) * weight + bias


def _in_turn(layer: Any, inputs: np.ndarray) -> Any:
    for child in layer._modules.values():
        inputs = _run(child, inputs)
    return inputs


_RULES: dict[type, Callable[[Any, np.ndarray], Any]] = {
    **dict.fromkeys((QNetwork, ScalarHead, FullyConnected, nn.Sequential), _in_turn),
    Scaling: lambda layer, inputs: inputs if layer.scale == 1 else inputs * layer.scale,
    nn.Flatten: lambda _, inputs: inputs,
    nn.Linear: _linear,
    nn.LayerNorm: _layer_norm,
    nn.ReLU: lambda _, inputs: np.maximum(inputs, 0),
}


def _run(layer: nn.Module, inputs: np.ndarray) -> Any:
    if runs_other_code(layer):
        raise LookupError
    return _RULES[type(layer)](layer, inputs)


def _values(network: QNetwork, observations: np.ndarray) -> np.ndarray | None:
    try:
        with np.errstate(all="ignore"):  # a divergence is reported elsewhere
            return None if has_global_hooks() else _run(network, observations)
    except (LookupError, AttributeError, TypeError):  # a layer that is not plain, or not on the CPU
        return None


@torch.no_grad()
def numpy_values(network: QNetwork, spec: Spec) -> Values | None:
    """A function for its Q-values, which gives None whenever the network is no longer plain."""
    is_small = sum(weight.numel() for weight in network.parameters()) <= _MOST_WEIGHTS
    if compiler.switched_off() or not is_small or spec.is_image or spec.dtype != "float32":
        return None
    # Our own classes may have been edited since the rules above were written.
    probe = np.random.default_rng(0).normal(size=(3, *spec.observation_shape)).astype(np.float32)
    if network.scaling.background is not None or (ours := _values(network, probe)) is None:
        return None
    agrees = np.allclose(ours, network(torch.from_numpy(probe)).numpy(), rtol=1e-3, atol=1e-5)
    return functools.partial(_values, network) if agrees else None
