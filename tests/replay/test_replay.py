"""Replay against a naive list of what the actor saw."""

import numpy as np
import pytest
import scripted_game
from helpers import random_actor
from scripted_game import frame_numbers

from dqn_pl import load_config
from dqn_pl.envs import make_env
from dqn_pl.replay import Replay, frames
from dqn_pl.replay.samplers import Prioritized
from dqn_pl.replay.sum_tree import SumTree


class Witness:
    """Keeps every step whole, and builds n-step transitions the slow way."""

    def __init__(self, config):
        self.config, self.transitions = config, []
        self.envs = [make_env(config.env, seed) for seed in range(config.env.num_envs)]
        self.replay = Replay(config, self.envs[0].spec)
        for env in self.envs:
            env.step = self._watch(env, env.step, window=[])
        self.actor = random_actor(self.envs, self.replay)

    def _watch(self, env, real_step, window):
        gamma, keys = self.config.model.gamma, self.config.env

        def step(action):
            before, result = env.observation, real_step(action)
            window.append(
                (before, action, np.sign(result.reward) if keys.clip_rewards else result.reward)
            )
            terminal = result.game_over or (result.life_lost and keys.life_loss_terminal)
            while window and (
                terminal or result.truncated or len(window) == self.config.replay.n_step
            ):
                total = sum(gamma**k * reward for k, (_, _, reward) in enumerate(window))
                discount = 0 if terminal else gamma ** len(window)
                self.transitions.append(whole(*window.pop(0)[:2], total, discount, env.observation))
            return result

        return step

    def step(self):
        self.replay.store(moves := self.actor.act(epsilon=1.0))
        return [move.finished for move in moves if move.finished]

    def sampled(self):
        batch = self.replay.sample(steps=0)
        return [whole(*row) for row in zip(*(part.numpy() for part in batch[:5]), strict=True)]


def whole(observation, action, reward, discount, next_observation):
    return (
        observation.tobytes(),
        int(action),
        float(reward),
        float(discount),
        next_observation.tobytes(),
    )


def witness(monkeypatch, env=None, life_frames=13, **replay):
    scripted_game.install(monkeypatch, life_frames=life_frames)
    monkeypatch.setattr(frames, "CHUNK_FRAMES", 4)  # so that old frames really go
    keys = {"env": {"noop_max": 3} | (env or {}), "model.gamma": 0.5}
    sizes = {"replay": {"capacity": 13, "batch_size": 13}}
    return Witness(load_config(keys, sizes, {"replay": replay}))


@pytest.mark.parametrize("n_step", [1, 3, 7])
@pytest.mark.parametrize(
    "env",
    [
        {},
        {"num_envs": 3, "max_game_frames": 29},
        {"num_envs": 2, "life_loss_terminal": False, "clip_rewards": False, "frame_stack": 2},
        {"num_envs": 4, "max_game_frames": 4},
    ],
)
def test_a_13_slot_ring_equals_the_naive_list_after_every_step(monkeypatch, env, n_step):
    seen = witness(monkeypatch, env, n_step=n_step, enabled=False)
    for _ in range(70):
        seen.step()
        if len(seen.transitions) >= 13:
            assert seen.sampled() == seen.transitions[-13:]
    assert len(seen.transitions) > 60


@pytest.mark.parametrize("prioritized", [False, True])
def test_every_stored_transition_is_drawn_and_no_overwritten_one(monkeypatch, prioritized):
    seen = witness(monkeypatch, {"num_envs": 2}, n_step=2, prioritized=prioritized)
    seen.step()
    for _ in range(25):
        seen.step()
        assert {t for _ in range(12) for t in seen.sampled()} == set(seen.transitions[-13:])


def test_one_unclipped_score_covers_all_lives(monkeypatch):
    seen = witness(monkeypatch, {"noop_max": 0}, life_frames=12)
    assert [game for _ in range(9) for game in seen.step()] == [(21, 9, None)]
    assert [t[2:4] for t in seen.transitions] == [(1, 0.5), (0, 0.5), (0, 0)] * 3
    assert seen.envs[0].ale.resets == 2  # one for each game


def test_a_time_limit_bootstraps_from_the_true_last_frame(monkeypatch):
    keys = {"noop_max": 0, "max_game_frames": 8}
    seen = witness(monkeypatch, keys, enabled=False, batch_size=2)
    for _ in range(3):
        seen.step()
    batch = seen.replay.sample(steps=0)
    assert frame_numbers(batch.next_observations[0]) == [0, 0, 4, 8] and batch.discounts[0] == 0.5
    assert frame_numbers(batch.observations[1]) == [0, 0, 0, 0]


def test_memory_is_flat_once_the_ring_is_full(monkeypatch):
    seen, sizes = witness(monkeypatch, capacity=50), []
    for _ in range(600):
        seen.step()
        sizes.append(seen.replay.nbytes)
    assert max(sizes[500:]) < 1.1 * max(sizes[:150])


def prioritized(errors, **keys):
    keys = {"capacity": 2000, "batch_size": 4, "prioritized": True, "priority_exponent": 0.5} | keys
    sampler = Prioritized(load_config({"replay": keys}))
    sampler.update(np.array(list(errors)), np.array(list(errors.values())))
    return sampler


def test_frequencies_follow_priorities_and_weights_undo_them():
    sampler = prioritized({0: 1.0, 31: -4.0, 1024: 9.0, 1999: 16.0}, importance_start=0.5)
    draws = [sampler.draw(range(2000), steps=0) for _ in range(2500)]
    slots, counts = np.unique([slots for slots, _ in draws], return_counts=True)
    assert slots.tolist() == [0, 31, 1024, 1999]
    np.testing.assert_allclose(counts / counts.sum(), [0.1, 0.2, 0.3, 0.4], atol=0.01)
    _, weights = next(d for d in draws if len(set(d[0])) == 4)
    np.testing.assert_allclose(weights, np.array([1, 2, 3, 4]) ** -0.5, rtol=1e-5)


def test_the_importance_exponent_rises_from_the_end_of_warm_up_or_stays():
    assert prioritized({0: 1.0}).importance_exponent(25_050_000) == pytest.approx(0.7)
    assert prioritized({0: 1.0}, importance_anneal_steps=None).importance_exponent(10**9) == 0.4


def test_a_new_transition_takes_the_highest_priority_so_far():
    sampler = prioritized({0: 16.0, 1: 1.0})
    sampler.update(np.array([0]), np.array([1.0]))
    sampler.added(1)
    assert sampler.state_dict()["priorities"][:3].tolist() == pytest.approx([1, 4, 0], abs=1e-5)


@pytest.mark.parametrize("size", [1, 32, 33, 5000])
def test_the_sum_tree_agrees_with_a_cumulative_sum(size):
    rng, tree = np.random.default_rng(size), SumTree(size)
    leaves = rng.random(size) * (rng.random(size) < 0.3)
    leaves[0] = 0.5
    tree.set(np.arange(size), leaves)
    masses = rng.random(200) * tree.total
    assert tree.find(masses).tolist() == np.searchsorted(leaves.cumsum(), masses, "right").tolist()
    assert leaves[tree.find(np.array([0, tree.total, 2 * tree.total]))].all()
