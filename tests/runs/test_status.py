"""`dqn-pl runs`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from made_up_runs import logged, made_up

from dqn_pl.runs import storage
from dqn_pl.runs.study import Manifest, StudyFolder, Trial

BUDGET = {"total_steps": 1000}


def listed(cli, *words):
    status, out, _ = cli("runs", *words, "--json")
    assert status == 0
    return {Path(one["path"]).name: one for one in json.loads(out)}


def test_each_state_of_a_run(cli):
    made_up("runs/finished", 7, BUDGET)
    made_up("runs/diverged", 0, BUDGET, diverged=True, agent_steps=300)
    made_up("runs/stopped", None, BUDGET)
    made_up("runs/extended", 7, BUDGET, agent_steps=200)
    made_up("runs/early", 7, BUDGET, agent_steps=300, total_steps=1000)
    made_up("runs/broken", None).config.write_text("[")
    live = made_up("runs/live", None, BUDGET, rows=logged("train/score", [1, 2, 3, 6]))
    before = set(Path().rglob("*"))
    assert listed(cli)["live"]["state"] == "stopped" and set(Path().rglob("*")) == before
    with storage.locked(live.path):
        found = listed(cli)
        lines = [" ".join(line.split()) for line in cli("runs")[1].splitlines()]
    assert {name: (one["state"], one["progress"], one["score"]) for name, one in found.items()} == {
        "broken": ("unreadable", 0, None),
        "diverged": ("diverged", 0.3, 0),
        "early": ("finished", 1, 7),
        "extended": ("stopped", 0.3, 2),
        "finished": ("finished", 1, 7),
        "live": ("running", 0.4, 3),
        "stopped": ("stopped", 0.3, 2),
    }
    assert "runs/live breakout running 400 40% 3.00 training 0:01:00" in lines


def test_a_sweeps_time_left_counts_the_trials_that_wait(cli):
    folder = StudyFolder(Path("runs/study"))
    manifest = Manifest(name="study", varied=[], anchor_params={}, anchor_config={})
    for seed in range(3):
        trial = Trial(name=f"t{seed}", variant="v", game="pong", seed=seed, params={}, **BUDGET)
        manifest.trials[trial.name] = trial
    folder.write(manifest)
    made_up("runs/study/trials/t0", 1, BUDGET)
    live = made_up("runs/study/trials/t1", None, BUDGET, rows=logged("train/score", [1] * 5))
    assert listed(cli)["study"]["state"] == "stopped"
    with storage.locked(live.path):
        (study,) = listed(cli, "runs", "runs/study/trials/t0").values()
    assert (study["state"], study["progress"]) == ("running", 0.5)
    assert study["seconds_left"] == pytest.approx(150)
    assert [trial["state"] for trial in study["trials"]] == ["finished", "running", "waiting"]


def test_nothing_to_list(cli, refused):
    assert "No run" in cli("runs")[1] and listed(cli) == {}
    assert "not a folder" in refused("runs", "absent")


def test_it_imports_nothing_slow():
    made_up("runs/a", 1)
    program = "import sys, dqn_pl.cli; dqn_pl.cli.main(['runs']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "finished" in words and not {"torch", "numpy", "matplotlib"} & set(words)


def test_version(cli, capfd):
    with pytest.raises(SystemExit):
        cli("--version")
    name, version = capfd.readouterr().out.split()
    assert name == "dqn-pl" and version[0].isdigit()


def test_findings_are_listed(cli):
    finding = {"kind": "no_updates", "agent_steps": 1000, "message": "No update was made."}
    made_up("runs/idle", 7, BUDGET, findings=[finding])
    assert "runs/idle: hardly any updates by step 1,000" in cli("runs")[1]
    assert listed(cli)["idle"]["findings"] == [finding]


def test_a_state_is_of_the_budget_that_is_asked_for():
    run = made_up("run", 7, BUDGET, agent_steps=200, total_steps=200)
    assert (run.state(), run.outcome()) == ("stopped", None)
    storage.write_json(run.diverged, {"agent_steps": 300, "total_steps": 1000, "message": "NaN"})
    assert (run.state(), run.outcome()["agent_steps"]) == ("diverged", 300)
    assert (run.state(200), run.outcome(200)["final_score"]) == ("finished", 7)
