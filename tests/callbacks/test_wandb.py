"""A run in W&B: the real client, offline or against a stand-in server on loopback."""

import functools
import operator
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import lightning
import psutil
import pytest
import torch
import wandb
from helpers import (
    COMMAND,
    assert_same_run,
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

from dqn_pl import fit, load_agent, load_config, read_metrics
from dqn_pl.callbacks import wandb as logging_to_wandb
from dqn_pl.config import identity
from dqn_pl.runs.metrics import MetricsFile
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
    return [record.message for record in caplog.records if record.name == logging_to_wandb.__name__]


def crash(config, step):
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=step))
    return read_metrics("run")


class OwnMetrics(lightning.Callback):
    def on_train_batch_end(self, trainer, pl_module, *_):
        pl_module.log("own/logged", 1.5)

    def on_train_end(self, trainer, pl_module):
        trainer.logger.log_metrics({"own/tensor": torch.tensor(2.5)})


def test_after_wandb_login_a_run_is_online_and_whole_and_holds_no_secret(server, monkeypatch, cli):
    monkeypatch.delenv("WANDB_API_KEY")
    wandb_command("login", "--host", server.url, KEY)
    monkeypatch.setattr(sys, "argv", ["train.py", "--api_key", "canary-canary"])
    monkeypatch.setenv("SLURM_JOB_NAME", "canary")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://canary@127.0.0.1/x"], check=True)
    monkeypatch.setattr("toys.OwnMetrics", OwnMetrics, raising=False)
    config = cartpole(AUTO, callback("OwnMetrics"), {"seed": 3, "wandb.tags": ["a"]})
    status, out, error = cli("fit", "--config", write_yaml("c.yaml", config))
    ((entity, project, run_id),) = server.runs
    assert (status, entity, project) == (0, USER, "dqn_pl") and "wandb:" not in error
    assert f"{server.url}/me/dqn_pl/runs/{run_id}" in out
    run = server.run
    assert run.rows == read_metrics("run") and run.exit_code == 0
    assert [row["_step"] for row in run.history] == [*range(len(run.rows))]
    assert {1.5, 2.5} <= {row.get("own/logged", row.get("own/tensor")) for row in run.rows}
    assert run.summary["final_scores"] == summary("run")["final_scores"]
    assert (run.config["seed"], run.config["game"]) == (3, "CartPole-v1")
    assert run.config["optimizer"]["lr"] == config.optimizer.lr
    assert run.details["displayName"] == "cartpole CartPole-v1 seed 3"
    assert run.details["tags"] == ["a"] and not server.artifacts
    assert b"canary" not in b"".join(server.bodies)

    assert "up to date" in cli("sync", "run")[1] and run.rows == read_metrics("run")
    assert "WANDB_SERVICE" not in os.environ and wandb.run is None


def test_the_settings_file_names_the_host_the_project_and_the_entity(server, monkeypatch):
    settings = f"[default]\nbase_url = {server.url}\nproject = lab\nentity = team\nmode = offline\n"
    Path(os.environ["WANDB_CONFIG_DIR"], "settings").write_text(settings)
    monkeypatch.setenv("WANDB_MODE", "online")
    run = fit(cartpole(AUTO, {"total_steps": 2}))
    details = wandb_run(read_wandb(*run.glob("wandb/offline-run-*")))
    assert (details["entity"], details["project"], server.requests) == ("team", "lab", [])


def test_after_wandb_disabled_nothing_leaves_the_machine(server, monkeypatch, refused):
    # The client alone would let either variable hide the command's file.
    monkeypatch.setenv("WANDB_DIR", "elsewhere")
    wandb_command("disabled")
    monkeypatch.setenv("WANDB_MODE", "online")
    fit(cartpole(AUTO, {"wandb.mode": "online", "total_steps": 2}))
    assert "wandb enabled" in refused("sync", "run")
    assert server.requests == [] and not list(Path().rglob("*.wandb"))


