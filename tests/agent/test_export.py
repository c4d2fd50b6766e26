import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import PONG_AGENT, RAINBOW, ROOT, atari, cartpole

from dqn_pl import fit, load_agent
from dqn_pl.algorithm.play_at_random import random_states

EVERYTHING = RAINBOW | {"model.network": "nature", "model.center_input": True, "total_steps": 60}
PADDED = {"model.network": "dopamine", "total_steps": 60}


@pytest.mark.parametrize(
    "config", [atari(EVERYTHING), atari(PADDED), cartpole()], ids=["rainbow", "padded", "vectors"]
)
def test_exported_q_values_equal_torchs_at_any_batch_size(cli, config):
    run = fit(config)
    assert cli("export", run, "--format", "onnx", "--out", "new/a.onnx")[::2] == (0, "")
    agent, session = load_agent(run), onnxruntime.InferenceSession("new/a.onnx")
    for count in 1, 5:
        observations, _ = random_states(config.env, 0, count, stride=9)
        (q,) = session.run(None, {"observations": observations})
        np.testing.assert_allclose(q, agent.q_values(observations), atol=1e-5)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["action_meanings"] == list(agent.action_meanings)
    assert metadata["preprocessing"]["frame_skip"] == config.env.frame_skip
    assert str(ROOT).encode() not in Path("new/a.onnx").read_bytes()


def test_an_agent_in_half_precision_plays_with_the_stored_weights(cli, refused):
    assert cli("export", PONG_AGENT, "--out", "half.ckpt", "--half")[0] == 0
    whole, half = load_agent(PONG_AGENT), load_agent("half.ckpt")
    assert Path("half.ckpt").stat().st_size < 2.1 * sum(
        w.numel() for w in half.network.parameters()
    )
    for exact, stored in zip(whole.network.parameters(), half.network.parameters(), strict=True):
        assert stored.equal(exact.half().float() if exact.ndim > 1 else exact)
    assert "own file" in refused("export", "half.ckpt", "--out", "half.ckpt")
    Path("half.ckpt").rename("breakout")  # a path wins over a name
    assert load_agent("breakout").config.env.id == "pong"


def test_a_missing_extra_gets_the_install_command(refused, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "[onnx]" in refused("export", PONG_AGENT, "--out", "a.onnx")
