"""What the chosen action's value depends on: its gradient, times how unusual each input is."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.record.game import RecordedGame
from dqn_pl.agent.turns import Turn
from dqn_pl.envs import screens
from dqn_pl.networks.losses import select

_BATCH = 32
_STILL_WEIGHT = 0.02  # of an input that never changes, as a share of the largest change
_COLOUR = 255, 40, 200


def saliency(
    agent: Agent, turns: list[Turn], advance: Callable[[int], object] = bool
) -> np.ndarray:
    """For each turn, a weight for each value of a frame. The frames of a stack are added up."""
    spec, network = agent.spec, agent.network
    sample = np.array([turn.observation for turn in turns[:: 1 + len(turns) // 200]], np.float32)
    usual = torch.from_numpy(np.median(sample, 0))
    floor, maps = _STILL_WEIGHT * (float(np.ptp(sample)) or 1), []
    for start in range(0, len(turns), _BATCH):
        observations, states, _, actions = zip(*turns[start : start + _BATCH], strict=True)
        inputs = torch.from_numpy(np.array(observations, np.float32)).requires_grad_()
        q, _ = network.step(inputs, agent.memory_in(states))
        (gradient,) = torch.autograd.grad(select(q, torch.tensor(actions)).sum(), inputs)
        weights = gradient.abs() * ((inputs.detach() - usual).abs() + floor)
        maps.append(weights.reshape(len(q), spec.frame_stack, -1).sum(1).numpy())
        advance(len(q))
    return np.concatenate(maps)


class Overlay:
    """Tints the picture where an image matters, or draws a bar for each number of a vector."""

    def __init__(self, game: RecordedGame, advance: Callable[[int], None]) -> None:
        self._env, parts = game.agent.config.env, game.agent.spec.parts
        maps = saliency(game.agent, game.turns, advance)
        pieces = np.split(maps, np.cumsum([part.size for part in parts])[:-1], axis=1)
        images = [
            p.reshape(-1, *part.shape)
            for part, p in zip(parts, pieces, strict=True)
            if part.is_image
        ]
        if images:
            blur = min(images[0].shape[2:]) / 60
            maps = np.array([cv2.GaussianBlur(one.sum(0), (0, 0), blur) for one in images[0]])
        peaks = maps.reshape(len(maps), -1).max(1)
        self._maps = (
            np.clip(maps / max(0.7 * float(np.median(peaks)), 1e-12), 0, 1)
            if images
            else maps / max(peaks.max(), 1e-12)
        )

    def __call__(self, screen: Image.Image, step: int) -> Image.Image:
        weights, (width, height) = self._maps[step], screen.size
        if weights.ndim == 1:
            pen, each = ImageDraw.Draw(screen := screen.copy()), width / len(weights)
            for index, weight in enumerate(weights.tolist()):
                top = height * (1 - weight / 5)
                pen.rectangle(((index + 0.1) * each, top, (index + 0.9) * each, height), _COLOUR)
            return screen
        if self._env.preprocessing == "nips2013":
            weights = screens.uncropped(weights)
        opacity = Image.fromarray((weights * 190).astype(np.uint8)).resize(
            screen.size, Image.Resampling.BILINEAR
        )
        return Image.composite(
            Image.new("RGB", screen.size, _COLOUR), screen.convert("RGB"), opacity
        )
