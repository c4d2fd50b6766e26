"""Runs that release 1.0 made off Atari, when Atari's rules applied everywhere."""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from helpers import ROOT

from dqn_pl import evaluate, fit, load_agent, load_config, read_metrics

STORED = ROOT / "tests/fixtures/gymnasium-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_plays_and_goes_on_as_it_did_in_the_release(name):
    run = shutil.copytree(STORED / name, Path(name))
    agent = load_agent(run, trust_code=True)
    assert evaluate(agent, games=3).scores == EXPECTED[name]["scores"]
    env = gymnasium.make(agent.config.env.id)
    assert agent.act(env.reset(seed=0)[0]) in env.action_space
    for steps in 180, 240:  # the second time, from a config that this release saved
        fit(run / "config.yaml", {"total_steps": steps})
    values = [row["eval/held_out_max_q"] for row in read_metrics(run) if "eval/score_max" in row]
    assert values == pytest.approx(EXPECTED[name]["held_out_max_q_up_to_240"], rel=1e-4)


def test_a_copy_of_its_config_keeps_its_meaning():
    env = load_config(shutil.copy(STORED / "image/config.yaml", "copy.yaml")).env
    assert env.release_1_encoder and env.clip_rewards and not env.action_mask
