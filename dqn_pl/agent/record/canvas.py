"""Draws one step: the screen, a bar for each action, and the state's value over time."""

import functools
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn_pl.agent.record.game import RecordedGame
from dqn_pl.agent.record.saliency import Overlay
from dqn_pl.config.games import is_atari

SIZE = (960, 540)
_SCREEN = (24, 24, 480, 516)  # left, top, right, bottom
_BARS = (512, 124, 936, 352)
_TRACE = (560, 404, 936, 512)
_TRACE_SECONDS = 10
_TITLE_WIDTH = 320
_PAPER, _INK, _FAINT, _RULE = "#14171c", "#f2f4f7", "#9aa4b2", "#2c333d"
_BAR, _CHOSEN, _GAIN, _LOSS = "#4c6a92", "#ffb43c", "#5fd38d", "#ff6b6b"


@functools.cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return ImageFont.truetype(fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"), size)


class Canvas:
    def __init__(self, game: RecordedGame, overlay: Overlay | None = None) -> None:
        self._overlay = overlay
        self._game, self._values = game, game.values
        self._scores = np.concatenate([[0], game.rewards.cumsum()])
        # Actions differ by far less than states do, so bars from zero would all look alike.
        worst = game.q_values.min(1, where=np.isfinite(game.q_values), initial=np.inf)
        self._gap = max(float(np.percentile(self._values - worst, 95)), 1e-6)
        self._score_format = ",.2f" if (game.rewards % 1).any() else ",.0f"
        self._low, self._high = float(self._values.min()), float(self._values.max())
        names = game.agent.action_meanings
        self._row = min(38.0, (_BARS[3] - _BARS[1]) / len(names))
        self._label = _font(max(6, min(16, int(self._row - 1))))
        self._bars_left = _BARS[0] + max(map(self._label.getlength, names)) + 12
        self._backdrop = self._draw_backdrop()

    def _draw_backdrop(self) -> Image.Image:
        image = Image.new("RGB", SIZE, _PAPER)
        pen, game, left = ImageDraw.Draw(image), self._game, _BARS[0]
        title = game.title[:36]
        size = min(26, int(26 * _TITLE_WIDTH / _font(26, bold=True).getlength(title)))
        pen.text((left, 46), title, _INK, _font(size, bold=True), "ls")
        pen.text((left, 58), f"DQN after {game.agent.agent_steps:,} steps", _FAINT, _font(15))
        if self._overlay:
            pen.text(
                (left, 77), "pink: what the chosen action's value depends on", _FAINT, _font(13)
            )
        pen.text((left, 100), "Q-values", _INK, _font(15, bold=True))
        note = f"a bar empties {self._gap:.2g} below the best"
        pen.text((_BARS[2], 102), note, _FAINT, _font(13), anchor="ra")
        for action, name in enumerate(game.agent.action_meanings):
            pen.text((left, _BARS[1] + (action + 0.5) * self._row), name, _INK, self._label, "lm")
        pen.text((left, 372), "State value", _INK, _font(15, bold=True))
        note = f"last {_TRACE_SECONDS} s; lines mark rewards"
        pen.text((_TRACE[2], 374), note, _FAINT, _font(13), anchor="ra")
        for value, y in (self._high, _TRACE[1]), (self._low, _TRACE[3]):
            pen.line((_TRACE[0], y, _TRACE[2], y), _RULE)
            pen.text((_TRACE[0] - 8, y), _short(value), _FAINT, _font(13), "rm")
        return image

    def draw(self, step: int) -> Image.Image:
        image = self._backdrop.copy()
        self._paste_screen(image, step)
        pen = ImageDraw.Draw(image)
        score = format(self._scores[step], self._score_format)
        pen.text((_BARS[2], 22), score, _CHOSEN, _font(26, bold=True), "ra")
        pen.text((_BARS[2], 58), "score", _FAINT, _font(15), "ra")
        self._draw_bars(pen, step)
        self._draw_trace(pen, step)
        return image

    def _paste_screen(self, image: Image.Image, step: int) -> None:
        screen = Image.fromarray(self._game.screen(step))
        left, top, right, bottom = _SCREEN
        # Atari's pixels are wider than they are tall.
        stretch = 1.25 if is_atari(self._game.agent.config.env.id) else 1.0
        zoom = min((right - left) / (screen.width * stretch), (bottom - top) / screen.height)
        width, height = round(screen.width * stretch * zoom), round(screen.height * zoom)
        sampling = Image.Resampling.NEAREST if zoom > 1 else Image.Resampling.LANCZOS
        corner = (left + right - width) // 2, (top + bottom - height) // 2
        screen = screen.resize((width, height), sampling)
        image.paste(self._overlay(screen, step) if self._overlay else screen, corner)

    def _draw_bars(self, pen: ImageDraw.ImageDraw, step: int) -> None:
        left, full = self._bars_left, _BARS[2] - 76 - self._bars_left
        for action, q in enumerate(self._game.q_values[step].tolist()):
            chosen = action == self._game.actions[step]
            middle = _BARS[1] + (action + 0.5) * self._row
            if q == -np.inf:
                pen.text((_BARS[2], middle), "illegal", _FAINT, self._label, "rm")
                continue
            length = full * max(0.01, 1 - (self._values[step] - q) / self._gap)
            box = left, middle - 0.33 * self._row, left + length, middle + 0.33 * self._row
            pen.rectangle(box, _CHOSEN if chosen else _BAR)
            pen.text(
                (_BARS[2], middle), _short(q, 3), _CHOSEN if chosen else _FAINT, self._label, "rm"
            )

    def _draw_trace(self, pen: ImageDraw.ImageDraw, step: int) -> None:
        left, top, right, bottom = _TRACE
        span = round(_TRACE_SECONDS * self._game.steps_per_second)
        shown = np.arange(max(0, step - span), step + 1)
        xs = left + (shown - shown[0]) / span * (right - left)
        heights = (self._values[shown] - self._low) / max(self._high - self._low, 1e-9)
        ys = bottom - heights * (bottom - top)
        rewards = self._game.rewards[shown[:-1]]
        if np.count_nonzero(rewards) <= span / 4:  # CartPole pays at every step
            for at in np.flatnonzero(rewards):
                pen.line((xs[at + 1], top, xs[at + 1], bottom), _GAIN if rewards[at] > 0 else _LOSS)
        pen.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), _INK, width=2, joint="curve")
        pen.circle((xs[-1], ys[-1]), 4, _CHOSEN)


def _short(value: float, decimals: int = 2) -> str:
    return f"{value:.{decimals}f}" if abs(value) < 10 else f"{value:.{decimals + 1}g}"
