"""A run in W&B: the real client, offline or against a stand-in server on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import lightning
import psutil
import pytest
import torch
from helpers import (
    COMMAND,
    atari,
    cartpole,
    read_wandb,
    same_weights,
    summary,
    untimed,
    wait_for,
    wandb_history,
    wandb_run,
    write_yaml,
)
from toys import callback
from wandb_server import KEY, USER
from wandb_server import server as server

from dqn_pl import fit, load_config, read_metrics
from dqn_pl.config import identity
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.tracking import live
from dqn_pl.tracking.destination import fitting_group

AUTO = {"wandb.mode": "auto", "run_dir": "run"}


def wandb_command(*words):
    subprocess.run([sys.executable, "-m", "wandb", *words], check=True, capture_output=True)


def at_step(monkeypatch, step, action):
    """Does the action once, when a row of that step or a later one has been recorded."""
    append, pending = MetricsFile.append, [action]

    def watched(self, row):
        append(self, row)
        if row["agent_steps"] >= step and pending:
            pending.pop()()

    monkeypatch.setattr(MetricsFile, "append", watched)


def warnings(caplog):
    return [record.message for record in caplog.records if record.name == live.__name__]


class OwnMetrics(lightning.Callback):
    def __init__(self, api_key):
        pass

    def on_train_batch_end(self, trainer, pl_module, *_):
        pl_module.log("own/logged", 1.5)

    def on_train_end(self, trainer, pl_module):
        trainer.logger.log_metrics({"own/tensor": torch.tensor(2.5)})


def test_after_wandb_login_a_run_is_online_and_whole_and_holds_no_secret(server, monkeypatch, cli):
    monkeypatch.delenv("WANDB_API_KEY")
    wandb_command("login", "--host", server.url, KEY)
    monkeypatch.setattr(sys, "argv", ["dqn-pl", "--api_key", "canary-canary"])
    monkeypatch.setattr("toys.OwnMetrics", OwnMetrics, raising=False)
    own = callback("OwnMetrics", api_key="canary-canary")
    write_yaml("c.yaml", config := cartpole(AUTO, own, {"seed": 3, "wandb.tags": ["a"]}))
    status, out, error = cli("fit", "--config", "c.yaml")
    ((entity, project, run_id),) = server.runs
    assert (status, error, entity, project) == (0, "", USER, "dqn_pl")
    assert f"{server.url}/me/dqn_pl/runs/{run_id}" in out
    run = server.run
    assert run.rows == read_metrics("run") and run.exit_code == 0
    assert {1.5, 2.5} <= {row.get("own/logged", row.get("own/tensor")) for row in run.rows}
    assert run.summary["final_scores"] == summary("run")["final_scores"]
    assert (run.config["seed"], run.config["game"]) == (3, "CartPole-v1")
    assert run.config["optimizer"]["lr"] == config.optimizer.lr
    assert (run.details["displayName"], run.details["tags"]) == (
        "cartpole CartPole-v1 seed 3",
        ["a"],
    )
    stored = [path.read_bytes() for path in Path("run/wandb").rglob("*") if path.is_file()]
    assert b"canary" not in b"".join(stored + server.bodies)

    server.requests.clear()
    assert "up to date" in cli("sync", "run")[1] and "UpsertBucket" not in server.requests


ASK = """
from dqn_pl.tracking import client
mode, chosen = client.start("auto"), client.chosen_destination()
print(mode, client.settings().base_url, chosen.project, chosen.entity)
"""


def test_the_settings_file_names_the_host_the_project_and_the_entity(server, monkeypatch):
    settings = f"[default]\nbase_url = {server.url}\nproject = lab\nentity = team\nmode = offline\n"
    Path(os.environ["WANDB_CONFIG_DIR"], "settings").write_text(settings)
    monkeypatch.delenv("WANDB_BASE_URL")
    monkeypatch.setenv("WANDB_MODE", "offline")
    said = subprocess.run([sys.executable, "-c", ASK], capture_output=True, text=True).stdout
    assert said.split() == ["offline", server.url, "lab", "team"]


def test_after_wandb_disabled_nothing_leaves_the_machine(server, monkeypatch, cli, refused):
    # The client alone would let either variable hide the command's file.
    monkeypatch.setenv("WANDB_DIR", "elsewhere")
    wandb_command("disabled")
    monkeypatch.setenv("WANDB_MODE", "online")
    fit(cartpole(AUTO, {"wandb.mode": "online", "total_steps": 2}))
    assert "wandb enabled" in refused("sync", "run")
    assert server.requests == [] and not list(Path().rglob("*.wandb"))


@pytest.mark.parametrize(("ours", "theirs"), [("offline", "online"), ("online", "offline")])
def test_the_more_private_mode_wins(server, monkeypatch, ours, theirs):
    monkeypatch.setenv("WANDB_MODE", theirs)
    fit(cartpole(AUTO, {"wandb.mode": ours, "total_steps": 2}))
    assert server.requests == [] and len(list(Path().glob("run/wandb/offline-run-*"))) == 1


def test_variables_count_where_our_keys_are_not_set_and_a_resume_stays_in_its_project(
    server, monkeypatch
):
    variables = {"PROJECT": "lab", "ENTITY": "team", "RUN_GROUP": "é" * 99, "NAME": "theirs"}
    for name, value in (variables | {"TAGS": "x,y", "DIR": "elsewhere", "NOTES": ""}).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    config = cartpole(AUTO, {"wandb.name": "ours"})
    fit(config, {"total_steps": 120})
    assert list(Path().glob("elsewhere/wandb/run-*")) and not Path("run/wandb").exists()
    monkeypatch.setenv("WANDB_PROJECT", "another")
    monkeypatch.delenv("WANDB_ENTITY")
    fit(config)
    assert [place[:2] for place in server.runs] == [("team", "lab")]
    details = server.run.details
    assert (details["displayName"], details["tags"]) == ("ours", ["x", "y"])
    assert details["groupName"].startswith("ééé") and len(details["groupName"].encode()) <= 128
    assert server.run.rows == read_metrics("run") and server.run.config["total_steps"] == 240


def test_long_groups_stay_apart():
    assert fitting_group("a" * 128) == "a" * 128
    assert fitting_group("a" * 200) != fitting_group("a" * 201)


def test_an_offline_run_holds_the_config_and_the_same_numbers_across_a_resume(
    server, monkeypatch, cli
):
    monkeypatch.delenv("WANDB_API_KEY")
    write_yaml("c.yaml", config := cartpole(AUTO, {"run_dir": "my [red]run"}))
    status, out, error = cli("fit", "--config", "c.yaml", "--total_steps", 120)
    assert (status, error) == (0, "") and "dqn_pl sync 'my [red]run'" in out
    run = fit(config)
    first, second = map(read_wandb, sorted(run.glob("wandb/offline-run-*")))
    assert wandb_history(first) + wandb_history(second) == read_metrics(run)
    details = wandb_run(second)
    assert details["run_id"] == wandb_run(first)["run_id"]
    assert details["run_group"] == identity.group_name(load_config(config, {"seed": 4}))
    assert "agent_steps" in [r["metric"].get("step_metric") for r in second if "metric" in r]
    assert server.requests == []


@pytest.mark.parametrize(
    ("failing", "from_step", "cause"),
    [
        ({"": 503}, 0, "cannot be reached"),
        ({"": 401}, 0, "refuses your key"),
        ({"UpsertBucket": 403}, 0, "Cannot write to the project dqn_pl"),
        ({"": 503}, 120, "did not end in time"),
        ({"/files": 403}, 120, "does not show all"),
    ],
)
def test_trouble_costs_one_line_and_sync_repairs_it(
    server, monkeypatch, caplog, cli, failing, from_step, cause
):
    def cut_off():
        wait_for(lambda: server.run.rows)
        server.failing = failing

    with monkeypatch.context() as patch:
        if 503 in failing.values():
            patch.setenv("WANDB_FINISH_TIMEOUT" if from_step else "WANDB_INIT_TIMEOUT", "1")
        if from_step:
            at_step(patch, from_step, cut_off)
        else:
            server.failing = failing
        run = fit(cartpole(AUTO))
    (line,) = warnings(caplog)
    assert cause in line and line.endswith("dqn_pl sync run") and "\n" not in line
    assert summary(run)["agent_steps"] == 240
    server.failing = {}
    assert cli("sync", run)[0] == 0
    assert server.run.rows == read_metrics(run) and "final_score" in server.run.summary


@pytest.mark.parametrize(("name", "value"), [("API_KEY", "too-short"), ("MODE", "of")])
def test_a_variable_that_the_client_rejects_costs_one_line(
    server, monkeypatch, caplog, name, value
):
    monkeypatch.setenv(f"WANDB_{name}", value)
    assert summary(fit(cartpole(AUTO, {"total_steps": 2})))["agent_steps"] == 2
    assert len(warnings(caplog)) == 1 and server.requests == []


def test_a_signal_in_an_outage_saves_and_does_not_wait_for_the_upload(server, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1e6")  # waiting for it would hang the test
    monkeypatch.setattr(live, "_SIGNALLED_SECONDS", 0.5)
    uploaders = []

    def outage_and_signal():
        wait_for(lambda: server.run.rows)
        server.failing = {"": 503}
        uploaders.extend(psutil.Process().children(recursive=True))
        os.kill(os.getpid(), signal.SIGUSR1)

    before = set(psutil.Process().children(recursive=True))
    at_step(monkeypatch, 120, outage_and_signal)
    with pytest.raises(KeyboardInterrupt, match="saved at step 120"):
        fit(cartpole(AUTO))
    assert len(warnings(caplog)) == 1 and set(uploaders) - before
    wait_for(lambda: have_ended(set(uploaders) - before), 30)


def have_ended(processes):
    try:
        return not any(p.is_running() and p.status() != "zombie" for p in processes)
    except psutil.NoSuchProcess:
        return False


def test_an_online_run_that_is_killed_and_resumed_has_each_row_once(server):
    config = cartpole(AUTO, {"checkpoint.every_steps": 100})
    write_yaml("c.yaml", config)
    frozen = callback("SignalAt", step=180, name="SIGSTOP")
    write_yaml("frozen.yaml", cartpole(config, frozen))
    command = [*COMMAND, "fit", "--config", "frozen.yaml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as training:
        try:
            wait_for(
                lambda: any(
                    r["agent_steps"] >= 150 for run in [*server.runs.values()] for r in run.rows
                )
            )
            uploaders = psutil.Process(training.pid).children(recursive=True)
        finally:
            training.kill()
    wait_for(lambda: have_ended(uploaders), 30)
    run = fit(config)
    assert [*map(untimed, server.run.rows)] == [*map(untimed, read_metrics(run))]
    assert [row["_step"] for row in server.run.history] == [*range(len(read_metrics(run)))]


NOTEBOOK = """
import wandb
from dqn_pl.config import load_config
from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking.live import LiveUpload

