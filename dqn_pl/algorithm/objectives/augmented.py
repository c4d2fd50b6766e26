"""DrQ (Kostrikov et al. 2021, arXiv 2004.13649): any objective, on augmented screens."""

import torch
from torch import Tensor
from torch.nn import functional

from dqn_pl.algorithm.objectives.q_learning import Losses, Objective
from dqn_pl.networks import QNetwork
from dqn_pl.replay import Batch, Windows

_MAX_SHIFT = 4  # pixels
_INTENSITY_SCALE = 0.05
SMALLEST_SIDE = 36  # on a smaller grid, a shift would move whole objects out of sight


def shift(screens: Tensor, offsets: Tensor) -> Tensor:
    """Pads by repeating the edge, and crops again: [B, C, H, W] by [B, 2] pixels."""
    height, width = screens.shape[2:]
    padded = functional.pad(screens, (_MAX_SHIFT,) * 4, "replicate")
    corners = zip(padded, (offsets + _MAX_SHIFT).tolist(), strict=True)
    return torch.stack([stack[:, y : y + height, x : x + width] for stack, (y, x) in corners])


def augment(screens: Tensor, generator: torch.Generator) -> Tensor:
    """All the frames of one stack get the same shift and the same change of intensity."""
    offsets = torch.randint(-_MAX_SHIFT, _MAX_SHIFT + 1, (len(screens), 2), generator=generator)
    noise = torch.randn(len(screens), 1, 1, 1, generator=generator).clamp(-2, 2)
    intensities = 1 + _INTENSITY_SCALE * noise
    return shift(screens, offsets).float() * intensities.to(screens.device)


class Augmented:
    capturable = False  # it draws its shifts on the host

    def __init__(self, objective: Objective, generator: torch.Generator) -> None:
        self.objective, self.generator = objective, generator

    def __call__(self, online: QNetwork, target: QNetwork, batch: Batch | Windows) -> Losses:
        background = online.scaling.background
        if isinstance(batch, Windows):  # each is altered as a whole, as one deep stack
            screens, length = batch.observations, batch.observations.shape[1]
            background = None if background is None else background.repeat(length, 1, 1)
            screens = self._augment(screens.flatten(1, 2), background).view(screens.shape)
            return self.objective(online, target, batch._replace(observations=screens))
        augmented = batch._replace(
            observations=self._augment(batch.observations, background),
            next_observations=self._augment(batch.next_observations, background),
        )
        return self.objective(online, target, augmented)

    def _augment(self, screens: Tensor, background: Tensor | None) -> Tensor:
        """A background that the network subtracts stays as it is, or it would no longer cancel."""
        if background is None:
            return augment(screens, self.generator)
        return augment(screens.float() - background, self.generator) + background
