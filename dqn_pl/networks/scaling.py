"""From a raw observation to the floats that the layers see."""

import torch
from torch import Tensor, nn

from dqn_pl.envs.spec import Spec


class Scaling(nn.Module):
    """The only place where inputs are scaled. Its background is saved and exported with it."""

    background: Tensor | None

    def __init__(self, spec: Spec, centered: bool, channels_last: bool = False) -> None:
        super().__init__()
        self.scale = _gain(spec, centered) * spec.parts[0].scale[0]
        self.channels_last = channels_last  # the order in memory in which torch convolves fastest
        zeros = torch.zeros(spec.observation_shape, dtype=getattr(torch, spec.dtype))
        self.register_buffer("background", zeros if centered else None)

    def forward(self, observations: Tensor) -> Tensor:
        inputs = observations.float()
        if self.background is not None:
            inputs = inputs - self.background.float()
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        return inputs if self.scale == 1 else inputs * self.scale


class BoundsScaling(Scaling):
    """For an observation whose values have different bounds, or bounds that exclude zero."""

    offsets: Tensor
    factors: Tensor
    logarithmic: Tensor | None

    def __init__(self, spec: Spec, centered: bool, channels_last: bool = False) -> None:
        super().__init__(spec, centered, channels_last)
        self.scale = _gain(spec, centered)
        factors = _for_each_value(spec, [part.scale for part in spec.parts])
        offsets = _for_each_value(spec, [part.offset for part in spec.parts])
        self.register_buffer("factors", factors, persistent=False)
        self.register_buffer("offsets", offsets, persistent=False)
        wide = _for_each_value(spec, [part.logarithmic for part in spec.parts])
        has_any = any(any(part.logarithmic) for part in spec.parts)
        self.register_buffer("logarithmic", wide if has_any else None, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        if self.background is None:  # which would take the offsets' place
            observations = observations.float() - self.offsets
        inputs = super().forward(observations) * self.factors
        if self.logarithmic is None:
            return inputs
        return torch.where(self.logarithmic, inputs.sign() * inputs.abs().log1p(), inputs)


def build_scaling(spec: Spec, centered: bool, channels_last: bool) -> Scaling:
    one_factor = len({scale for part in spec.parts for scale in part.scale}) == 1
    plain = one_factor and all(p.offset == (0,) and not any(p.logarithmic) for p in spec.parts)
    return (Scaling if plain else BoundsScaling)(spec, centered, channels_last)


def _gain(spec: Spec, centered: bool) -> int:
    """What is left of an image without its background is faint."""
    return 4 if centered and spec.is_image else 1


def _for_each_value(spec: Spec, by_part: list[tuple[float, ...]]) -> Tensor:
    pieces = [
        torch.tensor(values).repeat_interleave(part.size // len(values))
        for part, values in zip(spec.parts, by_part, strict=True)
    ]
    return torch.cat(pieces).repeat(spec.frame_stack).view(spec.observation_shape)
