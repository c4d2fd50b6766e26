"""Runs that a sweep starts: ours, or the agent of a W&B Sweep."""

import shutil
from pathlib import Path

from helpers import ROOT, cartpole, summary, write_yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
from wandb.sdk.lib.config_util import save_config_file_from_dict
from wandb_server import server as server

from dqn_pl import fit, load_config, read_metrics
from dqn_pl.config.files import read_yaml
from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking.destination import recall
from dqn_pl.tracking.trials import in_its_own_folder


def as_the_agent(monkeypatch, run_id, values):
    """Sets what `wandb agent` sets, and returns the flags that it would give."""
    given = {key: {"value": value} for key, value in values.items()}
    save_config_file_from_dict(path := str(Path(f"{run_id}.yaml").absolute()), given)
    variables = {"ENTITY": "team", "PROJECT": "tuning", "SWEEP_ID": "sweep1", "RUN_ID": run_id}
    for name, value in (variables | {"SWEEP_PARAM_PATH": path}).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    return create_sweep_command_args({"args": given})["args"]


def test_each_trial_of_the_example_is_its_own_run_and_folder(server, monkeypatch, cli):
    example = read_yaml(ROOT / "examples/wandb_sweep.yaml")
    values = {"optimizer.lr": 1e-05, "model.double": True, "replay.n_step": 1}
    assert values.keys() == example["parameters"].keys()
    write_yaml("tiny.yaml", cartpole({"wandb.mode": "auto"}))
    command = [*example["command"][example["command"].index("fit") : -1], "--config", "tiny.yaml"]
    assert cli(*command, *as_the_agent(monkeypatch, "one", values))[0] == 0
    as_the_agent(monkeypatch, "two", values)  # the same values, and a command without ${args}
    assert cli(*command)[0] == 0

    assert [*server.runs] == [("team", "tuning", "one"), ("team", "tuning", "two")]
    for (*_, run_id), run in server.runs.items():
        (folder,) = Path().glob(f"runs/*-{run_id}")
        assert run.details["sweep"] == "sweep1" and run.rows == read_metrics(folder)
        assert run.config["optimizer.lr"] == run.config["optimizer"]["lr"] == 1e-05
        assert run.summary[example["metric"]["name"]] == summary(folder)["final_score"]


def test_a_trial_goes_inside_a_given_run_dir_and_stays_there(monkeypatch):
    as_the_agent(monkeypatch, "one", {})
    config = in_its_own_folder(load_config({"run_dir": "mine"}))
    assert config.run_dir == in_its_own_folder(config).run_dir == "mine/one"


def test_a_released_sweep_stays_in_its_project_when_it_is_extended():
    sweep = Path(shutil.copytree(ROOT / "tests/fixtures/studies-1/ablation", "study"))
    assert recall(RunFolder(sweep / "trials/new")).project == "dqn_pl"
    run = Path(shutil.copytree(ROOT / "tests/fixtures/run-1", "run"))
    fit(run / "config.yaml", {"wandb.project": None, "total_steps": 300})
    assert RunFolder(run).read_config().wandb.project is None
    assert recall(RunFolder(run)).project == "dqn_pl"
