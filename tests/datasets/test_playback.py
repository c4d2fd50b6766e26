"""A dataset takes the path of live play, and remembers where it was recorded."""

import hashlib
import json
import os
import sys
import tarfile
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Text
from gymnasium.wrappers import AtariPreprocessing, TimeAwareObservation
from helpers import ROOT, atari, cartpole, summary
from minari.data_collector import EpisodeBuffer
from own_envs import GAUGE, NORMALISE, Doors, define, showing

from dqn_pl import DQNData, DQNModule, fit, load_agent, load_config
from dqn_pl.agent.collecting import collect
from dqn_pl.datasets.reading import Dataset
from dqn_pl.envs import make_env
from dqn_pl.support import seeds

pytestmark = pytest.mark.filterwarnings("ignore:::minari")
ONE = {"env.num_envs": 1, "replay.capacity": 500}
BRIEFLY = {
    "total_steps": 4,
    "eval.every_steps": None,
    "eval.final_games": 1,
    "wandb.mode": "disabled",
}
MINE, THEIRS = {"replay.dataset": "mine-v0"}, {"replay.dataset": "theirs-v0"}


def collected(config, steps):
    collect(None, config.env, "mine-v0", steps, 1.0, 0, lambda: None)
    return minari.load_dataset("mine-v0")


def recorded_by_minari(env, steps=20, name="theirs-v0", **options):
    """One episode of random play, with the environment's spec and ale-py's count of lives."""
    env.action_space.seed(0)
    (first, info), rows = env.reset(seed=0), []
    while len(rows) < steps and not (rows and rows[-1][3]):
        rows.append((action := env.action_space.sample(), *env.step(action)))
    actions, seen, rewards, over, cut, infos = zip(*rows, strict=True)
    seen, infos = [first, *seen], [info, *infos]
    episode = EpisodeBuffer(
        observations={k: [o[k] for o in seen] for k in first}
        if type(first) is dict
        else np.array(seen),
        actions=np.array(actions),
        rewards=np.array(rewards),
        terminations=np.array(over),
        truncations=np.array(cut),
        infos={
            k: np.array([one[k] for one in infos]) for k in {"lives", "action_mask"} & set(info)
        },
    )
    options = {"jpeg_encoding": False} | options
    return minari.create_dataset_from_buffers(name, [episode], env, **options)


def ale(game, **kwargs):
    load_config({"env.id": "pong"})  # registers the games
    return gymnasium.make(f"ALE/{game}-v5", **{"repeat_action_probability": 0.0} | kwargs)


def everything_in(replay):
    batch = replay.batch(np.array(replay.stored))
    return [part for part in batch if torch.is_tensor(part)]


def assert_equals_live_play(config, dataset, keys):
    """Plays the dataset's actions again, live, and compares the two replays."""
    filled = load_config(config, keys)
    env, lived = (
        make_env(config.env, seeds.derive(0, "emulator")),
        DQNModule(config).build_experience(),
    )
    stride = 1 if config.env.id == "breakout" else config.env.frame_skip
    lives_lost = 0
    for episode in dataset.iterate_episodes():
        lived.begin_episode(0, env.reset())
        actions = episode.actions[::stride].tolist()
        for number, action in enumerate(actions, start=1):
            step = env.step(action)
            is_cut = number == len(actions) and not step.game_over
            lived.add(0, action, step._replace(truncated=is_cut))
            lives_lost += step.life_lost
    (data := DQNData(filled)).begin(DQNModule(filled))
    assert len(data.experience) == len(lived) > 90
    assert all(map(torch.equal, everything_in(data.experience), everything_in(lived)))
    assert lives_lost or config.env.id != "breakout"


