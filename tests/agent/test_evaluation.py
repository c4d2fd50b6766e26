import json
from types import SimpleNamespace

import numpy as np
import pytest
import scripted_game
from helpers import PONG_AGENT, RAINBOW, cartpole

from dqn_pl import Policy, RunError, evaluate, fit, load_agent, load_config
from dqn_pl.agent import scores
from dqn_pl.agent.evaluate import Prediction, play_episodes, values_and_returns
from dqn_pl.agent.protocols import PROTOCOLS, Protocol
from dqn_pl.agent.rules import choose_protocol


def test_the_shipped_agent_wins_and_is_set_beside_the_paper(cli):
    status, out, _ = cli("evaluate", PONG_AGENT, "--protocol", "nature2015", "--games", 1, "--json")
    answer = json.loads(out)
    assert status == 0 and PONG_AGENT.stat().st_size < 3e6
    assert min(answer["scores"]) > 5 and answer["mean"] == np.mean(answer["scores"])
    assert answer["normalized"] == pytest.approx((answer["mean"] + 20.7) / (9.3 + 20.7))
    assert answer["published"]["dqn"] == 18.9 and answer["capped"] == 0


def test_a_random_policy_runs_the_same_way(cli):
    out = cli("evaluate", "--random", "Breakout", "--protocol", "nips2013", "--games", 3)[1]
    assert "human 31.0, DQN 168" in out and "Mnih et al. 2013, Table 1" in out


def test_the_same_seed_gives_the_same_scores_and_noise_is_off():
    agent = load_agent(fit(cartpole(RAINBOW)))
    first, again, other = (evaluate(agent, games=13, epsilon=0.5, seed=s).scores for s in (0, 0, 1))
    assert first == again != other and len(first) == 13 and min(first) > 0
    assert not agent.network.head.layers.actions.noise.any()


def valuing(*values):
    """An agent to which every state looks the same."""
    network = SimpleNamespace(memory=None, training=False)
    policy = Policy(network, lambda screens: np.array([values] * len(screens)))
    return SimpleNamespace(
        policy=policy, wrapper_states={}, knows_its_wrappers=True, has_own_policy=True
    )


def test_a_policy_that_never_fires_is_capped():
    config, rules = load_config("nature2015"), Protocol(0, 30, 0, 400, games=2)
    result = play_episodes(valuing(1, 0, 0, 0), config, rules, seed=0)
    assert (result.scores, result.capped, result.predicted_value) == ([0, 0], 2, None)


def test_scores_are_whole_and_unclipped_while_returns_are_as_in_training(monkeypatch):
    scripted_game.install(monkeypatch)
    config = load_config({"model.gamma": 0.5, "env.frame_skip": 1})
    result = play_episodes(valuing(1, 5.0, 2), config, Protocol(0, 0, 0, 99, 1), 0)
    assert (result.scores, result.predicted_value) == ([21], 5)
    assert result.realized_return == pytest.approx(
        (0.5 + 1) / 12
    )  # each life: 1 at its second step


def test_returns_that_a_time_limit_hides_are_left_out():
    moments = [Prediction(9, 1, False), Prediction(8, 1, True), Prediction(7, 1, False)]
    assert list(values_and_returns(moments, 0.5)) == [(8, 1), (9, 1.5)]


def test_a_protocol_sets_the_rules_and_the_agent_keeps_its_preprocessing():
    config = load_config("nips2013", {"env.id": "space_invaders"})
    env = choose_protocol(config, "sticky", None, None).applied_to(config.env)
    assert (env.sticky_action_probability, env.noop_max, env.max_game_frames) == (0.25, 0, 18_000)
    assert (env.frame_skip, env.preprocessing) == (3, "nips2013")
    assert PROTOCOLS["nature2015"] == Protocol(0.05, 30, 0, 18_000, 30)
    assert PROTOCOLS["atari57"].max_game_frames == 108_000


@pytest.mark.parametrize("name", ["nips2013", "nature2015", "sticky"])
def test_a_recipe_scores_under_its_own_protocol(name):
    assert Protocol.of(load_config(name), games=7).name == name


def test_a_normalised_score_depends_on_its_table():
    assert [scores.published("pong", name).human for name in ("nature2015", "atari57")] == [
        9.3,
        14.6,
    ]
    assert "Wang" in scores.published("berzerk", "nature2015").table
    assert scores.published("tetris", None) is None


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["missing"], "No such file"),
        (["."], "not a run folder"),
        ([], "either"),
        ([PONG_AGENT, "--games", "0"], "games"),
        ([PONG_AGENT, "--epsilon", "nan"], "epsilon"),
        ([PONG_AGENT, "--seed", "-1"], "--seed"),
        ([PONG_AGENT, "--protocol", "natur"], "nature2015"),
        (["--random", "CartPole-v1", "--protocol", "sticky"], "for Atari"),
    ],
)
def test_bad_arguments(refused, words, named):
    assert named in refused("evaluate", *words)


def test_an_agent_refuses_scaled_or_misshapen_screens():
    agent = load_agent(PONG_AGENT)
    for screens in np.zeros((4, 84, 84)), np.zeros((84, 84, 4), np.uint8):
        with pytest.raises(RunError):
            agent.act(screens)
    assert agent.q_values(np.zeros((3, 4, 84, 84), np.uint8)).shape == (3, 6)
