"""Studies. Most run their trials in this process; the one that is killed has real workers."""

import functools
import json
import multiprocessing
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import helpers
import optuna
import psutil
import pytest
from helpers import (
    COMMAND,
    ROOT,
    assert_same_run,
    cartpole,
    read_wandb,
    sweep_file,
    wait_for,
    wandb_history,
    wandb_run,
    write_yaml,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from toys import callback

from dqn_pl import envs, fit, load_config, read_metrics
from dqn_pl.config.files import read_yaml, shipped
from dqn_pl.runs.folder import RunFolder, write_config
from dqn_pl.runs.metrics import latest_metrics
from dqn_pl.runs.status import trial_state
from dqn_pl.runs.study import StudyFolder
from dqn_pl.sweep import local, worker
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.local import LocalLauncher
from dqn_pl.sweep.slurm import SlurmLauncher

SWEEP = "sweep", "--config", "s.yaml", "--sweep_dir", "study", "--workers", "2"
TWO_BY_TWO = {"replay.enabled": [True, False], "model.target_network": [True, False]}


def results(study):
    """A row for each trial, from sweep.json and the run's folder."""
    folder, rows = StudyFolder(Path(study)), []
    for trial in folder.read().trials.values():
        run = folder.run(trial)
        summary = run.outcome(trial.total_steps) or {}
        rows.append(trial.model_dump() | summary | {"state": trial_state(run, trial)})
    return rows


@pytest.fixture
def unreported(monkeypatch, trials_in_this_process):
    """Drawing the report takes longer than the trials do."""
    monkeypatch.setattr("dqn_pl.report.write_report", lambda *_: None)


def optuna_trials():
    return optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend("study/study.journal"))
    ).trials


def test_four_trials_killed_midway_end_as_four_results_and_four_wandb_runs(cli, request):
    sweep_file(
        overrides={"wandb.mode": "offline", "total_steps": 600, "eval.every_steps": 300},
        seeds=[0, 1],
        grid={"replay.enabled": [True, False]},
    )
    with subprocess.Popen([*COMMAND, *SWEEP[:-1], "1"], stdout=subprocess.DEVNULL) as coordinator:
        try:
            wait_for(lambda: len(list(Path().glob("study/trials/*/metrics.jsonl"))) >= 2)
            workers = psutil.Process(coordinator.pid).children(recursive=True)
        finally:
            coordinator.kill()
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    assert 1 <= len(list(Path().glob("study/trials/*/summary.json"))) < 3
    assert not list(Path().glob("study/trials/*seed1*"))  # seeds go round by round
    with open("study/study.journal", "a") as journal:
        journal.write('{"torn')

    request.getfixturevalue("trials_in_this_process")
    assert cli(*SWEEP)[0] == 0
    rows = helpers.results("study")
    assert len({(row["variant"], row["seed"]) for row in rows}) == len(rows) == 4
    assert all(row["state"] == "finished" and row["agent_steps"] == "600" for row in rows)
    assert sorted(t.value for t in optuna_trials()) == sorted(float(r["final_score"]) for r in rows)
    ids = set()
    for row in rows:
        run = Path(row["run_dir"])
        assert_same_run(
            run,
            fit(run / "config.yaml", {"run_dir": f"unbroken/{run.name}", "wandb.mode": "disabled"}),
        )
        for details in map(wandb_run, map(read_wandb, run.glob("wandb/offline-run-*"))):
            config = details["config"]["update"]
            assert (details["run_group"], config["variant"], str(config["seed"])) == (
                "study",
                row["variant"],
                row["seed"],
            )
            ids.add(details["run_id"])
    assert len(ids) == 4

    (folder,) = Path().glob("study/wandb/offline-run-*")
    records = read_wandb(folder)
    assert wandb_run(records)["run_group"] == "study" and "scores" in str(wandb_history(records))
    table = json.loads(next(folder.glob("files/media/table/results*")).read_text())
    assert [row[table["columns"].index("final_score")] for row in table["data"]] == [
        float(r["final_score"]) for r in rows
    ]


def test_a_failed_trial_is_tried_again_and_a_diverged_one_is_a_result(cli, unreported):
    Path("trouble").touch()
    keys = {"optimizer.name": "torch.optim.SGD", "model.loss": "squared"}
    keys["checkpoint.keep_replay"] = False
    sweep_file(
        overrides=keys | callback("FailWhileFileExists", path="trouble", lr=0.01),
        grid={"optimizer.lr": [0.001, 0.01, 1e12]},
    )
    status, _, message = cli(*SWEEP)
    assert status == 1 and "1 trial failed" in message
    assert [row["state"] for row in results("study")] == ["finished", "failed", "diverged"]
    assert "licence server" in results("study")[1]["cause"]
    Path("trouble").unlink()
    status, out, _ = cli(*SWEEP)
    assert status == 0 and out.count(", seed 0: ") == 1
    assert [row["state"] for row in results("study")] == ["finished", "finished", "diverged"]
    assert sorted(t.state.name for t in optuna_trials()) == ["COMPLETE"] * 3 + ["FAIL"]
    assert not list(Path().glob("study/trials/*/checkpoints/replay"))