def test_a_session_that_the_user_has_disabled_in_code_stays_disabled(server):
    wandb.setup(wandb.Settings(mode="disabled"))
    for folder in "one", "two":
        fit(cartpole(AUTO, {"total_steps": 2, "run_dir": folder}))
    assert server.requests == []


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
    status, out, _ = cli("fit", "--config", "c.yaml", "--total_steps", 120)
    assert status == 0 and "dqn_pl sync" in out and "my [red]run" in out.partition("sync")[2]
    run = fit(config)
    folders = sorted(run.glob("wandb/offline-run-*"), key=lambda folder: folder.stat().st_mtime)
    first, second = map(read_wandb, folders)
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
        (None, 120, "Connection"),  # the client's own process is killed
    ],
)
def test_trouble_costs_one_line_and_sync_repairs_it(
    server, monkeypatch, caplog, cli, failing, from_step, cause
):
    earlier_children = set(psutil.Process().children())

    def cut_off():
        wait_for(lambda: server.run.rows)
        server.failing = failing or {}
        if failing is None:
            for client in set(psutil.Process().children()) - earlier_children:
                client.kill()

    with monkeypatch.context() as patch:
        patch.setattr("dqn_pl.tracking.connection._CONFIRMING_PAUSES", [0])
        if failing == {"": 503}:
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


def test_a_signal_in_an_outage_saves_the_run(server, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "0.5")

    def outage_and_signal():
        server.failing = {"": 503}
        signal.raise_signal(signal.SIGINT)

    at_step(monkeypatch, 120, outage_and_signal)
    with pytest.raises(KeyboardInterrupt, match="saved at step 120"):
        fit(cartpole(AUTO))
    assert len(warnings(caplog)) == 1


