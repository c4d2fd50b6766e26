from pathlib import Path

import av
import numpy as np
import pytest
from helpers import PONG_AGENT

from dqn_pl import load_agent
from dqn_pl.agent.record.canvas import Canvas
from dqn_pl.agent.record.game import record_game
from dqn_pl.agent.record.video import write_video


@pytest.fixture(scope="module")
def game():
    return record_game(load_agent(PONG_AGENT), 0, 0.3)


@pytest.mark.parametrize(("name", "codec"), [("pong:1.MP4", "h264"), ("pong.webm", "vp9")])
def test_a_video_has_the_codec_and_colours_that_players_expect(game, name, codec):
    write_video(game, Path(name))
    with av.open(f"file:{name}") as video:
        context = video.streams.video[0].codec_context
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
        assert (context.name, context.pix_fmt, len(frames)) == (codec, "yuv420p", 5)
    court = np.s_[250:270, 200:220]
    assert np.abs(np.asarray(Canvas(game).draw(4), int)[court] - frames[4][court]).mean() < 3


def test_an_mp4_has_its_index_first(game):
    write_video(game, path := Path("pong.mp4"))
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
