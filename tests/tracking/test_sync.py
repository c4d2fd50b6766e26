"""`sync`, and a sweep's comparison in W&B, against a stand-in server on loopback."""

import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import ROOT, cartpole, summary, untimed
from toys import callback
from wandb_server import USER
from wandb_server import server as server

from dqn_pl import fit, read_metrics
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.tracking.history import Held, Ledger, Line, RecordReader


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


def test_a_released_run_keeps_its_project_and_a_video_that_was_cut_off_follows(
    server, monkeypatch, cli
):
    run = released("run-1", "run")
    (run / "videos").mkdir()
    for name in "step-000000030.webm", "step-000000060.mp4", ".step-000000090.partial.mp4":
        (run / "videos" / name).write_text(name)
    monkeypatch.setenv("WANDB_PROJECT", "lab")
    server.failing = {"/upload": 403}
    status, _, error = cli("sync", run)
    assert status == 1 and "1 of 1 run did not upload" in error and not server.run.files
    server.failing = {}
    assert cli("sync", run)[0] == 0
    assert next(iter(server.runs))[1] == "dqn_pl" and server.run.rows == read_metrics(run)
    videos = [row["video"]["path"] for row in server.run.history if "video" in row]
    assert [Path(path).suffix for path in videos[-2:]] == [".webm", ".mp4"]
    assert all(server.run.files[path] for path in videos[-2:])


def test_sync_goes_on_past_a_damaged_or_busy_run_and_can_be_told_a_project(server, cli):
    (released("run-1", "runs/a") / "metrics.jsonl").write_text("{\n")
    released("run-1", "runs/b")
    with FileLock(released("run-1", "runs/a2") / ".wandb.lock"):
        status, out, error = cli("sync", "runs", "--project", "mine", "--entity", "team")
    assert "runs/a2: Another process is uploading it" in error
    assert status == 1 and "runs/a/metrics.jsonl is damaged at line 1" in error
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
    metrics = [panel["metrics"][0] for panel in panels]
    assert (metrics[0], metrics[2], metrics[-1]) == (
        "eval/score_mean",
        "eval/held_out_max_q",
        "train/loss",
    )
    assert all(any(metric in row for row in trials[0].rows) for metric in metrics)
    assert {(panel["xAxis"], panel["groupArea"]) for panel in panels} == {("agent_steps", "minmax")}

    server.requests.clear()
    assert cli("sync", sweep)[1].splitlines()[-1] == out.splitlines()[-1]
    assert "UpsertBucket" not in server.requests


def rows(*steps, seconds=0):
    return [Line({"agent_steps": step, "wall_seconds": seconds}) for step in steps]


@pytest.mark.parametrize(
    ("entered", "held", "record", "missing"),
    [
        ([1, 2, 3], [1], [1, 2, 3], [2, 3]),  # cut off
        ([1, 2, 2], [1, 2], [1, 2, 2, 3], [2, 3]),  # equal rows are not one row
        ([1, 2, 3], [1, 2, 3], [1, 2, 4], [4]),  # an extension drops the last short interval
        ([], [1, 2], [1, 2, 2, 3], [2, 3]),  # sent without a ledger
        ([], [1, 2, 1, 2], [1, 2, 3], [3]),  # and some of them twice
        ([1, 2], [], [1, 2], [1, 2]),  # another project
    ],
)
def test_the_ledger_finds_what_the_server_lacks(entered, held, record, missing):
    def sent(lines, count, steps):
        ledger = Ledger(Path(), Held(count, {"agent_steps": steps}))
        new = ledger.enter(lines)
        ledger.save()
        return new

    sent(rows(*entered), 0, 0)
    assert sent(rows(*record, seconds=9), len(held), max(held, default=0)) == rows(
        *missing, seconds=9
    )
    assert sent(rows(*record), len(held + missing), max(record)) == []


def test_a_row_that_is_half_written_waits():
    run = RunFolder(".")
    MetricsFile(run.metrics).append({"agent_steps": 1})
    record = RecordReader(run)
    for piece, expected in ('{"agent_steps"', [1]), (": 2}\n", [2]), ("", []):
        with run.metrics.open("a") as file:
            file.write(piece)
        assert [line.agent_steps for line in record.read()] == expected
