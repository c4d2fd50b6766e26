"""A finished result is returned only if it is what the command would produce."""

import functools
import os
import shutil
import stat
import subprocess
import sys
import types
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from helpers import COMMAND, cartpole, summary
from own_envs import Cue
from toys import callback

from dqn_pl import fit, load_config
from dqn_pl.runs import sources

BRIEF = {"total_steps": 60, "eval.every_steps": None}


def test_an_edit_to_our_own_code_counts_and_an_upgrade_does_not(monkeypatch, cli):
    run = fit(cartpole(BRIEF))
    monkeypatch.setitem(sources._OWN, "dqn_pl/algorithm/objectives/q_learning.py", "edited")
    for steps in 60, 80:
        with pytest.raises(ValueError, match=r"q_learning\.py has been edited"):
            fit(cartpole(BRIEF, {"total_steps": steps}))
    fit(cartpole(BRIEF, {"seed": 1}))
    cli("report", "runs")
    assert len(Path("report/table.csv").read_text().splitlines()) == 3
    monkeypatch.setattr(sources, "__version__", "99")
    assert fit(cartpole(BRIEF, {"total_steps": 80})) == run and summary(run)["agent_steps"] == 80


@pytest.fixture
def script(monkeypatch):
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    exec("import lightning\nclass Mine(lightning.Callback): ...", vars(main))
    Path("train.py").write_text("steps = 60")
    main.__file__ = "train.py"
    return cartpole(BRIEF, {"trainer.callbacks": ["__main__.Mine"]})


def test_a_script_takes_over_a_folder_only_if_run_dir_names_it(script):
    first, second = fit(script), fit(script)
    assert second == Path(f"{first}-2")
    stop = {"trainer.callbacks+": callback("SignalAt", step=20)["trainer.callbacks"]}
    with pytest.raises(KeyboardInterrupt):
        fit(script, stop)
    with pytest.raises(ValueError, match=f"{first.name}-3 holds an unfinished run"):
        fit(script)
    Path("train.py").write_text("steps = 80")
    assert summary(fit(script, {"run_dir": f"{first}-3"}))["agent_steps"] == 60
    with pytest.raises(ValueError, match="the script has been edited"):
        fit(script, {"run_dir": first})


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize(
    "other",
    [
        {"kwargs": {"prize": np.float32(7)}},
        {"max_episode_steps": 1},
        {"entry_point": functools.partial(Cue, 7)},
    ],
)
def test_another_registration_is_noticed(other):
    gymnasium.register("Again-v0", Cue)
    fit(config := cartpole(BRIEF, {"env.id": "Again-v0"}))
    gymnasium.register("Again-v0", **{"entry_point": Cue} | other)
    with pytest.raises(ValueError, match="registered with other arguments"):
        fit(config)


def test_other_weights_at_init_from_are_noticed():
    shutil.copy(fit(cartpole(BRIEF)) / "checkpoints/best.ckpt", "start.ckpt")
    child = fit(config := cartpole(BRIEF, {"init_from": "start.ckpt"}))
    shutil.copy(child / "checkpoints/best.ckpt", "start.ckpt")
    with pytest.raises(ValueError, match=r"init_from start\.ckpt has changed"):
        fit(config)
    os.remove("start.ckpt")
    assert fit(config) == child


def test_a_module_that_becomes_a_package_is_watched_and_a_private_file_stays_so(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    code = "import lightning\nclass Mine(lightning.Callback): scale = {}"
    Path("grown.py").write_text(code.format(1))
    Path("grown.py").chmod(0o600)
    run = fit(config := cartpole(BRIEF, {"trainer.callbacks": ["grown.Mine"]}))
    assert stat.S_IMODE((run / "sources/grown.py").stat().st_mode) == 0o600
    os.renames("grown.py", "grown/__init__.py")
    Path("grown/__init__.py").write_text(code.format(2))
    monkeypatch.delitem(sys.modules, "grown")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(ValueError, match=r"grown\.py has been edited"):
        fit(config)


def test_a_report_spares_a_folder_of_other_things_and_names_mixed_precisions(cli):
    fit(cartpole(BRIEF)), fit(cartpole(BRIEF, {"seed": 1, "trainer.precision": "bf16-mixed"}))
    Path("report").mkdir()
    Path("report/results.csv").write_text("mine")
    assert cli("report", "runs")[0] == 2 and Path("report/results.csv").read_text() == "mine"
    assert "differ in precision" in " ".join(cli("report", "runs", "--out", "report")[1].split())
    assert cli("report", "runs")[0] == 0


def test_the_working_folder_supplies_no_module_and_none_is_unix_only():
    run = fit(cartpole(BRIEF))
    for name in "typing", "argparse", "yaml", "rich", "pydantic":
        (run / f"{name}.py").write_text("open('MARKER', 'w').close()")
    assert subprocess.run([*COMMAND, "runs", "."], cwd=run, capture_output=True).returncode == 0
    assert not (run / "MARKER").exists()
    hiding = "import sys; sys.modules.update(fcntl=None, resource=None)\n"
    hiding += "from dqn_pl.cli import main; sys.exit(main(['runs']))"
    assert subprocess.run([sys.executable, "-c", hiding], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"model.mlp_hidden": [65_536] * 2},
        {"model.mlp_hidden": [65_536], "replay": {"batch_size": 65_536, "capacity": 10**5}},
    ],
)
def test_a_network_or_a_batch_too_large_for_memory_is_refused(keys, monkeypatch, tmp_path):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=8e9))
    with pytest.raises(ValueError, match="GB of memory"):
        fit(cartpole(keys))
    assert not list(tmp_path.iterdir())


DEAD = {
    "epsilon.decay_per_step": 0.9,
    "replay.priority_exponent": 0.1,
    "replay.burn_in_steps": 2,
    "model.noisy_sigma": 5,
    "model.atoms": 11,
    "model.dueling_shares_hidden": True,
    "optimizer.rmsprop_eps": 1,
    "optimizer.lr_end_factor": 0.5,
    "env.stack_padding": "zeros",
}


@pytest.mark.parametrize("key", DEAD)
def test_a_key_that_does_nothing_is_refused(key):
    with pytest.raises(ValueError, match=f"{key} needs"):
        load_config("cartpole", {key: DEAD[key]})


def test_a_later_file_may_switch_a_part_off_but_flags_count_together(refused):
    off = load_config("cartpole", {"model.target_sync_steps": 5}, {"model.target_network": False})
    assert load_config(off) == off
    flags = "--model.target_sync_steps 5 --model.target_network false"
    assert "needs model.target_network" in refused("fit", *flags.split())
    assert "only a label" in refused("fit", "--recipe", "rainbow", "--compile", "true")
