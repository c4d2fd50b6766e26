"""Recording play, and learning from it."""

import os
import signal
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import assert_same_run, atari, cartpole, summary
from minari.data_collector import EpisodeBuffer
from own_envs import Doors, define
from toys import callback

from dqn_pl import DQNData, DQNModule, fit, load_agent, load_config, read_metrics
from dqn_pl.envs import Env, make_env
from dqn_pl.support import seeds

pytestmark = pytest.mark.filterwarnings("ignore:::minari")
OFFLINE = {"replay": {"offline": True, "capacity": 500}, "total_steps": 60, "eval.every_steps": 30}
UNSCORED = {"eval": {"every_steps": None, "final_games": 0}}


def theirs(name="theirs-v0", observation_space=None, action_space=None, **fields):
    """A dataset that someone made with Minari alone: five episodes of two steps."""
    episode = {
        "observations": np.eye(4, dtype=np.float32)[:3],
        "actions": np.array([0, 1]),
        "rewards": [0.0, 1.0],
        "terminations": [False, True],
        "truncations": [False, False],
    }
    minari.create_dataset_from_buffers(
        name,
        [EpisodeBuffer(**episode | fields)] * 5,
        observation_space=observation_space or Box(-5, 5, (4,)),
        action_space=action_space or Discrete(2),
    )
    return {"replay.dataset": name}


def everything_in(replay):
    batch = replay._batch(np.arange(len(replay) - replay._config.steps_held_back(1)))
    return [part for part in batch if torch.is_tensor(part)]


@pytest.mark.parametrize("case", ["atari", "windows", "masks"])
def test_replay_filled_from_a_dataset_equals_the_replay_of_that_play(cli, case):
    keys = {"env.num_envs": 1, "replay.capacity": 500, "total_steps": 2, "eval.final_games": 0}
    config = {
        "atari": lambda: atari(keys),
        "windows": lambda: cartpole(
            keys, {"env": {"max_game_frames": 18, "frame_stack": 2}, "replay.sequence_steps": 3}
        ),
        "masks": lambda: cartpole(keys, define(Doors)),
    }[case]()
    assert (
        cli("collect", fit(config), "--steps", 200, "--dataset", "mine/play-v0", "--epsilon", 0.9)[
            0
        ]
        == 0
    )
    dataset, module = minari.load_dataset("mine/play-v0"), DQNModule(config)
    env, lived = make_env(config.env, seeds.derive(0, "emulator")), module.build_experience()
    for episode in dataset.iterate_episodes():
        lived.begin_episode(0, env.reset())
        for number, action in enumerate(episode.actions.tolist(), start=1):
            step = env.step(action)
            lived.add(
                0, action, step._replace(truncated=number == len(episode) and not step.game_over)
            )
    data = DQNData(filled := load_config(config, {"replay.dataset": "mine/play-v0"}))
    data.begin(DQNModule(filled))
    assert dataset.total_steps == len(data.experience) == len(lived) == 200
    assert all(map(torch.equal, everything_in(data.experience), everything_in(lived)))
    assert case != "atari" or dataset[0].observations.shape[1:] == (84, 84)


def test_offline_no_environment_is_needed_and_only_time_limits_bootstrap(monkeypatch):
    monkeypatch.setattr(Env, "__init__", None)
    space = Dict(place=Discrete(3))
    fast = {
        "total_steps": 400,
        "optimizer.lr": 5e-3,
        "model.gamma": 0.5,
        "model.target_sync_steps": 10,
    }
    values = []
    for name, ends in ("ended-v0", True), ("cut-v0", False):
        endings = {"terminations": [False, ends], "truncations": [False, not ends]}
        data = theirs(
            name,
            space,
            observations={"place": np.array([0, 0, 0])},
            actions=np.array([1, 1]),
            rewards=[1.0, 1.0],
            **endings,
        )
        run = fit(
            cartpole(OFFLINE, UNSCORED, data, fast, {"env.id": "Plant", "model.cql_weight": 0.1})
        )
        assert summary(run)["updates"] == 400 and "train/score" not in set().union(
            *read_metrics(run)
        )
        values.append(load_agent(run).q_values({"place": 0}))
    assert [q[1] for q in values] == pytest.approx([1.25, 2], abs=0.15) and all(
        q[0] < q[1] - 1 for q in values
    )