def test_more_seeds_values_and_steps_extend_and_a_changed_base_is_refused(cli, refused, unreported):
    sweep_file(grid={"replay.capacity": [20]})
    cli(*SWEEP)
    (first,) = Path().glob("study/trials/*/summary.json")
    before = first.read_text()
    sweep_file(grid={"replay": {"capacity": [30, 2e1]}}, seeds=[0, 1])
    assert cli(*SWEEP)[0] == 0 and first.read_text() == before
    assert len(results("study")) == len(optuna_trials()) == 4
    for keys, named in (
        ({"model.gamma": 0.5}, "model.gamma was 0.99, now 0.5"),
        ({"total_steps": 100}, "total_steps"),
    ):
        sweep_file(overrides=keys, grid={"replay.capacity": [20]})
        assert named in refused(*SWEEP)
    sweep_file(overrides={"total_steps": 260}, grid={"replay.capacity": [20, 30]}, seeds=[0, 1])
    assert cli(*SWEEP)[0] == 0 and {row["agent_steps"] for row in results("study")} == {260}
    sweep_file(overrides={"total_steps": 280}, grid={"replay.capacity": [20, 30]})
    assert cli(*SWEEP)[0] == 0  # seed 1 stays behind, and must not be averaged with seed 0
    states = {(row["seed"], row["state"], "final_score" in row) for row in results("study")}
    assert states == {(0, "finished", True), (1, "stopped", False)}


def test_an_edited_setting_is_refused_and_reordered_keys_are_the_same_study(
    cli, refused, unreported
):
    grid = {"replay.capacity": [20], "replay.n_step": [2]}
    sweep_file(settings={"a": {}, "b": {"optimizer.lr": 0.001}}, grid=grid)
    cli(*SWEEP)
    rows = results("study")
    sweep_file(settings={"a": {}, "b": {"optimizer.lr": 0.1}}, grid=grid, seeds=[0, 1])
    assert "optimizer.lr was 0.001, now 0.1" in refused(*SWEEP)
    sweep_file(settings={"a": {}, "b": {"optimizer.lr": 0.001}}, grid=dict(reversed(grid.items())))
    assert cli(*SWEEP)[0] == 0 and results("study") == rows


@pytest.mark.parametrize("fixture", ["studies-1", "studies-2", "studies-3"])
@pytest.mark.parametrize(
    ("kind", "more", "steps", "optuna_total"),
    [("ablation", {"overrides": {"total_steps": 180}}, 180, 4), ("tuning", {"trials": 2}, 120, 2)],
)
def test_a_study_of_every_released_format_opens_and_extends(
    cli, unreported, fixture, kind, more, steps, optuna_total
):
    shutil.copytree(ROOT / "tests/fixtures" / fixture, ".", dirs_exist_ok=True)
    Path(kind).rename("study")
    # The last row averages a part of a logging period, which a longer run completes.
    before = {run: read_metrics(run)[:-1] for run in Path("study/trials").iterdir()}
    first = optuna_trials()[0]
    write_yaml("s.yaml", read_yaml(Path(f"{kind}.yaml")) | more)
    assert cli(*SWEEP)[0] == 0
    assert {(r["state"], r["agent_steps"]) for r in results("study")} == {("finished", steps)}
    assert len(before) == 2 and all(read_metrics(r)[: len(old)] == old for r, old in before.items())
    assert optuna_trials()[0] == first and len(optuna_trials()) == optuna_total


