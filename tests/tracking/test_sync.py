"""`sync`, and a sweep's comparison in W&B, against a stand-in server on loopback."""

import json
import shutil
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from filelock import FileLock
from helpers import ROOT, cartpole, summary, sweep_file, untimed
from toys import callback
from wandb_server import USER, Run
from wandb_server import server as server

from dqn_pl import fit, read_metrics
from dqn_pl.runs.checkpoint import HEADER
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import StudyFolder
from dqn_pl.tracking import history, sync


def released(name, to):
    return Path(shutil.copytree(ROOT / "tests/fixtures" / name, to))


def test_an_offline_run_that_was_killed_and_resumed_arrives_once(server, monkeypatch, cli):
    config = cartpole({"wandb.mode": "offline", "checkpoint.every_steps": 100, "run_dir": "run"})
    monkeypatch.setenv("WANDB_PROJECT", "lab")
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=180))
    monkeypatch.delenv("WANDB_PROJECT")
    assert cli("sync", "run")[0] == 0  # with rows that the resume will cut and do again
    assert server.run.rows == read_metrics("run") and "final_score" not in server.run.summary

    run = fit(config, {"wandb.mode": "disabled"})
    monkeypatch.setenv("WANDB_MODE", "offline")  # a sync is asked for by name
    assert cli("sync", run, ".")[0] == 0
    assert next(iter(server.runs))[:2] == (USER, "lab") and server.run.exit_code == 0
    assert [*map(untimed, server.run.rows)] == [*map(untimed, read_metrics(run))]
    assert server.run.summary["final_score"] == summary(run)["final_score"]


def test_a_released_run_keeps_its_project_and_its_videos_go_once(server, monkeypatch, cli):
    run = released("run-1", "run")
    (run / "videos").mkdir()
    for name in "step-000000030.webm", "step-000000060.mp4", ".step-000000090.partial.mp4":
        (run / "videos" / name).write_text(name)
    monkeypatch.setenv("WANDB_PROJECT", "lab")
    assert cli("sync", run)[0] == 0
    assert next(iter(server.runs))[1] == "dqn_pl"
    videos = [row["video"]["path"] for row in server.run.history if "video" in row]
    assert [Path(path).suffix for path in videos] == [".webm", ".mp4"]
    assert all(server.run.files[path] for path in videos)
    shutil.rmtree(run / "videos")  # the rows after them keep their steps
    assert "up to date" in cli("sync", run)[1] and server.run.rows == read_metrics(run)


@pytest.mark.parametrize("summary_lag", [0, 1])
def test_a_run_that_an_earlier_release_began_in_wandb_goes_on(server, cli, summary_lag):
    """They numbered every line that they sent: videos too, and repeated rows after a kill."""
    run = released("run-1", "run")
    (run / "videos").mkdir()
    (run / "videos/step-000000001.webm").write_text("a video")
    rows = read_metrics(run)
    steps = sorted({row["agent_steps"] for row in rows})
    had = [row for row in rows if row["agent_steps"] <= steps[2]]
    last = [row for row in rows if row["agent_steps"] == steps[3]][:1]
    sent = [{"agent_steps": 1, "video": {}}, had[0], *had, *last]
    lines = [row | {"_step": step} for step, row in enumerate(sent)]
    name = RunFolder(run).wandb_id
    held = Run({"name": name}, list(lines), lines[-1 - summary_lag])
    server.runs[USER, "dqn_pl", name] = held
    for _ in range(2):
        assert cli("sync", run)[0] == 0
        assert held.rows == [had[0], *rows] and len(held.history) == len(rows) + 2


