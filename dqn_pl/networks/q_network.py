"""The Q-network, and how a config describes it."""

import functools
import inspect
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn

from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.config.values import ClassSpec
from dqn_pl.envs.spec import Spec
from dqn_pl.networks.fully_connected import LayerPlan
from dqn_pl.networks.heads import HEADS, Head, ScalarHead
from dqn_pl.networks.memory import Memory, build_memory
from dqn_pl.networks.noisy import NoisyLinear
from dqn_pl.networks.scaling import Scaling, build_scaling
from dqn_pl.networks.sizing import built_in_torso
from dqn_pl.networks.sparse_layers import encode_pixels
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class, instantiate


class QNetwork(nn.Module):
    """Raw observations in, Q-values [B, A] out. One with memory is called through `step`."""

    takes_pixels = False  # whether the kernels scale them on their way; see `with_kernels`

    def __init__(
        self, scaling: Scaling, torso: nn.Module, head: Head, memory: Memory | None = None
    ) -> None:
        super().__init__()
        self.scaling, self.torso, self.memory, self.head = scaling, torso, memory, head

    def encode(self, observations: Tensor) -> Tensor:
        """The torso's output, [B, F]."""
        if self.takes_pixels:
            encoded: Tensor = encode_pixels(self.torso, self.scaling, observations)
        else:
            encoded = self.torso(self.scaling(observations))
        return encoded

    def outputs(self, observations: Tensor) -> Any:
        """What the loss trains: the Q-values themselves, or a distribution for each action."""
        return self.head(self._for_the_head(observations, None)[0])

    def forward(self, observations: Tensor) -> Tensor:
        return self.head.q_values(self.outputs(observations))

    def step(self, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Q-values, and the memory's next state. Each episode starts from zeros."""
        remembered, state = self._for_the_head(observations, state)
        return self.head.q_values(self.head(remembered)), state

    def features(self, observations: Tensor, state: Tensor | None = None) -> Tensor:
        """The last hidden layer, [B, H]: what the linear layers that give the outputs are given."""
        inputs: list[Tensor] = []
        whole = not list(self.head.parameters())  # a user's network, which ends in its own layer
        layers = [layer for layer in self.torso.modules() if whole and isinstance(layer, nn.Linear)]
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: inputs.extend(x)))
            encoded, _ = self._for_the_head(observations, state)
        return inputs[-1].flatten(1) if inputs else self.head.last_hidden(encoded)

    def _for_the_head(self, observations: Tensor, state: Tensor | None) -> tuple[Tensor, Any]:
        if self.memory is None:
            return self.encode(observations), state
        if state is None:
            raise InputError("This network has memory, so call step(observations, state).")
        outputs, state = self.memory(self.encode(observations).unsqueeze(1), state)
        return outputs.squeeze(1), state

    def resample_noise(self, generator: torch.Generator | None) -> None:
        """Reaches each layer that has a method of this name. None makes them deterministic."""
        for layer in layers_below(self):
            if resample := getattr(type(layer), "resample_noise", None):
                resample(layer, generator)

    def train(self, mode: bool = True) -> Self:
        """As torch's, which is slow for a network that changes its mode around every update."""
        layers = layers_below(self)
        if any(type(layer).train is not nn.Module.train for layer in layers):
            return super().train(mode)
        for layer in self, *layers:
            vars(layer)["training"] = mode
        return self


def layers_below(parent: nn.Module) -> list[nn.Module]:
    """As `modules()`, less the parent, in a fraction of the time."""
    layers: list[nn.Module] = []
    for layer in parent._modules.values():
        if layer is not None:
            layers += [layer, *layers_below(layer)] if layer._modules else [layer]
    return layers


def build_network(model: ModelConfig, spec: Spec) -> QNetwork:
    memory, hidden_widths = None, list[int]()
    if isinstance(model.network, ClassSpec):
        torso, whole = _own_torso(model, model.network, spec)
    else:
        whole, (torso, hidden_widths) = False, built_in_torso(model.network, model.mlp_hidden, spec)
    if whole:
        head: Head = ScalarHead(nn.Identity(), squared=model.loss == "squared")
    else:
        width = _output_shape(torso, spec)[1]
        if model.memory:
            memory, width = build_memory(model, width), model.memory_width
        head = _head(model, [width, *hidden_widths], spec.num_actions)
    convolutional = isinstance(model.network, str) and isinstance(torso, nn.Sequential)
    network = QNetwork(build_scaling(spec, model.center_input, convolutional), torso, head, memory)
    return network.apply(_glorot) if model.init == "glorot" else network


def _head(model: ModelConfig, widths: list[int], num_actions: int) -> Head:
    plan = LayerPlan(
        widths,
        num_actions,
        functools.partial(NoisyLinear, sigma=model.noisy_sigma) if model.noisy else nn.Linear,
        model.layer_norm,
        model.dueling,
        model.dueling_shares_hidden,
    )
    return HEADS[model.head](plan, model)


@torch.no_grad()
def _output_shape(layers: nn.Module, spec: Spec) -> tuple[int, ...]:
    shape = tuple(layers.eval()(torch.zeros(2, *spec.observation_shape)).shape)
    layers.train()
    return shape


def _glorot(layer: nn.Module) -> None:
    """Otherwise layers keep torch's initialisation, which is the papers': U(+-1/sqrt(fan_in))."""
    if isinstance(layer, nn.Conv2d | nn.Linear) and not isinstance(layer, NoisyLinear):
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def _own_torso(model: ModelConfig, own: ClassSpec, spec: Spec) -> tuple[nn.Module, bool]:
    """A class that takes `num_actions` is the whole network; any other is a torso for our head."""
    wanted = inspect.signature(import_class(own.class_path)).parameters
    offered = {"observation_shape": spec.observation_shape, "num_actions": spec.num_actions}
    arguments = {name: value for name, value in offered.items() if name in wanted}
    network = instantiate(own.class_path, **{**arguments, **own.init_args})
    try:
        shape = _output_shape(network, spec)
    except Exception as error:
        raise InputError(
            f"{own.class_path} fails on observations of shape {spec.observation_shape}: {error}"
        ) from error
    whole = "num_actions" in wanted
    if len(shape) != 2 or (whole and shape[1] != spec.num_actions):
        expected = spec.num_actions if whole else "features"
        raise InputError(f"{own.class_path} should return [2, {expected}], not {list(shape)}.")
    if model.layer_norm:
        raise InputError("model.layer_norm cannot reach into your own network: set it to false.")
    if whole and (model.dueling or model.noisy or model.memory or model.head != "scalar"):
        raise InputError(
            "model.dueling, model.noisy, model.memory and model.head need a network that returns"
            f" features. {own.class_path} takes num_actions, so it returns Q-values."
        )
    return network, whole