wandb.setup(wandb.Settings(project="set-in-code"))
own = wandb.init(id="own", name="mine")
own.log({"x": 1})
config, run = load_config("cartpole"), RunFolder("run")
upload = LiveUpload(config.wandb, run)
run.begin(config)
upload.start()
upload.finish({"final_score": 7}, 0)
assert wandb.run is own
wandb.log({"x": 2})
own.finish()
"""


def test_a_run_that_the_user_has_open_is_left_as_it_is(server):
    subprocess.run([sys.executable, "-c", NOTEBOOK], check=True, capture_output=True)
    own = server.runs.pop((USER, "set-in-code", "own"))
    assert own.rows == [{"x": 1}, {"x": 2}] and "final_score" not in own.summary
    assert own.details["displayName"] == "mine" and "seed" not in own.config
    assert next(iter(server.runs))[1] == "set-in-code" and server.run.summary["final_score"] == 7


def test_videos_reach_wandb_and_do_not_change_training(server):
    keys = {"total_steps": 80, "eval.every_steps": None}
    filmed = fit(atari(keys, AUTO, {"log.video_every_steps": 60}))
    (video,) = filmed.glob("videos/*")
    (line,) = [row for row in server.run.history if "video" in row]
    assert (line["agent_steps"], line["video"]["size"]) == (60, video.stat().st_size)
    assert line["video"]["path"].endswith(video.suffix) and server.run.files[line["video"]["path"]]
    assert same_weights(filmed, fit(atari(keys)))


def test_our_online_mode_without_a_login_is_refused(server, monkeypatch, refused):
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in refused("fit", "--config", "cartpole", "--wandb.mode", "online")


def test_where_a_resume_would_differ_only_saved_rows_are_sent(server, monkeypatch):
    config = cartpole(AUTO, {"checkpoint.every_steps": 100})
    assert live.holds_rows_back(config, "NVIDIA H100") and not live.holds_rows_back(config, "cpu")
    exact = load_config(config, {"trainer.deterministic": True})
    assert not live.holds_rows_back(exact, "NVIDIA H100")
    monkeypatch.setattr("dqn_pl.training.assembly.holds_rows_back", lambda *_: True)
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=180))
    assert all(row["agent_steps"] <= 100 for row in server.run.rows)
    run = fit(config, {"log.every_steps": 50})  # so that the repeated steps give other rows
    assert server.run.rows == read_metrics(run)