def test_an_online_run_that_is_killed_and_resumed_has_each_row_once(server):
    config = cartpole(AUTO, {"checkpoint.every_steps": 100})
    write_yaml("frozen.yaml", cartpole(config, callback("SignalAt", step=180, name="SIGSTOP")))
    command = [*COMMAND, "fit", "--config", "frozen.yaml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as training:
        try:
            wait_for(lambda: server.runs and server.run.summary.get("agent_steps", 0) >= 150)
            clients = psutil.Process(training.pid).children(recursive=True)
        finally:
            training.kill()
    for client in clients:
        with suppress(psutil.NoSuchProcess):
            client.kill()
    run = fit(config)
    assert [*map(untimed, server.run.rows)] == [*map(untimed, read_metrics(run))]
    assert [row["_step"] for row in server.run.history] == [*range(len(read_metrics(run)))]


def assert_holds_each_once(server, *records):
    """W&B has every row of the records, and no row more often than one record has it."""

    def counted(rows):
        return Counter(frozenset(untimed(row).items()) for row in rows)

    assert counted(server.run.rows) == functools.reduce(operator.or_, map(counted, records))


def test_rows_that_a_resume_makes_differently_are_not_lost(server, cli):
    config = cartpole(AUTO, {"checkpoint.every_steps": 100, "log.every_steps": 10})
    first = crash(config, 180)
    # W&B never gets the rows of the second attempt, so their steps are free again.
    second = crash(load_config(config, {"log.every_steps": 14, "wandb.mode": "disabled"}), 190)
    run = fit(config, {"log.every_steps": 50})
    assert first[-1] not in second and second[-1] not in read_metrics(run)
    assert_holds_each_once(server, first, read_metrics(run))
    assert "up to date" in cli("sync", run)[1]
    assert_holds_each_once(server, first, read_metrics(run))


def test_an_extension_loses_no_row_to_the_short_interval_that_it_drops(server):
    shorter = read_metrics(fit(cartpole(AUTO, {"total_steps": 130})))
    longer = read_metrics(fit(cartpole(AUTO)))
    assert shorter[-1] not in longer
    assert_holds_each_once(server, shorter, longer)


def test_where_a_resume_would_differ_only_saved_rows_are_sent(server, monkeypatch):
    config = cartpole(AUTO, {"checkpoint.every_steps": 100})
    waits = logging_to_wandb.waits_for_saves
    assert waits(config, "cuda") and not waits(config, "cpu")
    assert not waits(load_config(config, {"trainer.deterministic": True}), "cuda")
    monkeypatch.setattr(logging_to_wandb, "waits_for_saves", lambda *_: True)
    rows = crash(config, 180)
    assert server.run.rows == [row for row in rows if row["agent_steps"] <= 100]
    run = fit(config, {"log.every_steps": 50})  # so that the repeated steps give other rows
    assert server.run.rows == read_metrics(run)


def test_a_run_that_the_user_has_open_is_left_as_it_is(server, monkeypatch):
    # It is the trial of a W&B Sweep, for which the client ignores any other id.
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_RUN_ID", "own")
    wandb.setup(wandb.Settings(project="set-in-code"))
    with wandb.init(name="mine") as own:
        own.log({"x": 1})
        run = fit(cartpole(AUTO, {"total_steps": 60}))
        assert wandb.run is own
        wandb.log({"x": 2})
    own = server.runs.pop((USER, "set-in-code", "own"))
    assert own.rows == [{"x": 1}, {"x": 2}] and "final_score" not in own.summary
    assert own.details["displayName"] == "mine" and "seed" not in own.config
    assert next(iter(server.runs))[1] == "set-in-code" and server.run.rows == read_metrics(run)


def test_a_video_reaches_wandb_once_and_does_not_change_training(server):
    keys = {"total_steps": 90, "eval.every_steps": None, "log.every_steps": 10}
    config = atari(keys, AUTO, {"log.video_every_steps": 60})
    fit(config, {"total_steps": 80})
    filmed = fit(config)
    (video,) = filmed.glob("videos/*")
    (line,) = [row for row in server.run.history if "video" in row]
    assert (line["agent_steps"], line["video"]["size"]) == (60, video.stat().st_size)
    assert line["video"]["path"].endswith(video.suffix) and server.run.files[line["video"]["path"]]
    assert server.run.rows == read_metrics(filmed) and same_weights(filmed, fit(atari(keys)))


class Drawing(lightning.Callback):
    def on_train_batch_end(self, trainer, pl_module, *_):
        pl_module.log("own/drawn", random.random())


def test_wandb_does_not_change_what_a_users_code_draws(server, monkeypatch):
    monkeypatch.setattr("toys.Drawing", Drawing, raising=False)
    config = cartpole(callback("Drawing"), {"total_steps": 120})
    assert_same_run(fit(config, AUTO), fit(config))


def test_our_online_mode_without_a_login_is_refused(server, monkeypatch, refused):
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in refused("fit", "--config", "cartpole", "--wandb.mode", "online")


def test_the_findings_are_in_the_summary(server):
    run = fit(cartpole(AUTO, {"total_steps": 20}))
    (finding,) = summary(run)["findings"]
    assert server.run.summary["findings"] == [finding] and finding["kind"] == "no_updates"
    assert server.run.summary["diagnosis"] == finding["message"]


def test_log_model_keeps_the_agent_and_its_address_loads_it(server, caplog, cli, refused):
    fit(cartpole(AUTO, {"wandb.project": "runs"}))
    address = "wandb://" + "/".join(*server.runs)
    assert "wandb.log_model" in refused("evaluate", address)
    assert "ENTITY/PROJECT/RUN" in refused("evaluate", "wandb://me/runs")
    run = fit(cartpole(AUTO, {"wandb.log_model": True}))  # it has finished already
    assert [made["artifactTypeName"] for made in server.artifacts] == ["model"]
    weights = load_agent(run).network.state_dict()
    torch.testing.assert_close(load_agent(address).network.state_dict(), weights, rtol=0, atol=0)
    assert not warnings(caplog)
    assert cli("sync", run)[0] == 0  # the same digest, so W&B makes no new version
    assert len({made["digest"] for made in server.artifacts}) == 1


def test_an_agent_that_wandb_refuses_costs_one_line_and_sync_sends_it(server, caplog, cli):
    server.failing = {"CreateArtifact": 403}
    run = fit(cartpole(AUTO, {"wandb.log_model": True, "total_steps": 60}))
    assert len(warnings(caplog)) == 1 and "final_score" in server.run.summary
    server.failing = {}
    assert cli("sync", run)[0] == 0 and len(server.artifacts) == 1
