"""The tutorial's pictures of the shipped agents."""

from pathlib import Path

from dqn_pl import load_agent
from dqn_pl.evaluation.recording.canvas import Canvas
from dqn_pl.evaluation.recording.embedding import write_embedding
from dqn_pl.evaluation.recording.figure import write_value_figure
from dqn_pl.evaluation.recording.game import record_game
from dqn_pl.evaluation.recording.saliency import Overlay

_AGENTS = Path(__file__).parent.parent / "agents"
_STEPS_BEFORE_A_POINT = 14  # the ball is about to be hit


def draw(folder: Path) -> None:
    breakout = load_agent(_AGENTS / "breakout.ckpt")
    write_embedding(breakout, folder / "tunnel.png", seed=0, epsilon=0.01)
    agent = load_agent(_AGENTS / "pong.ckpt")
    write_embedding(agent, folder / "map.png", seed=0, epsilon=None)
    write_value_figure(game := record_game(agent, seed=0, seconds=30), folder / "value.png")
    last_point = (game.rewards > 0).nonzero()[0][-1]
    frame = Canvas(game, Overlay(game, bool)).draw(last_point - _STEPS_BEFORE_A_POINT)
    frame.save(folder / "saliency.png")
