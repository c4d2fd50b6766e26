import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
import scripted_game
from scripted_game import frame_numbers

from dqn_pl import load_config
from dqn_pl.envs import make_env


def started(seed=0, recipe="nature2015", **keys):
    env = make_env(load_config(recipe, {"env": keys}).env, seed)
    env.reset()
    return env


@pytest.mark.parametrize("game", ["Breakout", "Qbert", "SpaceInvaders"])
def test_observations_equal_gymnasiums_byte_for_byte(game):
    ours = started(id=game)
    raw = gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.0)
    theirs = gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(raw), 4)
    # The two draw their no-ops from different generators, so give theirs our count.
    raw.reset(seed=0)
    raw.unwrapped.np_random = type("Fixed", (), {"integers": lambda *_: ours.frames})()
    assert np.array_equal(theirs.reset()[0], ours.observation)
    for action in np.random.default_rng(0).integers(ours.spec.num_actions, size=400).tolist():
        step, (observation, reward, over, _, _) = ours.step(action), theirs.step(action)
        assert (step.reward, step.game_over) == (reward, over)
        if over:
            break
        assert np.array_equal(observation, ours.observation)


def test_the_2013_frame_is_one_screen_resized_and_cropped():
    env = started(recipe="nips2013")
    frame = [env.step(1) for _ in range(20)][-1].frame
    smaller = cv2.resize(env.ale.getScreenGrayscale(), (84, 110), interpolation=cv2.INTER_AREA)
    assert np.array_equal(frame, smaller[18:102])


@pytest.mark.parametrize("spelling", ["pong", "ALE/Pong-v5", "PongNoFrameskip-v4", "Pong-v4"])
def test_the_emulator_advances_exactly_frame_skip_frames(spelling):
    env = started(id=spelling, frame_skip=3)
    before = env.ale.getEpisodeFrameNumber()
    env.step(0)
    assert env.ale.getEpisodeFrameNumber() - before == 3
    assert env.ale.getFloat("repeat_action_probability") == 0


def test_a_lost_life_does_not_restart_the_game():
    env, lives = started(), [5]
    while not (step := env.step(1)).game_over:
        lives += [env.ale.lives()] * step.life_lost
    assert [*lives, env.ale.lives()] == [5, 4, 3, 2, 1, 0]
    assert env.frames == env.ale.getEpisodeFrameNumber()


def test_starts_vary_and_send_the_raw_noop(monkeypatch):
    scripted_game.install(monkeypatch, life_frames=50)
    env, starts = started(), set()
    for _ in range(300):
        env.reset()
        starts.add(env.frames)
    assert starts == set(range(1, 31)) and set(env.ale.pressed) == {ale_py.Action.NOOP}


def test_a_sprite_on_odd_frames_survives_pooling(monkeypatch):
    scripted_game.install(monkeypatch, flicker=True)
    assert started(noop_max=0).step(0).frame[80, 40] == 255


def test_a_time_limit_is_exact_and_is_not_game_over(monkeypatch):
    scripted_game.install(monkeypatch)
    env = started(noop_max=0, max_game_frames=10)
    assert frame_numbers(env.observation) == [0, 0, 0, 0]
    steps = [env.step(0) for _ in range(3)]
    assert [(s.truncated, s.game_over) for s in steps] == [(False, False)] * 2 + [(True, False)]
    assert frame_numbers(env.observation) == [0, 4, 8, 10]


@pytest.mark.parametrize("layout", ["Last", "First", "Grey"])
def test_under_an_atari_recipe_any_image_becomes_grey_frames(layout):
    env = started(id=f"toys:Picture{layout}-v0", frame_skip=2)
    assert env.step(1).reward == 12  # action 6, twice
    assert env.observation.shape == (4, 84, 84) and (env.observation == 200).all()


@pytest.mark.parametrize("game", ["qbert", "breakout", "CartPole-v1"])
def test_a_restored_environment_goes_on_identically(game):
    keys = {"id": game, "max_game_frames": 400}
    keys |= {"sticky_action_probability": 0.25} if game.islower() else {"preprocessing": "none"}
    original, restored = started(1, **keys), started(2, **keys)
    for index, action in enumerate(np.random.default_rng(0).integers(2, size=330).tolist()):
        if index == 150:
            assert restored.load_state_dict(original.state_dict())
        for env in [original, restored][: 1 + (index >= 150)]:
            if env.step(action * (env.spec.num_actions - 1)).ends_game:
                env.reset()
        assert index < 150 or np.array_equal(original.observation, restored.observation)
