"""A score means what it says, and an agent plays the same in anyone's hands."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from helpers import assert_same_run, atari, cartpole, summary
from own_envs import QUICK, Cue, define, showing
from toys import callback

from dqn_pl import evaluate, fit, load_agent, read_metrics

BRIEF = {"total_steps": 60, "eval.every_steps": None}


def logged(run, key):
    return [row[key] for row in read_metrics(run) if key in row]


def played(agent, env, seed=0):
    (observation, info), score, is_over = env.reset(seed=seed), 0, False
    while not is_over:
        observation, reward, terminated, truncated, info = env.step(agent.act(observation, info))
        score, is_over = score + reward, terminated or truncated
    return score


class Bonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 100


def test_a_score_is_the_environments_own_and_older_ones_are_kept_apart(cli):
    runs = [
        fit(cartpole(BRIEF, {"env.wrappers": [f"{__name__}.Bonus"], "seed": s})) for s in (0, 1)
    ]
    assert logged(runs[0], "train/score") == logged(runs[0], "train/game_steps")
    agent = load_agent(runs[0], trust_code=True)
    assert max(summary(runs[0])["final_score"], played(agent, agent.make_env())) < 500
    fit(cartpole(BRIEF))
    assert "kept apart" not in " ".join(cli("report", "runs")[1].split())
    del (stored := summary(runs[1]))["protocol"]["own_rewards"]
    (runs[1] / "summary.json").write_text(json.dumps(stored | {"format_version": 2}))
    assert "rewards after wrappers" in " ".join(cli("report", "runs")[1].split())


def test_different_tasks_are_never_ranked(cli):
    task = define()
    for prize in 1, 100:
        fit(cartpole(BRIEF, task, {"env.kwargs.prize": prize}))
    assert "differ in the task" in " ".join(cli("report", "runs")[1].split())


class Days(Cue):
    day = 0

    def __init__(self, first=0):
        self.first, self.seen = first, {}

    def reset(self, **options):
        self.day += 1
        self.seen[self.day % 3] = self.seen.get(self.day % 3, 0) + 1
        return super().reset(**options)

    def pay(self, action):
        return float(self.first + self.day)

    def info(self):
        return {"is_success": self.seen[self.day % 3] % 2 == 0}


def test_episodes_are_different_draws_of_the_data_that_was_asked_for(cli):
    run = fit(cartpole(define(Days), {"eval.env.kwargs.first": 100, "eval.final_games": 30}))
    assert (
        summary(run)["final_scores"] == [*range(101, 131)]
        and summary(run)["final_success_rate"] == 0.5
    )
    assert logged(run, "eval/success_rate") == [0] * 3 and set(logged(run, "train/success")) == {
        0,
        1,
    }
    answer = json.loads(cli("evaluate", run, "--env.kwargs.first", 7, "--games", 2, "--json")[1])
    assert answer["scores"] == [8, 9] and answer["protocol"]["env"] == {"kwargs": {"first": 7}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"id": "Acrobot-v1"}, "spaces of Acrobot"),
        ({"frame_skip": 2}, "cannot differ"),
        ({"mode": 1}, "Atari only"),
    ],
)
def test_an_evaluation_environment_that_cannot_serve_is_refused_first(keys, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        fit(cartpole({"eval.env": keys}))
    assert not list(tmp_path.iterdir())


def test_an_environments_own_state_survives_a_resume():
    config = cartpole(define(Days))
    with pytest.raises(KeyboardInterrupt):
        fit(config, {"run_dir": "broken"}, callback("SignalAt", step=102))
    assert_same_run(fit(config, {"run_dir": "broken"}), fit(config))


@pytest.mark.parametrize(
    "draw", [lambda env: np.random.rand(), lambda env: env.action_space.sample()]
)
def test_a_seed_repeats_training_and_evaluation_whatever_generator_is_used(draw):
    config = cartpole(BRIEF, define(pay=lambda self, action: float(draw(self))))
    assert_same_run(fit(config, {"run_dir": "a"}), fit(config, {"run_dir": "b"}))
    first, again, other = (
        evaluate(load_agent("a"), games=20, seed=seed).scores for seed in (0, 0, 1)
    )
    assert first == again != other


def test_an_episode_is_scored_to_its_own_limit_and_a_cap_is_named(capfd):
    endless = define(step=lambda self, action: (self.draw(), 1.0, False, False, {}))
    gymnasium.registry[endless["env.id"]].max_episode_steps = 18_050
    keys = {
        "total_steps": 2,
        "eval.final_games": 1,
        "model": {"network": "linear", "layer_norm": False},
    }
    assert summary(fit(cartpole(endless, keys)))["final_score"] == 18_050
    assert "cut off" not in capfd.readouterr().out
    assert summary(fit(cartpole(endless, keys, {"eval.max_game_frames": 30})))["final_score"] == 30
    assert "1 cut off at 30 frames" in capfd.readouterr().out


def test_guessed_bounds_do_not_blank_the_input():
    tables = showing(
        Box(-1e6, 1e6, (5, 2)), *np.tile(np.eye(2, dtype=np.float32)[:, None], (1, 5, 1))
    )
    assert evaluate(load_agent(fit("cartpole", QUICK, tables)), games=20).mean == 1


def test_a_child_keeps_its_parents_scaling_when_bounds_differ():
    table = np.float32([[3, 2], [0, 3]])
    parent = fit(cartpole(BRIEF, showing(Box(0, 5, (2, 2)), table, table)))
    child = cartpole(showing(Box(-20, 2000, (2, 2)), table, table), {"init_from": parent})
    for steps in 2, 4:
        q = load_agent(fit(child, {"total_steps": steps})).q_values(table)
        assert np.array_equal(q, load_agent(parent).q_values(table))


def test_multi_discrete_actions_are_their_product():
    def pay(self, action):
        assert action[0] != 3
        return float(action.tolist() == [1 + self.cue, 1 - self.cue])

    keys = define(
        action_space=MultiDiscrete([3, 2], start=[1, 0]),
        pay=pay,
        action_masks=lambda self: [1, 1, 0, 1, 1],
    )
    agent = load_agent(fit("cartpole", QUICK, keys))
    assert len(agent.action_meanings) == 6 and played(agent, agent.make_env()) == 1
    assert agent.act(np.eye(2), action_mask=[1, 1, 0, 1, 1]).tolist() == [[1, 1], [2, 0]]


def test_a_path_may_be_an_argument():
    keys = define(__init__=lambda self, rival: Cue.__init__(self, len(rival)))
    assert (
        max(logged(fit(cartpole(BRIEF, keys, {"env.kwargs.rival": Path("a/b")})), "train/score"))
        == 3
    )


class Inverted(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 255 - observation


def test_wrappers_work_on_atari():
    wrappers = {"env.wrappers": [f"{__name__}.Inverted", f"{__name__}.Bonus"], "total_steps": 160}
    with pytest.raises(KeyboardInterrupt):
        fit(atari(wrappers), {"run_dir": "broken"}, callback("SignalAt", step=70))
    assert_same_run(run := fit(atari(wrappers), {"run_dir": "broken"}), fit(atari(wrappers)))
    agent = load_agent(run, trust_code=True)
    observation, _ = agent.make_env().reset(seed=0)
    assert observation.shape == (4, 84, 84) and observation.mean() > 150
    assert max(logged(run, "train/score")) < 10 and agent.action_meanings[1] == "FIRE"


@pytest.mark.parametrize(
    "space",
    [Box(0, 9, (4,)), Dict(a=Discrete(3), b=Tuple([Box(0, 9, (2,))])), Tuple([Discrete(4)] * 4)],
)
def test_a_vector_of_environments_is_played_as_each_would_be_alone(space):
    def step(self, action):
        return self.draw(), 0.0, bool(self.np_random.random() < 0.3), False, {}

    keys = define(observation_space=space, draw=lambda self: space.sample(), step=step)
    run = fit(cartpole(keys, {"total_steps": 4, "env.frame_stack": 4, "eval.final_games": 0}))
    together, alone = load_agent(run), [load_agent(run) for _ in range(4)]
    envs, singles = (
        gymnasium.vector.SyncVectorEnv([together.make_env] * 4),
        gymnasium.vector.utils.iterate,
    )
    observations, info = envs.reset(seed=0)
    for _ in range(12):
        actions = together.act(observations, info)
        for index, one in enumerate(singles(envs.observation_space, observations)):
            if info.get("_episode_start", [False] * 4)[index]:
                alone[index].reset()
            expected = alone[index].q_values(one)
            assert alone[index].act(one) == actions[index]
            assert np.array_equal(alone[index].q_values(one), expected)
            np.testing.assert_allclose(together.q_values(observations)[index], expected, atol=1e-5)
        observations, *_, info = envs.step(actions)


def test_an_agents_own_environment_repeats_actions_and_its_export_says_so(cli):
    keys = {
        "frame_skip": 3,
        "frame_stack": 2,
        "stack_padding": "zeros",
        "wrappers": ["gymnasium.wrappers.TimeAwareObservation"],
    }
    run = fit(cartpole(BRIEF, {"env": keys}))
    (env := load_agent(run, trust_code=True).make_env(sutton_barto_reward=False)).reset(seed=0)
    observation, reward, *_ = env.step(0)
    assert (observation[-1], reward) == (3, 3)
    said = cli("export", run, "--out", "a.onnx", "--trust_code")[1]
    assert all(words in said for words in ("TimeAwareObservation", "zeros fill", "for 3 frames"))
