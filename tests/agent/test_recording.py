import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from gymnasium.spaces import Box
from helpers import PONG_AGENT, cartpole, write_yaml
from own_envs import define
from PIL import Image, ImageSequence

from dqn_pl import fit, load_agent
from dqn_pl.agent.record import embedding
from dqn_pl.agent.record.canvas import Canvas
from dqn_pl.agent.record.game import record_game
from dqn_pl.agent.record.saliency import Overlay


def decoded(path):
    if path.endswith("gif"):
        return [
            np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(path))
        ]
    video = cv2.VideoCapture(path)
    assert video.get(cv2.CAP_PROP_FPS) == 15
    return [video.read()[1][..., ::-1] for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT)))]


@pytest.mark.parametrize("name", ["a b.webm", "a.mp4", "a.gif"])
def test_a_video_decodes_to_the_game_that_was_played(cli, name):
    assert cli("play", PONG_AGENT, "--out", name, "--seconds", 2)[::2] == (0, "")
    canvas, frames = Canvas(record_game(load_agent(PONG_AGENT), 0, 2)), decoded(name)
    assert len(frames) == 30 and [path.name for path in Path().iterdir()] == [name]
    errors = [np.abs(np.asarray(canvas.draw(t), int) - frames[29]).mean() for t in (29, 20)]
    assert errors[0] < min(4, errors[1])


def test_the_chosen_actions_bar_is_highlighted():
    game = record_game(load_agent(PONG_AGENT), 0, 1, epsilon=1)
    for step, action in enumerate(game.actions):
        bars = np.asarray(Canvas(game).draw(step))[124:352, 560:860]
        rows = np.flatnonzero((bars == (255, 180, 60)).all(2).any(1))
        assert set(rows // 38) == {action}


def test_the_figure_needs_a_reward(cli):
    assert cli("play", PONG_AGENT, "--figure", "v.png")[0] == 0
    assert Image.open("v.png").size == (1920, 576)
    status, _, message = cli("play", PONG_AGENT, "--figure", "none.png", "--seconds", 1)
    assert status == 1 and "No reward" in message


@pytest.mark.parametrize("words", [[], ["--out", "a.avi"], ["--out", "a.gif", "--seconds", "1e9"]])
def test_bad_arguments(refused, words):
    assert refused("play", PONG_AGENT, *words)


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_videos_of_an_environment_that_cannot_draw_are_refused_before_training(refused):
    write_yaml("c.yaml", cartpole({"env.id": "toys:Corridor-v0", "log.video_every_steps": 100}))
    assert "cannot" in refused("fit", "--config", "c.yaml")


def test_playing_cartpole_without_pygame_names_the_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    run = fit(cartpole({"total_steps": 2, "eval.final_games": 0}))
    assert "[pictures]" in refused("play", run, "--out", "a.mp4")


def test_saliency_lies_on_the_pixels_that_a_network_reads(cli):
    def draw(self):
        return self.np_random.integers(256, size=(40, 40), dtype=np.uint8)

    keys = define(observation_space=Box(0, 255, (40, 40), np.uint8), draw=draw)
    model = {"model": {"network": "linear", "layer_norm": False}, "total_steps": 2}
    agent = load_agent(run := fit(cartpole(keys, model)))
    weights = agent.network.head.layers.actions.weight.view(2, 40, 40).zero_()
    weights[:, 4:10, 28:34] = 1
    game = record_game(agent, 0, 1)
    tinted = np.asarray(Overlay(game, bool)(Image.new("RGB", (40, 40)), 0)).any(2)
    assert tinted[4:10, 28:34].all() and tinted.sum() == tinted[1:13, 25:37].sum()
    assert cli("play", run, "--saliency", "--out", "a.mp4")[::2] == (0, "")


def test_the_embedding_is_drawn_for_an_agent_with_memory(cli, monkeypatch):
    monkeypatch.setattr(embedding, "STATES", 40)
    keys = define(draw=lambda self: self.np_random.random(2, np.float32))
    run = fit(cartpole(keys, {"model.memory": "gru", "replay.sequence_steps": 2, "total_steps": 2}))
    status, said, _ = cli("play", run, "--embedding", "map.png", "--saliency", "--out", "a.gif")
    assert status == 0 and "Mapping 40 states" in said
    assert len(Image.open("map.png").getcolors(10**6)) > 100