@pytest.mark.parametrize(
    ("kind", "more", "new_runs"),
    [("ablation", {"overrides": {"total_steps": 180}}, {0}), ("tuning", {"trials": 6}, {1, 2})],
)
def test_a_study_of_format_3_gets_back_the_arguments_that_it_took_for_secrets(
    cli, unreported, monkeypatch, kind, more, new_runs
):
    with tarfile.open(ROOT / "tests/fixtures/studies-3-hidden.tar.xz") as archive:
        archive.extractall(filter="data")
    monkeypatch.syspath_prepend(Path.cwd())
    Path(kind).rename("study")
    before, file = set(Path("study/trials").iterdir()), read_yaml(Path(f"{kind}.yaml"))
    more = more | {"overrides": file.get("overrides", {}) | more.get("overrides", {})}
    write_yaml("s.yaml", file | more)
    assert cli(*SWEEP)[0] == 0
    assert len(set(Path("study/trials").iterdir()) - before) in new_runs  # a new winner takes two
    manifest = Path("study/sweep.json").read_text()
    assert '"pos"' in manifest and '"vel"' in manifest
    assert "<hidden" not in manifest and "SECRET" not in manifest


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (
            {"grid": {"replay.enabled": [True, False], "replay.prioritized": [True]}},
            "exclude: [{replay.enabled: false, replay.prioritized: true}]",
        ),
        ({"grid": {"model.network": ["mlp", "nature"]}}, "needs screens"),
        ({"grid": {"optimizer.lrr": [1]}}, "Did you mean optimizer.lr?"),
        ({"grid": {"optimizer.lr": [1, 1.0]}}, "twice"),
        ({"grid": {"optimizer.lr": None}}, "list"),
        ({"grid": {"seed": [1]}}, "use seeds"),
        ({"grid": {"recipe": ["DER", "DrQ"]}}, "vary base"),
        ({"settings": {"a": {}, "b": {"recipe": "DrQ"}}}, "vary base"),
        ({"settings": {"a": {"recipe": "drq", "optimizer.lr": 1}}}, "With a: recipe is only"),
        ({"grid": {"base": ["der"]}}, "leave out the sweep's"),
        ({"settings": {"a": {"base": "der"}}}, "leave out the sweep's"),
        ({"base": None, "settings": {"a": {}, "b": {"base": "der"}}}, "With a: The key base"),
        ({"base": None, "grid": {"base": ["der"]}, "settings": {"a": {"base": "pqn"}}}, "both"),
        ({"base": None, "grid": {"base": ["der"]}, "best_over": ["base"]}, "cannot choose"),
        ({"base": None, "search": {"base": ["der", "drq"]}}, "cannot choose"),
        ({"base": None, "grid": {"base": ["cartpole", "dr"]}}, "Did you mean"),
        ({"base": None, "grid": {"base": [{"seed": 1}]}}, "base"),
        ({"grid": TWO_BY_TWO, "exclude": [{"replay.enabled": 7}]}, "matches no cell"),
        ({"grid": TWO_BY_TWO, "best_over": ["optimizer.lr"]}, "not a key of the grid"),
        ({"grid": {f"k{i}": list(range(10)) for i in range(30)}}, "more than 10,000"),
        ({"search": {"replay.n_step": {"low": 1, "high": 5}}}, "replay.n_step"),
        ({"search": {"replay": {"n_step": {"low": 5, "high": 1}}}}, "search.replay.n_step: low"),
        ({"overrides": {"model.loss": {"class_path": "no.Such"}}}, "no.Such"),
        ({"overrides": {"optimizer.name": "torch.optim.LBFGS"}}, "several gradients"),
        ({"overrides": {"trainer.typo": 1}}, "trainer.typo"),
        ({"search": {"replay.n_step": {"low": 1.5, "high": 5, "integer": True}}}, "whole numbers"),
        ({"search": {"replay.priority_exponent": [0.5]}}, "needs replay.prioritized"),
        ({"search": {"replay.priority_exponent": [0.6]}}, "other keys turn it off"),
        ({"search": {"model.init_args.a": [1], "optimizer.lr": [1]}}, "needs model.class_path"),
        ({"search": {"optimizer.lr": [0.1, -1]}}, "optimizer.lr=-1"),
        ({"search": {"optimizer.lr": [0.1]}, "grid": {"optimizer.lr": [0.2]}}, "both in the grid"),
        (
            {"search": {"optimizer.lr": [0.1]}, "settings": {"a": {"optimizer": {"lr": 1}}}},
            "cannot give",
        ),
        ({"settings": {"a": {"search": {"optimizer.lrr": [0.1]}}}}, "Did you mean optimizer.lr?"),
        ({"settings": {"a": {"search": [1]}}}, "settings.a.search"),
        ({"settings": {"a": {"search": {"seed": [1]}}}}, "use seeds"),
        ({"gird": {}}, "Did you mean grid?"),
        ({"overrides": {"trainer.accelerator": "tpu"}}, "no tpu device"),
    ],
)
def test_every_cell_is_checked_before_the_first_starts(refused, keys, named):
    sweep_file(**keys)
    assert named in refused(*SWEEP)


