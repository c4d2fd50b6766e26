"""An agent takes what its environment returns, and its export says what it takes."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from helpers import PONG_AGENT, cartpole
from own_envs import Doors, define, showing

from dqn_pl import evaluate, fit, load_agent
from dqn_pl.envs import make_env

UNTRAINED = {"total_steps": 4, "eval.final_games": 0, "model.network": "auto"}


def agent_for(*layers):
    return load_agent(fit(cartpole(UNTRAINED, *layers)))


@pytest.mark.parametrize("padding", ["first_frame", "zeros"])
def test_an_agent_stacks_frames_as_training_did(padding):
    agent = agent_for({"env.frame_stack": 3, "env.stack_padding": padding})
    env = make_env(agent.config.env, seed=0)
    for _ in range(2):
        agent.reset()
        frames = [env.reset()]
        for _ in range(5):
            assert np.array_equal(agent.q_values(frames[-1]), agent.q_values(env.observation))
            frames.append(env.step(agent.act(frames[-1])).frame)


def test_an_atari_agent_wins_points_in_its_own_environment_and_refuses_single_screens():
    agent = load_agent(PONG_AGENT)
    env, score = agent.make_env(), 0
    observation, info = env.reset(seed=0)
    for _ in range(500):
        observation, reward, _, _, info = env.step(agent.act(observation, info))
        score += reward
    assert score > 0 and env.render().shape == (210, 160, 3)
    with pytest.raises(ValueError, match=r"maximum of two. Play in agent.make_env\(\)"):
        agent.act(gymnasium.make("ALE/Pong-v5").reset(seed=0)[0])


def test_states_and_one_hot_vectors_are_told_apart():
    agent = agent_for(showing(Discrete(3), 0, 1))
    each = agent.q_values(np.eye(3))
    assert agent.q_values([0, 1, 2]) == pytest.approx(each)
    assert agent.q_values([0.0, 1.0, 0.0]) == pytest.approx(each[1], abs=1e-6)
    with pytest.raises(ValueError, match="holds 3"):
        agent.act(3)


def test_each_observation_of_a_batch_has_its_own_mask():
    agent, masks = agent_for(define(Doors)), [[1, 0], [0, 1], [1, 0]]
    for given in {"action_mask": np.array(masks)}, [{"action_mask": mask} for mask in masks]:
        assert agent.act([1, 1, 1], given).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="allows no action"):
        agent.act(0, action_mask=[0, 0])


def test_an_agent_needs_no_environment_to_act():
    keys = showing(Dict(cell=Discrete(3)), {"cell": 0}, {"cell": 1})
    run = fit(cartpole(UNTRAINED, keys))
    del gymnasium.registry[keys["env.id"]]
    assert load_agent(run).act({"cell": 2}) in (0, 1)


def test_an_environment_that_has_changed_is_not_played():
    keys = define()
    agent = agent_for(keys)
    gymnasium.registry[keys["env.id"]].entry_point.action_space = Discrete(3)
    with pytest.raises(ValueError, match="have changed"):
        evaluate(agent)


def test_an_export_says_how_to_make_its_input(cli):
    view = np.random.default_rng(0).integers(1, 10, size=(5, 4, 2), dtype=np.uint8)
    space = Dict(heading=Discrete(3, start=1), view=Box(1, 9, view.shape, np.uint8))
    seen = {"heading": 3, "view": view}
    run = fit(cartpole(UNTRAINED, showing(space, seen, seen)))
    said = cli("export", run, "--out", "a.onnx")[1]
    model = onnxruntime.InferenceSession("a.onnx")
    stated = json.loads(model.get_modelmeta().custom_metadata_map["input"])
    assert "heading one-hot" in said and "moved first" in said and stated["description"] in said
    by_hand = np.array([0, 0, 1, *view.transpose(2, 0, 1).ravel()], stated["dtype"])
    (q,) = model.run(None, {"observations": by_hand[None]})
    assert q[0] == pytest.approx(load_agent(run).q_values(seen), abs=1e-5)


def test_a_masked_agent_can_be_recorded(cli):
    keys = define(info=lambda self: {"action_mask": [1, 0]})
    assert cli("play", fit(cartpole(UNTRAINED, keys)), "--out", "a.gif")[::2] == (0, "")
