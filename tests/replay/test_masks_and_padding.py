import numpy as np
import pytest
from helpers import cartpole, random_actor

from dqn_pl.envs import make_envs
from dqn_pl.replay import Replay, columns, frames


def played(config, steps):
    """Replay, and each observation that the environments showed with its mask."""
    envs = make_envs(config.env, [0, 1], emulator_processes=0)
    replay = Replay(config, envs[0].spec)
    actor, seen = random_actor(envs, replay), {}
    for env in envs:

        def step(action, env=env, real=env.step):
            seen[env.observation.tobytes()] = env.action_mask
            result = real(action)
            seen[env.observation.tobytes()] = env.action_mask
            return result

        env.step = step
    for _ in range(steps):
        replay.store(actor.act(epsilon=1.0))
        if len(replay):
            yield replay.transitions(np.array(replay.stored)), seen
    assert len(replay.state_dict()["masks"]) <= len(replay.frames.chunks)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for module in frames, columns:
        monkeypatch.setattr(module, "CHUNK_FRAMES", 16)


def test_replays_stacks_equal_the_environments_when_padded_with_zeros():
    config = cartpole({"env": {"frame_stack": 4, "stack_padding": "zeros", "max_game_frames": 2}})
    for batch, seen in played(config, steps=120):
        stacks = np.concatenate([batch.observations, batch.next_observations])
        assert all(stack.tobytes() in seen for stack in stacks)
        assert not stacks[:, :4].any() and stacks[:, -4:].all() and batch.action_masks is None


def test_each_end_of_an_n_step_transition_has_its_own_mask():
    for batch, seen in played(cartpole({"env.id": "Taxi-v4", "env.max_game_frames": 9}), steps=120):
        for states, legal in (
            (batch.observations, batch.action_masks),
            (batch.next_observations, batch.next_action_masks),
        ):
            assert np.array_equal(legal, [seen[state.tobytes()] for state in states.numpy()])
        assert batch.action_masks.gather(1, batch.actions[:, None]).all()
