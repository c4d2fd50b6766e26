"""The fully connected layers inside a head: features [B, F] in, outputs [B, A, K] out.

If K is None, the outputs are [B, A].
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class LayerPlan:
    """Everything about these layers except K, the outputs for each action, which the head knows."""

    widths: list[int]  # of the features, then of each hidden layer
    num_actions: int
    linear: Callable[[int, int], nn.Linear] = nn.Linear
    layer_norm: bool = False
    dueling: bool = False
    dueling_shares_hidden: bool = False

    def build(self, outputs_per_action: int | None) -> nn.Module:
        return (Dueling if self.dueling else FullyConnected)(self, outputs_per_action)

    def hidden_layers(self) -> nn.Sequential:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(self.widths):
            norm = [nn.LayerNorm(outputs)] if self.layer_norm else []
            layers += [self.linear(inputs, outputs), *norm, nn.ReLU()]
        return nn.Sequential(*layers)


class FullyConnected(nn.Module):
    def __init__(self, plan: LayerPlan, outputs_per_action: int | None) -> None:
        super().__init__()
        self.outputs_per_action = outputs_per_action
        self.hidden = plan.hidden_layers()
        self.actions = plan.linear(plan.widths[-1], plan.num_actions * (outputs_per_action or 1))

    def forward(self, features: Tensor) -> Tensor:
        return self._output(self.actions, self.hidden(features))

    def last_hidden(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.hidden(features)
        return hidden

    def _output(self, layer: nn.Module, hidden: Tensor) -> Tensor:
        # bfloat16 keeps three digits, fewer than it takes to tell two actions' values apart.
        if not hidden.is_meta and torch.is_autocast_enabled(hidden.device.type):
            with torch.autocast(hidden.device.type, enabled=False):
                return self._output(layer, hidden.float())
        outputs: Tensor = layer(hidden)
        if self.outputs_per_action is None:
            return outputs
        return torch.unflatten(outputs, 1, (-1, self.outputs_per_action))


class Dueling(FullyConnected):
    """A stream for the state's value and one for the advantages (Wang et al. 2016, eq. 9)."""

    def __init__(self, plan: LayerPlan, outputs_per_action: int | None) -> None:
        super().__init__(plan, outputs_per_action)
        self.value_hidden = None if plan.dueling_shares_hidden else plan.hidden_layers()
        self.value = plan.linear(plan.widths[-1], outputs_per_action or 1)

    def last_hidden(self, features: Tensor) -> Tensor:
        streams = filter(None, (self.hidden, self.value_hidden))
        return torch.cat([stream(features) for stream in streams] or [features], 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features)
        advantages = self._output(self.actions, hidden)
        if self.value_hidden is not None:
            hidden = self.value_hidden(features)
        return self._output(self.value, hidden) + advantages - advantages.mean(1, keepdim=True)