@pytest.mark.parametrize("keys", [OFFLINE, {}], ids=["offline", "demonstrations"])
def test_a_run_resumes_exactly_and_its_data_is_part_of_the_experiment(keys):
    config = cartpole(keys, theirs())
    with pytest.raises(KeyboardInterrupt):
        fit(config, {"run_dir": "broken"}, callback("SignalAt", step=44))
    whole = fit(config)
    minari.delete_dataset("theirs-v0")
    theirs(rewards=[0.0, 2.0])
    with pytest.raises(ValueError, match=r"replay\.dataset theirs-v0 has changed"):
        fit(config)
    assert_same_run(fit(config, {"run_dir": "broken"}), whole)


@pytest.mark.parametrize(
    "head", ["scalar", "hl_gauss", "categorical", "quantile", "implicit_quantile"]
)
def test_cql_adds_its_penalty_under_every_head(head):
    config = cartpole(OFFLINE, theirs(), {"model.head": head})
    plain, conservative = (DQNModule(load_config(config, {"model.cql_weight": w})) for w in (0, 2))
    (data := DQNData(config)).begin(plain)
    batch = data.experience.sample(0)
    without, with_it = (m.objective(m.online, m.target, batch) for m in (plain, conservative))
    imitation = torch.nn.functional.cross_entropy(
        plain(batch.observations), batch.actions, reduction="none"
    )
    torch.testing.assert_close(with_it.losses - without.losses, 2 * imitation, atol=1e-4, rtol=0)


def damaged():
    keys = theirs()
    path = Path(os.environ["MINARI_DATASETS_PATH"], "theirs-v0/data/main_data.hdf5")
    path.write_bytes(path.read_bytes()[:3000])
    return keys


MISTAKES = {
    "no Minari dataset": lambda: {"replay.dataset": "absent-v0"},
    "needs replay.dataset": dict,
    "is damaged": damaged,
    "has the spaces": lambda: theirs(observation_space=Box(0, 1, (3,)), observations=np.eye(3)),
    "continuous actions": lambda: theirs(action_space=Box(0, 1, ())),
    "holds nan": lambda: theirs(observations=np.full((3, 4), np.nan)),
    "reward of nan": lambda: theirs(rewards=[0.0, np.nan]),
    "not legal": lambda: theirs(actions=np.array([0, 2])),
    "replay.capacity is 9": lambda: theirs() | {"replay.capacity": 9},
    "of memory": lambda: (
        theirs() | {"replay.capacity": 10**9, "model.memory": "lstm", "replay.sequence_steps": 1}
    ),
    "env.frame_skip 1": lambda: theirs() | {"env.frame_skip": 2},
    "an agent that acts": lambda: theirs() | {"epsilon.end": 0.5},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_bad_input_gets_one_line_and_no_folder(cause, tmp_path):
    with pytest.raises(ValueError, match=cause) as error:
        fit(cartpole(OFFLINE, MISTAKES[cause]()))
    assert "\n" not in str(error.value) and not list(tmp_path.iterdir())


def test_collect_never_overwrites_and_leaves_nothing_when_it_is_stopped(cli):
    command = "collect", "--steps", 50, "--dataset", "a-v0", "--random"
    stopping = define(pay=lambda self, action: signal.raise_signal(signal.SIGTERM) or 0.0)
    assert cli(*command, stopping["env.id"])[0] == 128 + signal.SIGTERM
    assert not os.listdir(os.environ["MINARI_DATASETS_PATH"])
    assert cli(*command, "CartPole-v1")[0] == 0
    status, _, error = cli(*command, "Acrobot-v1")
    assert status == 2 and "exists" in error
    assert minari.load_dataset("a-v0").action_space == gymnasium.make("CartPole-v1").action_space


def test_a_branch_cannot_bring_a_dataset_that_its_replay_would_lack():
    keys = {"branch_from": fit(cartpole()), "total_steps": 300} | theirs()
    with pytest.raises(ValueError, match=r"replay\.dataset was null"):
        fit(cartpole(keys))
