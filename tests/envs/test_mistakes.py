"""What is wrong with an environment is said in one line."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text
from helpers import cartpole, checkpoint
from own_envs import Cue, define, showing

from dqn_pl import fit, load_config
from dqn_pl.config.files import parse_yaml
from dqn_pl.envs import make_env

IMAGE = Box(0, 9, (5, 5), np.uint8)
MISSION = Dict(cell=Discrete(3), mission=Text(9)), *[{"cell": 0, "mission": "go"}] * 2


def always(space, observation):
    return showing(space, observation, observation)


def masked(mask):
    return define(info=lambda self: {"action_mask": mask})


MISTAKES = {
    "a reward of nan": define(pay=lambda *_: np.nan),
    "step 1 of an episode": define(pay=lambda *_: np.inf),
    "a reward that is not one number": define(pay=lambda *_: None),
    "observation that holds nan": always(Box(-np.inf, np.inf, (2,)), [0, np.nan]),
    "observation that holds -inf": always(Box(-np.inf, np.inf, (2,)), [0, -np.inf]),
    "shape (3,), but its space has (2,)": always(Box(0, 1, (2,)), np.zeros(3)),
    "holds 255, outside its space's bounds of 0 to 1": always(Box(0, 1, (2,)), [0, 255]),
    "holds 10 in view": always(Dict(view=IMAGE), {"view": np.full((5, 5), 10, np.uint8)}),
    "holds -1": always(Discrete(3), -1),
    "holds fractions": always(IMAGE, np.full((5, 5), 0.5)),
    "is NoneType": always(Discrete(3), None),
    "has the parts ['b']": always(Dict(a=Discrete(2)), {"b": 0}),
    "is ndarray, but its space is Dict": always(Dict(a=Discrete(2)), np.zeros(1)),
    "part mission of": showing(*MISSION),
    "is Sequence": always(Sequence(Discrete(2)), ()),
    "the limit is": always(Discrete(10**9), 0),
    "mask that has shape (3,)": masked([1, 1, 1]),
    "other than 0 and 1": masked([0, -np.inf]),
    "allows no action": masked([0, 0]),
    "gymnasium.wrappers.DiscretizeAction": {"env.id": "Pendulum-v1"},
    "uses the old Gym API": define(reset=lambda self: np.zeros(2)),
    "other than (observation, info)": define(reset=lambda self, **_: np.zeros(2)),
    "ActionWrapper": define(action_space=MultiBinary(2)),
    "1,000,000 actions": define(action_space=MultiDiscrete([1000, 1000])),
    "not from gymnasium.spaces": define(action_space=2),
    "unexpected keyword argument 'colour'": define() | {"env.kwargs.colour": 1},
    "KeyError: '5x5'": {"env.id": "FrozenLake-v1", "env.kwargs.map_name": "5x5"},
    "TimeLimit failed": define() | {"env.wrappers": "gymnasium.wrappers.TimeLimit"},
    "is not a gymnasium.Wrapper": define() | {"env.wrappers": "pprint.pformat"},
    "gives none": define() | {"env.preprocessing": "nips2013"},
    "Use auto": define() | {"model.network": "nature"},
    "No module named 'absent'": {"env.id": "absent:Maze-v0"},
    "pip install minatar": {"env.id": "MinAtar/Breakout-v0"},
    "has no mode 3. It has 0, 4, 8": {"env.id": "breakout", "env.mode": 3},
    "has no difficulty 2": {"env.id": "breakout", "env.difficulty": 2},
}


def refusal(*layers):
    with pytest.raises(ValueError) as caught:
        fit(cartpole(*layers))
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_cause_is_named_before_anything_is_written(cause, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minatar", None)
    assert cause in refusal(MISTAKES[cause])
    assert not any(tmp_path.iterdir())


def test_an_environments_own_error_is_left_as_it_is():
    assert "invalid literal" in refusal(define(pay=lambda *_: int("one")))


@pytest.mark.parametrize("keys", [showing(*MISSION), {"env.id": "Pendulum-v1"}])
def test_the_wrapper_that_is_advised_works(keys):
    advised = parse_yaml(refusal(keys).split('"')[-2], "the advice")
    env = make_env(load_config(keys, {"env.wrappers": advised}).env, seed=0)
    env.reset()
    assert np.isfinite(env.step(1).frame).all()


def test_small_liberties_with_a_space_are_allowed():
    env = make_env(load_config(always(Box(0, 1, (2,)), [1.25, 0])).env, seed=0)
    assert env.reset().tolist() == [1.25, 0]


def test_a_late_nan_names_the_runs_step_and_the_run_goes_on_once_it_is_mended():
    def __init__(self):
        Cue.__init__(self)
        self.calls = itertools.count(1)

    broken = [True]
    late = define(
        __init__=__init__, pay=lambda self, _: np.nan if broken and next(self.calls) > 250 else 0
    )
    keys = late | {"total_steps": 300, "env.num_envs": 1, "run_dir": "run"}
    assert "had taken 250 steps" in refusal(keys, {"checkpoint.every_steps": 100})
    assert all(weights.isfinite().all() for weights in checkpoint("run")["state_dict"].values())
    broken.clear()
    assert checkpoint(fit(cartpole(keys)))["dqn_pl"]["clock"]["agent_steps"] == 300


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "doesn't exist"), ([], "is missing"), (["pong.bin"], "hash")]
)
def test_a_wrong_rom_folder_is_named(refused, monkeypatch, tmp_path, content, cause):
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path / "roms"))
    if content is not None:
        (tmp_path / "roms").mkdir()
    for name in content or []:
        (tmp_path / "roms" / name).write_text("not a cartridge")
    message = refused("evaluate", "--random", "pong")
    assert cause in message and "ALE_ROMS_DIR" in message


def test_importing_the_emulator_does_not_hide_a_users_own_pong():
    program = (
        "import gymnasium, dqn_pl; gymnasium.register('Pong-v0', 'own_envs:Cue');"
        "dqn_pl.load_config({'env.id': 'Pong-v0'})"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Pong-v0 means both" in done.stderr
