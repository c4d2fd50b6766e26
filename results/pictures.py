"""The README's and the tutorial's pictures of the shipped agents."""

from pathlib import Path

import numpy as np
from PIL import Image

from dqn_pl import load_agent
from dqn_pl.agent.record.canvas import Canvas
from dqn_pl.agent.record.embedding import write_embedding
from dqn_pl.agent.record.figure import write_value_figure
from dqn_pl.agent.record.game import record_game
from dqn_pl.agent.record.saliency import Overlay
from dqn_pl.agent.record.video import write_gif

_AGENTS = Path(__file__).parent.parent / "agents"
_STEPS_BEFORE_A_POINT = 14  # the ball is about to be hit
_SECONDS, _STEPS_SHOWN = 40, 150  # the last ten seconds, once each game is under way


def play_side_by_side(games: list[str], path: Path) -> None:
    played = [record_game(load_agent(_AGENTS / f"{game}.ckpt"), 0, _SECONDS) for game in games]
    gap = [(0, 0), (2, 2), (0, 0)]

    def row(step: int) -> Image.Image:
        screens = (game.screen(step - _STEPS_SHOWN) for game in played)
        return Image.fromarray(np.hstack([np.pad(s, gap, constant_values=255) for s in screens]))

    write_gif(row, _STEPS_SHOWN, played[0].steps_per_second, path)


def draw(folder: Path) -> None:
    breakout = load_agent(_AGENTS / "breakout.ckpt")
    write_embedding(breakout, folder / "tunnel.png", seed=0, epsilon=0.01)
    agent = load_agent(_AGENTS / "pong.ckpt")
    write_embedding(agent, folder / "map.png", seed=0, epsilon=None)
    write_value_figure(game := record_game(agent, seed=0, seconds=30), folder / "value.png")
    last_point = (game.rewards > 0).nonzero()[0][-1]
    frame = Canvas(game, Overlay(game, bool)).draw(last_point - _STEPS_BEFORE_A_POINT)
    frame.save(folder / "saliency.png")
