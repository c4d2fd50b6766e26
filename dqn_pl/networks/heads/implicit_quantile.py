"""IQN (Dabney et al. 2018, arXiv 1806.06923): a return's quantiles at levels drawn at random."""

import torch
from torch import Tensor, nn

from dqn_pl.networks.fully_connected import LayerPlan
from dqn_pl.networks.heads.quantile import QuantileHead, Quantiles


class ImplicitQuantileHead(QuantileHead):
    """In training, each pass draws its own levels. A finished agent uses evenly spaced ones."""

    capturable = False  # as a CUDA graph: it draws its levels on the host
    frequencies: Tensor

    def __init__(self, plan: LayerPlan, count: int, huber_threshold: float, cosines: int) -> None:
        super().__init__(plan.build(1), count, huber_threshold)
        self.embedding = nn.Sequential(nn.Linear(cosines, plan.widths[0]), nn.ReLU())
        frequencies = torch.pi * torch.arange(1, cosines + 1)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self._generator: torch.Generator | None = None

    def resample_noise(self, generator: torch.Generator | None) -> None:
        self._generator = generator

    def _at_levels(self, features: Tensor, levels: Tensor) -> Tensor:
        """Eq. 4: [B N, F]."""
        embedded: Tensor = self.embedding((levels.unsqueeze(2) * self.frequencies).cos())
        return (features.unsqueeze(1) * embedded).flatten(0, 1)

    def last_hidden(self, features: Tensor) -> Tensor:
        """Its mean over the levels."""
        hidden = super().last_hidden(self._at_levels(features, self.levels.unsqueeze(0)))
        return hidden.view(len(features), len(self.levels), -1).mean(1)

    def forward(self, features: Tensor) -> Quantiles:
        levels = self.levels.unsqueeze(0)
        if self._generator is not None:
            shape = features.shape[0], len(self.levels)
            levels = torch.rand(shape, generator=self._generator).to(features.device)
        values = self.layers(self._at_levels(features, levels))  # [B N, A, 1]
        by_action = values.squeeze(2).unflatten(0, (-1, len(self.levels))).transpose(1, 2)
        return Quantiles(by_action, levels.expand(features.shape[0], -1))