class Inverted(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 255 - observation


SHAPED = {"class_path": "own_envs.Curriculum", "init_args": {"growth": 0.01}}
CASES = {
    "atari": lambda: atari(ONE),
    "ram": lambda: atari(ONE, {"env.observation": "ram", "model.network": "auto"}),
    "wrapped atari": lambda: atari(ONE, {"env.wrappers": [f"{__name__}.Inverted", SHAPED]}),
    "windows": lambda: cartpole(
        ONE, {"env": {"max_game_frames": 18, "frame_stack": 2}, "replay.sequence_steps": 3}
    ),
    "masks": lambda: cartpole(ONE, define(Doors)),
    "learning wrappers, beneath a frame skip": lambda: cartpole(
        ONE,
        {"env.frame_skip": 2},
        {
            "env.wrappers": [
                *NORMALISE["env.wrappers"],
                "gymnasium.wrappers.TimeAwareObservation",
                SHAPED,
            ]
        },
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_replay_filled_from_collected_play_equals_the_replay_of_that_play(case):
    dataset = collected(config := CASES[case](), 120)
    assert [one.name for one in dataset.env_spec.additional_wrappers] in (
        [],
        ["AtariPreprocessing"],
    )
    assert_equals_live_play(config, dataset, MINE)


def test_replay_filled_from_whole_screens_and_lives_equals_the_replay_of_that_play():
    """The layout of Farama's Atari datasets. The 2013 paper's frames need only one screen."""
    dataset = recorded_by_minari(ale("Breakout"), steps=120)
    rules = {"preprocessing": "nips2013", "noop_max": 0, "sticky_action_probability": 0}
    rules |= {"wrappers": [f"{__name__}.Inverted", SHAPED], "max_game_frames": None}
    assert_equals_live_play(atari(ONE, {"env": rules}), dataset, THEIRS)


def test_a_collected_atari_dataset_names_an_environment_that_gives_its_frames():
    dataset = collected(load_config({"env.id": "pong", "env.noop_max": 0}), 10)
    env = minari.combine_datasets([dataset] * 2, "both-v0").recover_environment()
    frames = [env.reset(seed=0)[0], *(env.step(action)[0] for action in dataset[0].actions)]
    assert np.array_equal(frames, dataset[0].observations)
    assert load_config("quick", {"replay.dataset": "both-v0"}).env.id == "pong"
    with pytest.raises(ValueError, match=r"env\.preprocessing nature2015"):
        Dataset(load_config("nips2013", {"env.id": "pong", "replay.dataset": "both-v0"}))


def test_a_run_takes_its_environment_from_the_data_unless_it_names_another():
    lake = {"env.id": "FrozenLake-v1"}
    collected(load_config(lake, {"env.kwargs.is_slippery": False}), 30)
    recorded_by_minari(gymnasium.make("FrozenLake-v1", is_slippery=False))
    for data in MINE, THEIRS:
        for named in {}, lake:
            env = load_config("cql", data, named).env
            assert (env.id, env.kwargs) == ("FrozenLake-v1", {"is_slippery": False})
        slippery = data | {"env.kwargs.is_slippery": True}
        with pytest.raises(ValueError, match=r"is_slippery False.*replay\.allow_other_env"):
            fit("cql", BRIEFLY, slippery)
    assert summary(fit("cql", BRIEFLY, slippery, {"replay.allow_other_env": True}))["updates"] == 4


@pytest.mark.parametrize(
    ("game", "skip", "keys", "cause"),
    [
        ("SpaceInvaders", 4, {}, "env.id space_invaders"),
        ("Pong", 2, {}, "env.frame_skip 2"),
        ("Pong", 4, {"env.sticky_action_probability": 0.25}, "env.sticky_action_probability 0"),
        ("Pong", 4, {"env.difficulty": 1}, "env.difficulty None"),
    ],
)
def test_another_game_or_other_rules_are_refused(game, skip, keys, cause):
    recorded_by_minari(AtariPreprocessing(ale(game, frameskip=1), frame_skip=skip), steps=3)
    with pytest.raises(ValueError, match=f"{cause}.*allow_other_env"):
        Dataset(load_config("quick", {"env.id": "pong"}, THEIRS, keys))


def test_a_dataset_gets_no_module_imported():
    collected(load_config({"env.id": "CartPole-v1"}), 5)
    path = Path(os.environ["MINARI_DATASETS_PATH"], "mine-v0/data/metadata.json")
    path.write_text(path.read_text().replace("CartPole-v1", "this:Maze-v0"))
    with pytest.raises(ValueError, match="MODULE:Maze-v0"):
        load_config("cql", MINE)
    assert "this" not in sys.modules


def test_text_is_dropped_by_the_runs_wrapper_and_one_in_the_data_is_not_applied_again():
    space = Dict(image=Box(0, 255, (7, 7, 3), np.uint8), mission=Text(9))
    seen = {"image": np.ones((7, 7, 3), np.uint8), "mission": "fetch"}
    drop = {
        "class_path": "gymnasium.wrappers.FilterObservation",
        "init_args": {"filter_keys": ["image"]},
    }
    config = load_config("cql", showing(space, seen, seen), {"env.wrappers": [drop]})
    assert collected(config, 3)[0].observations["mission"] == ["fetch"] * 2
    assert Dataset(load_config(config, MINE)).spec.frame_shape == (3, 7, 7)

    recorded_by_minari(TimeAwareObservation(gymnasium.make("CartPole-v1")))
    with pytest.raises(ValueError, match="recorded through TimeAwareObservation"):
        Dataset(load_config("cql", THEIRS))
    timed = {"env.wrappers": ["gymnasium.wrappers.TimeAwareObservation"]}
    assert Dataset(load_config("cql", THEIRS, timed)).spec.frame_shape == (5,)


class Peeking(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return np.float32(self.unwrapped.state) * 0.5


class Swapped(gymnasium.ActionWrapper):
    def action(self, action):
        return 1 - action


@pytest.mark.parametrize("wrapper", ["Peeking", "Swapped"])
def test_collect_records_above_a_wrapper_that_cannot_be_played_back(wrapper):
    config = cartpole(ONE, {"env.wrappers": [f"{__name__}.{wrapper}", *NORMALISE["env.wrappers"]]})
    dataset = collected(config, 100)
    assert [one.name for one in dataset.env_spec.additional_wrappers] == [wrapper]
    assert_equals_live_play(config, dataset, MINE)


def test_an_offline_agent_keeps_the_statistics_of_its_data():
    collected(load_config(GAUGE, NORMALISE), 200)
    keys = {"model.mlp_hidden": [32], "replay.batch_size": 16, "optimizer.lr": 5e-3}
    for steps in 60, 120:  # a resume does not read the data again
        run = fit("cql", BRIEFLY, MINE, NORMALISE, keys, {"total_steps": steps})
    agent = load_agent(run, trust_code=True)
    statistics = agent.wrapper_states["NormalizeObservation 1"]["obs_rms"]
    assert statistics.count == pytest.approx(400) and 505 < statistics.mean < 515
    env = agent.make_env()
    assert all(env.step(agent.act(*env.reset(seed=seed)))[1] for seed in range(10))


def test_demonstrations_teach_the_live_wrappers():
    collected(load_config(GAUGE, NORMALISE), 40)
    config = cartpole(GAUGE, NORMALISE, MINE)
    (data := DQNData(config)).begin(DQNModule(config))
    counts = [env.wrapper_states()["NormalizeObservation 1"]["obs_rms"].count for env in data.envs]
    assert counts == pytest.approx([81, 81], abs=0.01)


def test_jpeg_and_an_advisory_mask_are_named(caplog):
    recorded_by_minari(ale("Pong"), steps=3, jpeg_encoding=True)
    config = load_config("quick", THEIRS, {"env.num_envs": 1, "model.center_input": False})
    DQNData(config).begin(DQNModule(config))
    assert "JPEG" in caplog.text
    recorded_by_minari(gymnasium.make("Taxi-v4"), steps=60, name="taxi-v0")
    taxi = BRIEFLY | {"replay.dataset": "taxi-v0"}
    with pytest.raises(ValueError, match=r"env\.action_mask"):
        fit("cql", taxi)
    assert summary(fit("cql", taxi, {"env.action_mask": False}))["updates"] == 4


STORED = ROOT / "tests/fixtures/datasets-3"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def released():
    with tarfile.open(STORED / "datasets.tar.xz") as archive:
        archive.extractall(os.environ["MINARI_DATASETS_PATH"], filter="data")


@pytest.mark.parametrize("name", EXPECTED)
def test_what_release_3_recorded_gives_the_steps_that_it_gave(name, released):
    digest, rows = hashlib.sha256(), []
    config = load_config(EXPECTED[name]["keys"], {"replay.dataset": name})
    for first_frame, steps in Dataset(config).episodes():
        digest.update(first_frame.tobytes())
        for action, step in steps:
            mask = b"" if step.action_mask is None else step.action_mask.tobytes()
            digest.update(step.frame.tobytes() + mask)
            rows.append([action, *step[1:5]])
    assert rows == EXPECTED[name]["steps"]
    assert digest.hexdigest() == EXPECTED[name]["frames_and_masks_sha256"]


def test_normalised_data_is_not_scored_without_its_statistics(released):
    keys = BRIEFLY | NORMALISE | {"replay.dataset": "normalised-v0"}
    with pytest.raises(ValueError, match="lacks what that had learned"):
        fit("cql", keys)
    assert summary(fit("cql", keys, {"eval.final_games": 0}))["updates"] == 4