def test_exclude_and_settings_shape_the_grid():
    settings = {"plain": {}, "with priorities": {"replay.prioritized": True}}
    exclude = [{"setting": "with priorities", "replay": {"enabled": False}}]
    cells = Sweep(
        sweep_file(settings=settings, grid={"replay.enabled": [True, False]}, exclude=exclude)
    ).cells
    assert [(c.replay.enabled, c.replay.prioritized) for _, c in cells] == [
        (True, False),
        (False, False),
        (True, True),
    ]


def test_a_cell_takes_its_own_base_and_nothing_of_anothers():
    def configs(*flags, **keys):
        return [config for _, config in Sweep(write_yaml("s.yaml", keys), flags).cells]

    der, drq = load_config("der"), load_config("drq")
    assert configs(grid={"base": ["der", "drq"]}) == [der, drq]
    assert configs(base="der", settings={"a": {}, "b": {"base": "drq"}}) == [der, drq]
    assert configs({"base": "drq"}, grid={"base": ["der", "drq"]}) == [drq]
    assert configs(grid={"base": [["der", "fast"]]}) == [load_config("der", "fast")]
    assert configs({"grid.base": ["der", "drq"]}, base="der") == [der, drq]
    assert len(configs(base="der", settings={"a": {"recipe": "x"}, "b": {"model.gamma": 0.9}})) == 2
    with pytest.raises(ValueError, match="would merge"):
        configs({"base": ["der", "drq"]}, grid={"base": ["der", "drq", "iqn"]})


def test_a_study_goes_on_without_its_first_base(cli, refused, unreported):
    for name in "abc":
        write_yaml(f"{name}.yaml", cartpole({"total_steps": 8}))
    write_yaml("s.yaml", {"grid": {"base": ["a.yaml", "b.yaml"]}})
    assert cli(*SWEEP)[0] == 0
    Path("a.yaml").unlink()
    assert "a.yaml is neither" in refused(*SWEEP, "--base", "c.yaml")
    assert "model.gamma was" in refused(*SWEEP, "--base", "b.yaml", "--model.gamma", 0.5)
    assert cli(*SWEEP, "--grid.base", "[b.yaml, c.yaml]")[0] == 0
    assert sorted(row["variant"] for row in results("study")) == ["a.yaml", "b.yaml", "c.yaml"]


def test_recipes_are_swept_and_reported_under_their_names(cli, unreported):
    short = {
        "total_steps": 8,
        "replay.capacity": 50,
        "eval": {"final_games": 1, "max_game_frames": 40},
        "wandb.mode": "disabled",
    }
    write_yaml("s.yaml", {"overrides": short, "grid": {"base": ["qr_dqn", "drq"]}})
    assert cli(*SWEEP)[0] == 0
    assert [row["variant"] for row in results("study")] == ["qr_dqn", "drq"]
    trained = [load_config(path) for path in sorted(Path("study/trials").glob("*/config.yaml"))]
    assert [(c.model.head, c.replay.augment) for c in trained] == [
        ("scalar", True),
        ("quantile", False),
    ]


def test_a_grid_reaches_into_arguments_and_lists():
    grid = {
        "trainer.callbacks.0.init_args.tau": [1, 2],
        "model.mlp_hidden.0": [1e1],
        "trainer.callbacks+": ["b.B"],
    }
    cells = Sweep(sweep_file(overrides={"trainer.callbacks": ["a.A"]}, grid=grid)).cells
    assert [list(params.values()) for params, _ in cells] == [[1, 10, "b.B"], [2, 10, "b.B"]]
    last = cells[-1][1]
    assert [spec.init_args for spec in last.trainer.callbacks] == [{"tau": 2}, {}]
    assert last.model.mlp_hidden == [10]


def test_flags_override_a_sweep_or_are_refused(cli, refused):
    sweep_file(
        overrides={"total_steps": 100}, grid=TWO_BY_TWO, settings={"a": {"replay.n_step": 2}}
    )
    flags = "--total_steps", "3e2", "--seeds=[4,5,6]", "--replay.enabled", "false"
    assert "6 runs, 1,800 steps" in cli(*SWEEP, *flags, "--dry_run", "--slurm")[1]
    flags = "--seeds", 4, 5, "--grid.optimizer.lr", "1e-4,1e-3", "--grid.replay.enabled", "true"
    assert "8 runs" in cli(*SWEEP, *flags, "--dry_run", "--slurm")[1]
    assert "the sweep varies it" in refused(*SWEEP, "--replay.n_step", 5)
    assert "use --seeds" in refused(*SWEEP, "--seed", 5)
    assert "Did you mean total_steps?" in refused(*SWEEP, "--total_step", 5)


