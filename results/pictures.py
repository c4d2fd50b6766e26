"""The README's and the tutorial's pictures of the shipped agents."""

from pathlib import Path

import numpy as np
from PIL import Image

from dqn_pl import load_agent
from dqn_pl.evaluation.recording.canvas import Canvas
from dqn_pl.evaluation.recording.embedding import write_embedding
from dqn_pl.evaluation.recording.figure import write_value_figure
from dqn_pl.evaluation.recording.game import record_game
from dqn_pl.evaluation.recording.saliency import Overlay

_AGENTS = Path(__file__).parent.parent / "agents"
_STEPS_BEFORE_A_POINT = 14  # the ball is about to be hit
_SECONDS, _STEPS_SHOWN = 40, 150  # the last ten seconds, once each game is under way


def play_side_by_side(games: list[str], path: Path) -> None:
    played = [record_game(load_agent(_AGENTS / f"{game}.ckpt"), 0, _SECONDS) for game in games]
    gap = [(0, 0), (2, 2), (0, 0)]
    rows = [
        np.hstack([np.pad(game.screen(step), gap, constant_values=255) for game in played])
        for step in range(-_STEPS_SHOWN, 0)
    ]
    # One palette for all frames, so that each stores only what changed.
    palette = Image.fromarray(np.vstack(rows[::5])).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        Image.fromarray(row).quantize(palette=palette, dither=Image.Dither.NONE) for row in rows
    )
    first.save(path, save_all=True, append_images=rest, duration=70, loop=0)


def draw(folder: Path) -> None:
    breakout = load_agent(_AGENTS / "breakout.ckpt")
    write_embedding(breakout, folder / "tunnel.png", seed=0, epsilon=0.01)
    agent = load_agent(_AGENTS / "pong.ckpt")
    write_embedding(agent, folder / "map.png", seed=0, epsilon=None)
    write_value_figure(game := record_game(agent, seed=0, seconds=30), folder / "value.png")
    last_point = (game.rewards > 0).nonzero()[0][-1]
    frame = Canvas(game, Overlay(game, bool)).draw(last_point - _STEPS_BEFORE_A_POINT)
    frame.save(folder / "saliency.png")
