"""Fits a built-in torso to an observation of any size, and of any number of parts."""

import torch
from torch import Tensor, nn

from dqn_pl.envs.spec import Part, Spec
from dqn_pl.networks.torsos import CONVOLUTIONAL, Architecture, minatar
from dqn_pl.support.errors import InputError

_MAX_MAP_AREA = 400  # beyond it, the fully connected layer would hold over 13M weights


class PartsTorso(nn.Module):
    """Each part of a Dict or Tuple goes through a torso of its own, and the features are joined."""

    def __init__(self, spec: Spec, torsos: list[nn.Module]) -> None:
        super().__init__()
        self.torsos = nn.ModuleList(torsos)
        self._frame_stack = spec.frame_stack
        self._sizes = [part.size for part in spec.parts]
        self._shapes = [(spec.frame_stack * p.shape[0], *p.shape[1:]) for p in spec.parts]

    def forward(self, inputs: Tensor) -> Tensor:
        pieces = inputs.unflatten(1, (self._frame_stack, -1)).split(self._sizes, dim=2)
        parts = zip(self.torsos, pieces, self._shapes, strict=True)
        return torch.cat([torso(piece.reshape(-1, *shape)) for torso, piece, shape in parts], 1)


class WithCodesMagnified(nn.Module):
    """Adds a copy of each channel in which small codes are 32 times as large.

    Grids such as MiniGrid's claim bounds of 0 to 255 but hold small codes, which scaling would
    leave too faint to learn from.
    """

    def forward(self, grids: Tensor) -> Tensor:
        return torch.cat([grids, (grids * 32).clamp(-2, 2)], 1)


def built_in_torso(name: str, mlp_hidden: list[int], spec: Spec) -> tuple[nn.Module, list[int]]:
    """The torso, and the widths of the hidden layers that follow it."""
    images = [part for part in spec.parts if part.is_image]
    if name in CONVOLUTIONAL and not images:
        raise InputError(
            f"model.network {name} needs screens or grids, and this environment gives vectors."
            " Use auto or mlp."
        )
    if name in ("mlp", "linear") or not images:
        return nn.Flatten(), [] if name == "linear" else mlp_hidden
    torsos = [
        _image_torso(name, part, spec.frame_stack) if part.is_image else nn.Identity()
        for part in spec.parts
    ]
    width = max(_architecture(name, image).hidden_width for image in images)
    return torsos[0] if spec.is_image else PartsTorso(spec, torsos), [width]


def _architecture(name: str, image: Part) -> Architecture:
    """Checkpoints store the name `auto`, so what it picks must never change."""
    if name == "auto":
        name = "nature" if max(image.shape[1:]) >= CONVOLUTIONAL["nature"].window else "minatar"
    return CONVOLUTIONAL[name]


def _image_torso(name: str, image: Part, frame_stack: int) -> nn.Module:
    channels, *sides = image.shape
    build, _, window, stride = _architecture(name, image)
    may_hold_codes = name == "auto" and build is minatar and image.scale == (1 / 255,)
    torso = build(frame_stack * channels * (2 if may_hold_codes else 1))
    if may_hold_codes:
        torso.insert(0, WithCodesMagnified())
    below, right = (max(window - side, (window - side) % stride) for side in sides)
    if below or right:
        torso.insert(0, nn.ZeroPad2d((0, right, 0, below)))
    if name == "auto" and build is not minatar:
        height, width = (max(0, -(-(side - window) // stride)) + 1 for side in sides)
        while height * width > _MAX_MAP_AREA:
            torso.insert(-1, nn.Conv2d(64, 64, kernel_size=3, stride=2, padding=1))
            torso.insert(-1, nn.ReLU())
            height, width = -(-height // 2), -(-width // 2)
    return torso