def test_a_study_notices_another_callback_and_edited_code_and_stores_no_secret(
    cli, refused, unreported, monkeypatch, tmp_path
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MY_TOKEN", "CANARY-CANARY")
    idea = "import lightning\nclass Idea(lightning.Callback):\n def __init__(s, tau, token): pass"
    Path("swept.py").write_text(idea)
    spec = {"class_path": "swept.Idea", "init_args": {"token": "${env:MY_TOKEN}"}}
    search = {"trainer.callbacks.0.init_args.tau": {"low": 0, "high": 1}}
    overrides = {"trainer.callbacks": [spec], "total_steps": 60}
    sweep_file(overrides=overrides, search=search, trials=1, fresh_seeds=1)
    status, out, _ = cli(*SWEEP)
    assert status == 0 and "CANARY" not in out
    files = [path for path in Path("study").rglob("*") if path.is_file()]
    assert not [path for path in files if b"CANARY" in path.read_bytes()]

    assert "trainer.callbacks.1" in refused(*SWEEP, "--trainer.callbacks+=toys.EndAt")
    Path("swept.py").write_text(f"{idea}\nscale = 2")
    del sys.modules["swept"]
    assert "swept.py has been edited" in refused(*SWEEP, "--trials", 2)
    assert worker.train("study/jobs/candidate0-seed0.yaml") == 2  # had it still been waiting
    assert cli(*SWEEP, "--trials", 2, "--allow_code_change", "true")[0] == 0


def test_workers_take_a_gpu_each(monkeypatch):
    started = []

    def start(process):
        started.append(process._args[-1]["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", start)
    launcher = LocalLauncher(workers=3, gpus=2)
    for name in "abc":
        launcher.start(Path(name))
    assert started == ["4", "6", "4"]


def test_a_trial_started_as_on_windows_saves_when_it_is_asked_to_stop(monkeypatch):
    monkeypatch.setattr(local, "START_METHOD", "spawn")
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "script.py", raising=False)
    Path("script.py").write_text("raise SystemExit('The script ran again.')")
    (job := Path("study/jobs/a.yaml")).parent.mkdir(parents=True)
    write_config(job, cartpole({"total_steps": 10**9, "run_dir": "run"}))
    (launcher := LocalLauncher(workers=1, gpus=0)).start(job)
    try:
        wait_for(lambda: latest_metrics(RunFolder("run")) or not launcher.is_running(job))
    finally:
        launcher.stop(job)
    wait_for(lambda: not launcher.is_running(job))
    assert "Stopped and saved" in job.with_suffix(".log").read_text()
    assert RunFolder("run").last.exists()


def test_slurm_is_asked_about_every_partition_without_the_users_filters(monkeypatch):
    def squeue(command, env, **_):
        sees_it = "--all" in command and "SQUEUE_PARTITION" not in env
        return subprocess.CompletedProcess(command, 0, launcher._name(job) if sees_it else "")

    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    launcher, job = SlurmLauncher(Path("jobs"), {}, 1), Path("jobs/a.yaml")
    monkeypatch.setattr(subprocess, "run", squeue)
    assert launcher.is_running(job)
    with pytest.raises(ValueError, match="% in its path"):
        SlurmLauncher(Path("100%job"), {}, 1)


MANY_GAMES = "atari49_nature", "atari100k"
spec_of_each_game = functools.cache(envs.spec_of)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow) if n in MANY_GAMES else n for n in shipped("sweeps")],
)
def test_every_shipped_sweep_passes_a_dry_run(cli, name, monkeypatch):
    monkeypatch.setattr("dqn_pl.training.resources._SAMPLED_FRAMES", 2)
    monkeypatch.setattr("dqn_pl.algorithm.module._BACKGROUND_FRAMES", 2)
    monkeypatch.setattr("dqn_pl.envs.spec_of", spec_of_each_game)
    status, out, error = cli("sweep", "--config", name, "--dry_run", "--slurm")
    assert (status, error) == (0, "") and not list(Path().iterdir())
    runs = re.search(r"([\d,]+) runs, ", out)[1]
    assert f" {runs} runs" in shipped("sweeps")[name].read_text()  # as its comment states


def test_a_dry_run_names_the_device_and_times_each_cell(cli, briefly_timed):
    sweep_file(grid={"total_steps": [10**4, 10**8]})
    status, said, _ = cli("sweep", "--config", "s.yaml", "--dry_run", "--workers", 2)
    assert status == 0 and "with 2 workers on cpu" in said
    assert float(said.partition("It takes about ")[2].split()[0]) > 1 and not Path("runs").exists()
