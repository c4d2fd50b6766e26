"""What the chosen action's value depends on: its gradient, times how unusual each input is."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw

from dqn_pl.agent.record.game import RecordedGame
from dqn_pl.envs import screens
from dqn_pl.networks.losses import select

_BATCH = 32
_STILL_WEIGHT = 0.02  # of an input that never changes, as a share of the largest change
_COLOUR = 255, 40, 200


def saliency(game: RecordedGame, advance: Callable[[int], object]) -> np.ndarray:
    """For each step, a weight for each value of a frame. The frames of a stack are added up."""
    agent, sights = game.agent, game.sights
    spec, network = agent.spec, agent.network
    sample = np.array([one.observation for one in sights[:: 1 + len(sights) // 200]], np.float32)
    usual = torch.from_numpy(np.median(sample, 0))
    floor, maps = _STILL_WEIGHT * (float(np.ptp(sample)) or 1), []
    for start in range(0, len(sights), _BATCH):
        observations, states, *_ = zip(*sights[start : start + _BATCH], strict=True)
        actions = game.actions[start : start + _BATCH]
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
        maps = saliency(game, advance)
        pieces = np.split(maps, np.cumsum([part.size for part in parts])[:-1], axis=1)
        image = next((index for index, part in enumerate(parts) if part.is_image), None)
        if image is None:
            self._maps = maps / max(maps.max(), 1e-12)
            return
        planes = pieces[image].reshape(-1, *parts[image].shape).sum(1)
        blur = min(planes.shape[1:]) / 60
        maps = np.array([cv2.GaussianBlur(plane, (0, 0), blur) for plane in planes])
        usual_peak = float(np.median(maps.max((1, 2))))
        self._maps = np.clip(maps / max(0.7 * usual_peak, 1e-12), 0, 1)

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
