"""An agent in other people's loops."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import cartpole
from own_envs import define

from dqn_pl import fit, load_agent


class Board(gymnasium.Env):
    """Fill the squares, of which one may be taken at the start. Every board looks the same."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free = (np.arange(3) != self.np_random.integers(5)).astype(np.int8)
        return np.float32([1]), {"action_mask": self.free.copy()}

    def step(self, action):
        assert self.free[action], "illegal action"
        self.free[action] = 0
        return np.float32([1]), 1.0, not self.free.any(), False, {"action_mask": self.free.copy()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    memory = {"model.memory": "gru", "model.memory_width": 8, "replay.sequence_steps": 2}
    keys = {"total_steps": 2, "eval.final_games": 0, "run_dir": tmp_path_factory.mktemp("run")}
    return fit(cartpole(define(Board), memory, keys))


def is_fresh(agent, observations, run):
    """For each row that the agent has just acted on, whether its memory was empty."""
    first = load_agent(run).q_values([1.0])
    return np.isclose(agent.q_values(observations), first, atol=1e-6).all(-1).tolist()


def test_one_environment_needs_no_info_for_its_starts_or_its_masks(run):
    env = (agent := load_agent(run)).make_env()
    for seed in range(4):
        observation, is_over, fresh = env.reset(seed=seed)[0], False, []
        while not is_over:
            expected = agent.q_values(observation)
            action = agent.act(observation)
            assert np.array_equal(agent.q_values(observation), expected)
            fresh.append(is_fresh(agent, observation, run))
            observation, _, is_over, _, _ = env.step(action)
        assert fresh[0] and not any(fresh[1:])


@pytest.mark.parametrize("with_info", [True, False])
def test_gymnasiums_vector_gets_an_action_for_a_finished_game(run, with_info):
    agent = load_agent(run)
    agent.make_env().reset()  # one that is not played does not count
    envs = gymnasium.vector.SyncVectorEnv([agent.make_env] * 3)
    observations, infos = envs.reset(seed=0)
    for _ in range(9):
        actions = agent.act(observations, infos if with_info else None)
        assert is_fresh(agent, observations, run) == list(infos.get("_episode_start", [False] * 3))
        observations, *_, infos = envs.step(actions)


def test_a_vector_that_resets_within_a_step_as_stable_baselines3s_do(run):
    """The second agent is as far from the environments as one in another process."""
    near, far = load_agent(run), load_agent(run)
    envs = [near.make_env() for _ in range(3)]
    observations = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    infos, starts = [{}] * 3, [True] * 3
    for _ in range(8):
        actions = near.act(observations)
        far.act(observations, infos)
        assert is_fresh(near, observations, run) == is_fresh(far, observations, run) == starts
        observations = observations.copy()
        for row, env in enumerate(envs):
            observations[row], _, starts[row], _, infos[row] = env.step(actions[row])
            if starts[row]:
                infos[row]["terminal_observation"] = observations[row].copy()
                observations[row] = env.reset()[0]
