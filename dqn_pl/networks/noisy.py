"""Noisy networks (Fortunato et al. 2018)."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class NoisyLinear(nn.Linear):
    """A linear layer with learned, factorised Gaussian noise (the paper's section 3).

    The noise is zero until it is resampled, so a fresh or loaded layer uses the mean weights.
    """

    noise: Tensor
    linear: Any = staticmethod(functional.linear)

    def __init__(self, inputs: int, outputs: int, sigma: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / math.sqrt(inputs)))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma / math.sqrt(inputs)))
        self.register_buffer("noise", torch.zeros(inputs + outputs), persistent=False)

    def resample_noise(self, generator: torch.Generator | None) -> None:
        if generator is None:
            self.noise.zero_()
        else:
            normal = torch.randn(len(self.noise), generator=generator)
            self.noise.copy_(normal.sign() * normal.abs().sqrt())

    def forward(self, input: Tensor) -> Tensor:
        # Scaling inputs and outputs equals perturbing the weights by the noises' outer product.
        noise_in, noise_out = self.noise[: self.in_features], self.noise[self.in_features :]
        perturbation: Tensor = self.linear(input * noise_in, self.weight_sigma, self.bias_sigma)
        mean: Tensor = self.linear(input, self.weight, self.bias)
        return mean + perturbation * noise_out
