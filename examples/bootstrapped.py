"""Bootstrapped DQN with randomised priors (Osband et al. 2018, arXiv 1806.03335).

An ensemble of networks disagrees wherever there is no data. One member plays each whole episode,
so the agent goes far out of its way to see whether that member is right.

    dqn-pl fit --config examples/bootstrapped.yaml
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

import dqn_pl


class Members(nn.Module):
    """Several small networks at once: [B, F] in, and [B, actions, members] out."""

    def __init__(self, members: int, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(members, a, b) / a**0.5 for a, b in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, width) for width in widths[1:])

    def forward(self, inputs: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = (inputs.relu() if layer else inputs) @ weight + bias
        return inputs.permute(1, 2, 0)


class Ensemble(dqn_pl.Head):
    def __init__(self, prior_scale: float, *sizes: int) -> None:
        super().__init__()
        self.learned, self.prior = Members(*sizes), Members(*sizes).requires_grad_(False)
        self.prior_scale = prior_scale

    def forward(self, features: Tensor) -> Tensor:
        return self.learned(features) + self.prior_scale * self.prior(features)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(2)

    def loss(self, outputs: Tensor, next_outputs: Tensor, _: Tensor, batch: dqn_pl.Batch) -> tuple:
        """Each member has its own target, and learns from its own half of the steps."""
        targets = batch.rewards[:, None] + batch.discounts[:, None] * next_outputs.amax(1)
        errors = targets - outputs[range(len(outputs)), batch.actions]
        return (batch.extras["mask"] * errors.square()).sum(1), errors.abs().mean(1)


class OneMemberAnEpisode(dqn_pl.Policy):
    def begin_episode(self) -> dict:
        return {"draw": np.random.rand()}

    def __call__(self, observations: np.ndarray, state: Mapping) -> dqn_pl.Decision:
        q = self.network.outputs(self.tensor(observations)).numpy(force=True)
        if not self.training:
            return dqn_pl.Decision(q.mean(2))
        own = q[range(len(q)), :, (state["draw"] * q.shape[2]).astype(int)]
        return dqn_pl.Decision(own, extras={"mask": np.random.rand(len(q), q.shape[2]) < 0.5})


class Bootstrapped(dqn_pl.DQNModule):
    def build_network(self) -> dqn_pl.QNetwork:
        network, (inputs,) = super().build_network(), self.spec.observation_shape
        network.head = Ensemble(3.0, 20, inputs, 50, 50, self.spec.num_actions)
        return network

    def build_policy(self) -> dqn_pl.Policy:
        return OneMemberAnEpisode(self.online)