def test_a_literal_secret_that_release_1_stored_is_not_sent(server, cli):
    run = min(released("studies-1/ablation", "study").glob("trials/*"))
    keys = yaml.safe_load((run / "config.yaml").read_text())
    saved = torch.load(run / "checkpoints/best.ckpt")
    secret = {"class_path": "mine.Notify", "init_args": {"api_key": "canary-canary-canary"}}
    for tree in keys, saved[HEADER]["config"]:
        tree["trainer"]["callbacks"] = [secret]
    keys["wandb"]["log_model"] = True
    (run / "config.yaml").write_text(yaml.safe_dump(keys))
    torch.save(saved, run / "checkpoints/best.ckpt")
    assert cli("sync", run)[0] == 0 and server.artifacts
    assert b"mine.Notify" in b"".join(server.bodies) and b"canary" not in b"".join(server.bodies)


def test_a_deleted_run_is_sent_under_a_new_id_once(server, cli):
    run = released("run-1", "run")
    assert cli("sync", run)[0] == 0
    (_, _, deleted), _ = server.runs.popitem()
    server.deleted.add(deleted)
    for _ in range(2):
        assert cli("sync", run)[0] == 0
        assert server.run.rows == read_metrics(run) and server.run.details["name"] != deleted


@pytest.mark.parametrize("limited", ["", "UpsertBucket"])
def test_sync_waits_out_a_rate_limit(server, monkeypatch, cli, limited):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    server.failing = {limited: 429}

    def lift_the_limit(_seconds):
        server.failing = {}
        monkeypatch.delenv("WANDB_INIT_TIMEOUT")

    monkeypatch.setattr(sync, "time", SimpleNamespace(sleep=lift_the_limit))
    status, out, _ = cli("sync", run := released("run-1", "run"))
    assert status == 0 and "limits the rate" in out and server.run.rows == read_metrics(run)


def test_a_run_can_go_to_any_project_and_back(server, cli):
    run = released("run-1", "run")
    for project in "runs", "sweeps", "my é project", "runs":
        assert cli("sync", run, "--project", project)[0] == 0
        assert server.runs[USER, project, RunFolder(run).wandb_id].rows == read_metrics(run)


def test_sync_goes_on_past_a_damaged_or_busy_run_and_can_be_told_a_project(server, cli):
    (released("run-1", "runs/a") / "metrics.jsonl").write_text("{\n")
    released("run-1", "runs/b")
    with FileLock(released("run-1", "runs/a2") / ".wandb.lock"):
        status, out, error = cli("sync", "runs", "--project", "mine", "--entity", "team")
    assert f"{Path('runs/a2')}: Another process is uploading it" in error
    assert status == 1 and "metrics.jsonl is damaged at line 1" in error
    assert "/team/mine/runs/" in out and server.run.rows == read_metrics("runs/b")


def test_sync_refuses_bad_input(server, monkeypatch, refused):
    Path("empty").mkdir()
    assert "holds no run" in refused("sync", "empty") and "not a folder" in refused("sync", "none")
    assert "project" in refused("sync", released("run-1", "run"), "--project", "a/b")
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in refused("sync", "run") and server.requests == []


def test_a_sweep_gets_its_runs_its_report_and_its_view_once(server, cli):
    sweep = released("studies-1/ablation", "study")
    group = "it's lr=1 <b>"
    for config in sweep.glob("trials/*/config.yaml"):
        config.write_text(config.read_text().replace("group: ablation", f"group: {group}"))
        with (config.parent / "metrics.jsonl").open("a") as record:
            record.write(json.dumps({"agent_steps": 999, "train/mine": 1.5}) + "\n")
    status, out, error = cli("sync", sweep)
    assert (status, error) == (0, "")
    (view,) = server.views
    assert out.endswith(f"W&B: {server.url}/me/dqn_pl?nw={view['name'][3:-2]}\n")
    *trials, report = server.runs.values()
    assert len(trials) == 2
    for folder in sweep.glob("trials/*"):
        assert server.runs[USER, "dqn_pl", RunFolder(folder).wandb_id].rows == read_metrics(folder)
    assert len({trial.config["variant"] for trial in trials}) == 2
    assert trials[0].config["game_variant"] == f"CartPole-v1: {trials[0].config['variant']}"
    assert {"results", "table", "scores"} <= report.rows[0].keys()

    section = view["spec"]["section"]
    (runs,) = section["runSets"]
    assert runs["grouping"] == [{"section": "config", "name": "variant.value"}]
    assert {run.details["groupName"] for run in server.runs.values()} == {group}
    assert [each["value"] for each in runs["filters"]["filters"]] == [[group], "train"]
    panels = [p["config"] for s in section["panelBankConfig"]["sections"] for p in s["panels"]]
    shown = [panel["metrics"] for panel in panels]
    assert ["eval/predicted_value", "eval/realized_return"] in shown
    assert shown[-2:] == [["wall_seconds"], ["train/mine"]]
    assert {(panel["xAxis"], panel["groupArea"]) for panel in panels} == {("agent_steps", "minmax")}

    assert cli("sync", sweep)[1].splitlines()[-1] == out.splitlines()[-1]
    assert len(server.views) == len(report.rows) == 1


