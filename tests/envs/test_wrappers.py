"""What a wrapper has learned is what changed since it was built, and goes with the weights."""

import base64
import copy
import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics
from helpers import assert_same_run, cartpole, summary
from own_envs import GAUGE, NORMALISE, QUICK, Cue, define

from dqn_pl import evaluate, fit, load_agent, load_config, read_metrics
from dqn_pl.envs import make_env

BRIEF = {"total_steps": 60, "eval.every_steps": None, "eval.final_games": 0}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    keys = {"run_dir": tmp_path_factory.mktemp("parent"), "eval.final_games": 20}
    keys |= {"eval.every_steps": 500, "eval.games": 1, "eval.held_out_states": 20}
    return fit("cartpole", QUICK, GAUGE, NORMALISE, keys)


def test_statistics_reach_evaluation_held_out_states_and_the_export(parent, cli):
    agent = load_agent(parent, trust_code=True)
    env = agent.make_env()
    assert summary(parent)["final_score"] == 1
    assert all(env.step(agent.act(*env.reset(seed=seed)))[1] for seed in range(8))
    (row,) = (row for row in read_metrics(parent) if "eval/held_out_max_q" in row)
    values = {agent.q_values(env.reset(seed=seed)[0]).max() for seed in range(8)}
    assert min(values) - 1e-5 <= row["eval/held_out_max_q"] <= max(values) + 1e-5
    said = cli("export", parent, "--out", "a.onnx", "--trust_code")[1]
    model = onnxruntime.InferenceSession("a.onnx")
    (q,) = model.run(None, {"observations": np.float32([[500], [520]])})
    assert "Leave out the last NormalizeObservation" in said and q.argmax(1).tolist() == [0, 1]
    stated = json.loads(model.get_modelmeta().custom_metadata_map["wrappers"])
    assert stated["NormalizeObservation 1"]["obs_rms"]["mean"] == pytest.approx([510], abs=2)


def test_a_child_starts_with_its_parents_statistics_and_wrappers(parent):
    keys = {"init_from": parent, "total_steps": 2, "eval.final_games": 20}
    child = fit("cartpole", QUICK, GAUGE, NORMALISE, keys)
    assert summary(child)["final_score"] == 1
    learned = load_agent(child, trust_code=True).wrapper_states["NormalizeObservation 1"]
    assert learned["obs_rms"].count > 250  # the first of four environments


def test_a_state_that_finds_no_wrapper_is_refused(parent, tmp_path):
    agent, logging = (
        load_agent(parent, trust_code=True),
        "gymnasium.wrappers.RecordEpisodeStatistics",
    )
    assert evaluate(agent, env={"wrappers": [*NORMALISE["env.wrappers"], logging]}).mean == 1
    for attempt in (
        lambda: evaluate(agent, env={"wrappers": [logging]}),
        lambda: fit("cartpole", QUICK, GAUGE, {"init_from": parent, "env.wrappers": []}),
        lambda: fit(cartpole(GAUGE, NORMALISE, {"eval.env.wrappers": []})),
    ):
        with pytest.raises(ValueError, match="NormalizeObservation has learned"):
            attempt()
    assert not list(tmp_path.iterdir())


class Centred(gymnasium.Wrapper):
    """Changes observations, though it is no ObservationWrapper."""

    total, count = 0.0, 0

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.total, self.count = self.total + float(observation[0]), self.count + 1
        observation -= self.total / self.count
        return observation, info


class Counting(gymnasium.Wrapper):
    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return self.env.reset(**options)


def normalised_and_logged(env):
    return RecordEpisodeStatistics(NormalizeObservation(env))


gymnasium.register("NormalisedPole-v0", lambda: NormalizeObservation(gymnasium.make("CartPole-v1")))


@pytest.mark.parametrize(
    ("keys", "learners"),
    [
        ({"wrappers": [f"{__name__}.Counting", f"{__name__}.Centred"]}, ["Centred 1"]),
        ({"wrappers": [f"{__name__}.normalised_and_logged"]}, ["NormalizeObservation 1"]),
        ({"id": "NormalisedPole-v0"}, ["NormalizeObservation 1"]),
        ({"wrappers": ["gymnasium.wrappers.NormalizeReward", f"{__name__}.Counting"]}, []),
    ],
)
def test_any_wrapper_that_changes_observations_may_learn_and_no_other(keys, learners):
    env = make_env(load_config({"env.id": "CartPole-v1"}, {"env": keys}).env, seed=0)
    assert env.wrapper_states() == {}
    env.reset()
    env.step(0)
    assert list(env.wrapper_states()) == learners


def test_a_wrapper_within_a_registration_resumes_exactly():
    config = cartpole(BRIEF, {"env.id": "NormalisedPole-v0", "total_steps": 120})
    fit(config, {"run_dir": "parts", "total_steps": 90})
    assert_same_run(*(fit(config, {"run_dir": name}) for name in ("whole", "parts")))


class Signal(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space, self.table = Box(-9, 9, (1,)), np.float32(env.unwrapped.prize)

    def observation(self, observation):
        self.last = observation
        return self.table[None]


def test_a_wrappers_constants_stay_those_of_its_own_environment():
    keys = {"env.wrappers": [f"{__name__}.Signal"], "env.kwargs.prize": 3}
    agent = load_agent(fit(cartpole(BRIEF, define(), keys)), trust_code=True)
    assert list(agent.wrapper_states["Signal 1"]) == ["last"]
    assert agent.make_env(prize=-5).reset()[0] == -5


class Member(Cue):
    observation_space, rooms = Discrete(2), 2

    def draw(self):
        return self.cue


class Picky(gymnasium.Wrapper):
    """As POPGym's wrappers are. It also plans on a copy, whose rewards are not the episode's."""

    def __init__(self, env):
        assert isinstance(env, Member)
        super().__init__(env)

    def step(self, action):
        copy.deepcopy(self.env).step(action)
        observation, reward, *rest = self.env.step(action)
        return observation, reward * self.env.rooms, *rest


def test_the_first_wrapper_gets_what_gymnasium_made():
    gymnasium.register("Member-v0", Member, order_enforce=False)
    env = make_env(load_config({"env.id": "Member-v0", "env.wrappers": f"{__name__}.Picky"}).env, 0)
    assert env.step(int(env.reset().argmax())).reward == 2 and env.score == 1


def test_text_that_an_environment_made_from_a_secret_is_not_saved(monkeypatch):
    def reset(self, **options):
        self.headers = {"Authorization": f"Basic {base64.b64encode(self.key.encode()).decode()}"}
        self.visits = [*getattr(self, "visits", []), 1]
        return Cue.reset(self, **options)

    monkeypatch.setenv("MY_KEY", "made-up-0123456789")
    keys = define(__init__=lambda self, key: vars(self).update(key=key, prize=1), reset=reset)
    env = make_env(load_config(keys, {"env.kwargs.key": "${env:MY_KEY}"}).env, seed=0)
    env.note_constants()
    env.reset()
    state = env.state_dict()
    assert (
        state["own"]["visits"] == [1] and "Basic" not in str(state) and "made-up" not in str(state)
    )
