"""Recording play, and learning from it."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import minari
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import assert_same_run, cartpole, summary
from minari.data_collector import EpisodeBuffer
from own_envs import define
from toys import callback

from dqn_pl import DQNData, DQNModule, fit, load_agent, load_config, read_metrics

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


def test_offline_no_environment_is_needed_and_only_time_limits_bootstrap(monkeypatch):
    monkeypatch.setattr(gymnasium, "make", None)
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


def in_arrow():
    keys = theirs()
    path = Path(os.environ["MINARI_DATASETS_PATH"], "theirs-v0/data/metadata.json")
    path.write_text(path.read_text().replace("hdf5", "arrow"))
    return keys


MISTAKES = {
    "no Minari dataset": lambda: {"replay.dataset": "absent-v0"},
    "needs replay.dataset": dict,
    "is damaged": damaged,
    "needs pyarrow": in_arrow,
    "has the spaces": lambda: theirs(observation_space=Box(0, 1, (3,)), observations=np.eye(3)),
    "continuous actions": lambda: theirs(action_space=Box(0, 1, ())),
    "holds nan": lambda: theirs(observations=np.full((3, 4), np.nan)),
    "reward of nan": lambda: theirs(rewards=[0.0, np.nan]),
    "not legal": lambda: theirs(actions=np.array([0, 2])),
    "replay.capacity is 9": lambda: theirs() | {"replay.capacity": 9},
    "env.frame_skip 1": lambda: theirs() | {"env.frame_skip": 2},
    "an agent that acts": lambda: theirs() | {"epsilon.end": 0.5},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_bad_input_gets_one_line_and_no_folder(cause, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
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


def test_collect_takes_a_relative_folder_and_refuses_what_cannot_fit(cli, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "kept")
    assert cli("collect", "--random", "CartPole-v1", "--steps", 20, "--dataset", "my/a-v0")[0] == 0
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**6))
    status, _, error = cli("collect", "--random", "pong", "--steps", 200, "--dataset", "b-v0")
    assert status == 2 and "needs about 1.4" in error and os.listdir("kept") == ["my"]


def test_collect_ends_in_one_line_when_a_write_fails(cli):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, before[1]))
    try:
        status, _, error = cli(
            "collect", "--random", "pong", "--steps", 200, "--dataset", "my/a-v0"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert status == 1 and len(error.splitlines()) == 1 and "Cannot write" in error
    assert not os.listdir(os.environ["MINARI_DATASETS_PATH"])


def test_offline_replay_has_the_size_of_the_data_and_holds_none_back():
    data = theirs(actions=np.array([[0.0], [1.0]]))  # as a table of logs gives them
    config = load_config("cql", data, {"replay.sequence_steps": 2, "replay.capacity": 10**9})
    assert (
        summary(fit(config, UNSCORED, {"total_steps": 1, "wandb.mode": "disabled"}))["updates"] == 1
    )
    (filled := DQNData(config)).begin(DQNModule(config))
    windows = filled.experience.sample(0)
    assert set(windows.indices[windows.learned].tolist()) == set(range(10))


def test_a_branch_cannot_bring_a_dataset_that_its_replay_would_lack():
    keys = {"branch_from": fit(cartpole()), "total_steps": 300} | theirs()
    with pytest.raises(ValueError, match=r"replay\.dataset was null"):
        fit(cartpole(keys))