def test_a_sweep_is_compared_even_if_one_trial_cannot_be_sent(server, monkeypatch, cli):
    undrawn = SimpleNamespace(trials=[["seed"], [0]], cells=[["score"], [1]], figures={})
    monkeypatch.setattr("dqn_pl.report.write_report", lambda *_, **__: undrawn)
    sweep = released("studies-1/ablation", "study")
    (min(sweep.glob("trials/*")) / "wandb.json").write_text("{")
    status, out, error = cli("sync", sweep)
    assert status == 1 and "1 of 2 runs did not upload" in error and "?nw=" in out
    assert [run.details["jobType"] for run in server.runs.values()] == ["train", "summary"]


def test_a_tuned_sweep_compares_its_winners(server, cli, trials_in_this_process):
    search = {"optimizer.lr": [0.001, 0.01]}
    keys = {"wandb.mode": "auto", "total_steps": 80, "eval.every_steps": 80}
    grid = {"model.double": [True, False]}
    sweep_file(overrides=keys, grid=grid, search=search, trials=2, seeds=[0], fresh_seeds=1)
    status, out, error = cli("sweep", "--config", "s.yaml", "--sweep_dir", "study")
    assert status == 0 and "?nw=" in out and "up to date" not in out, error
    by_type = defaultdict(list)
    for run in server.runs.values():
        by_type[run.details["jobType"]].append(run)
    assert (len(by_type["search"]), len(by_type["summary"])) == (4, 1)
    winners = by_type["train"]
    assert sorted(run.config["model"]["double"] for run in winners) == [False, True]
    assert len({run.config["variant"] for run in winners}) == 2

    (view,) = server.views
    sections = view["spec"]["section"]["panelBankConfig"]["sections"]
    shown = {m for section in sections for p in section["panels"] for m in p["config"]["metrics"]}
    assert shown <= {key for row in winners[0].rows for key in row}
    assert "Your own metrics" not in [section["name"] for section in sections]

    # A winner that further trials have beaten leaves the view.
    study = StudyFolder(Path("study"))
    manifest = study.read()
    beaten = next(trial for trial in manifest.trials.values() if trial.fresh)
    beaten.fresh = False
    study.write(manifest)
    assert cli("sync", study.run(beaten).path)[0] == 0
    assert sorted(run.details["jobType"] for run in winners) == ["search", "train"]


def test_a_dropped_row_keeps_its_step_even_if_rubbish_follows_it():
    run = RunFolder(".")
    Path("wandb.json").touch()
    saved, dropped, other = ({"agent_steps": 1, "x": x, "wall_seconds": x} for x in range(3))
    lines = [json.dumps(row).encode() + b"\n" for row in (saved, dropped, dropped)]
    run.metrics.write_bytes(b"".join(lines) + b"\0\0\n")
    history.note_dropped_rows(run, len(lines[0]))
    steps, again = history.Steps(run), dropped | {"wall_seconds": 9}
    rows = saved, other, again, again, again
    assert [steps.of_row(row)[1] for row in rows] == [0, 3, 1, 2, 4]
