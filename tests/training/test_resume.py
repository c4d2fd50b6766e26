"""A stopped and resumed run against an unbroken one."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    COMMAND,
    RAINBOW,
    ROOT,
    assert_same_run,
    atari,
    cartpole,
    checkpoint,
    summary,
    write_yaml,
)
from toys import callback

import dqn_pl.callbacks.evaluation
import dqn_pl.training.summary
from dqn_pl import fit, load_agent, read_metrics
from dqn_pl.agent import evaluate as episodes
from dqn_pl.config.files import read_yaml
from dqn_pl.training import hardware

OWN_NETWORK = {"model": {"network": {"class_path": "toys.WholeNetwork"}, "layer_norm": False}}
BROKEN = {"run_dir": "broken"}


def stopped_at(config, step):
    with pytest.raises(KeyboardInterrupt, match=f"saved at step {step}"):
        fit(config, BROKEN, callback("SignalAt", step=step))


@pytest.mark.parametrize(
    ("make", "keys", "stops"),
    [
        (atari, RAINBOW, [160, 206]),
        (atari, {"env.id": "qbert", "model.network": "nature", "optimizer.name": "rmsprop"}, [170]),
        (cartpole, {}, [0, 20, 42, 80, 90, 238, 240]),
        (cartpole, {"replay.enabled": False, "replay.update_every_steps": 0.5}, [102]),
        (cartpole, OWN_NETWORK, [102]),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(make, keys, stops):
    for step in stops:
        stopped_at(make(keys), step)
    assert_same_run(fit(make(keys), BROKEN), fit(make(keys)))


@pytest.mark.parametrize(("name", "step"), [("SIGTERM", 20), ("SIGINT", 100), ("SIGUSR1", 160)])
def test_a_signal_saves_and_sets_the_status(cli, name, step):
    write_yaml("c.yaml", cartpole(BROKEN, callback("SignalAt", step=step, name=name)))
    handler = signal.getsignal(signal.Signals[name])
    status, _, message = cli("fit", "--config", "c.yaml")
    assert status == 128 + signal.Signals[name] and "fit --config broken/config.yaml" in message
    assert checkpoint("broken")["dqn_pl"]["clock"]["agent_steps"] == step
    assert signal.getsignal(signal.Signals[name]) == handler


def test_a_run_whose_output_is_gone_still_saves_on_a_signal():
    # The last step prints a progress line, just before the save.
    write_yaml("c.yaml", cartpole(BROKEN, callback("SignalAt", step=240, name="SIGINT")))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "fit", "--config", "c.yaml"], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 130 and load_agent("broken/checkpoints/last.ckpt").agent_steps == 240


def test_a_callback_that_ends_the_run_leaves_it_saved_and_able_to_go_on():
    config = cartpole({"replay.update_every_steps": 0.5})
    run = fit(config, BROKEN, callback("EndAt", update=21))
    assert summary(run)["agent_steps"] == load_agent(run).agent_steps == 52
    assert summary(fit(config, BROKEN))["agent_steps"] == 52  # finished, for that budget
    longer = {"total_steps": 250}
    assert_same_run(fit(config, BROKEN, longer), fit(config, longer))


@pytest.mark.parametrize("caller", [dqn_pl.callbacks.evaluation, dqn_pl.training.summary])
def test_a_stop_in_mid_evaluation_logs_no_half_of_it(monkeypatch, caller):
    def signalling(agent, *arguments):
        calls = iter(range(10**6))
        agent.network.register_forward_hook(
            lambda *_: signal.raise_signal(signal.SIGTERM) if next(calls) == 3 else None
        )
        return episodes.play_episodes(agent, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(caller, "play_episodes", signalling)
        fit(cartpole(BROKEN))
    evaluations = sum("eval/score_mean" in row for row in read_metrics("broken"))
    assert evaluations == (3 if caller is dqn_pl.training.summary else 0)
    assert_same_run(fit(cartpole(BROKEN)), fit(cartpole()))


def test_after_a_crash_only_the_unsaved_work_is_redone(capfd):
    with pytest.raises(ZeroDivisionError):
        fit(cartpole(BROKEN, {"checkpoint.every_steps": 70}, callback("CrashAt", step=130)))
    with open("broken/metrics.jsonl", "a") as file:
        file.write('{"agent_steps": 13')
    assert_same_run(fit(cartpole(BROKEN)), fit(cartpole()))
    assert "resuming at step 70" in capfd.readouterr().out


def test_a_finished_run_says_so_and_a_larger_budget_extends_it(cli):
    run = fit(cartpole(BROKEN, {"total_steps": 110}))
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    status, out, _ = cli("fit", "--config", run / "config.yaml")
    assert status == 0 and "already finished" in out
    assert files == {path: path.read_bytes() for path in files}
    moved = shutil.move(run, "moved here")
    assert cli("fit", "--config", Path(moved, "config.yaml"), "--total_steps", 240)[0] == 0
    assert_same_run(moved, fit(cartpole()))


def test_the_saved_config_repeats_the_run():
    run = fit(cartpole())
    assert_same_run(run, fit(run / "config.yaml", {"run_dir": "again"}))


def test_the_thread_count_is_used_again(caplog):
    stopped_at(cartpole({"threads": 3}), 100)
    assert summary(fit(cartpole(BROKEN, {"threads": None})))["threads"] == 3
    assert torch.get_num_threads() == 1 and not caplog.text


def test_other_versions_resume_and_say_so_once(monkeypatch, caplog):
    stopped_at(atari(), 100)
    versions = hardware.versions()
    monkeypatch.setattr(hardware, "versions", lambda: versions | {"ale-py": "9.9"})
    monkeypatch.setattr("ale_py.__version__", "9.9")
    stopped_at(atari(), 150)
    assert summary(fit(atari(), BROKEN))["agent_steps"] == 240
    assert caplog.text.count("no longer bit for bit") == 1 and "ale-py was" in caplog.text
    assert caplog.text.count("start anew") == 1


def test_slurm_tasks_are_not_ranks(monkeypatch):
    task = {"NTASKS": 8, "PROCID": 3, "LOCALID": 3, "NODEID": 0, "JOB_ID": 1, "JOB_NAME": "dqn"}
    with monkeypatch.context() as patch:
        for name, value in task.items():
            patch.setenv(f"SLURM_{name}", str(value))
        under_slurm = fit(cartpole(BROKEN))
    assert_same_run(under_slurm, fit(cartpole()))


@pytest.mark.parametrize("fixture", ["run-1"])
def test_a_run_folder_of_every_released_format_opens_and_resumes(fixture, cli):
    run = Path(shutil.copytree(ROOT / "tests/fixtures" / fixture, "old"))
    before, agent = read_metrics(run), load_agent(run)
    expected = json.loads((run / "expected.json").read_text())
    np.testing.assert_allclose(
        agent.q_values(np.ones(agent.observation_shape, np.uint8)), expected, 1e-4
    )
    assert cli("fit", "--config", run / "config.yaml")[0] == 0
    assert summary(run)["agent_steps"] == 240 and read_metrics(run)[: len(before)] == before


def test_a_format_1_run_with_a_callback_goes_on_and_loses_its_secrets():
    run = Path(shutil.copytree(ROOT / "tests/fixtures/run-1", "old"))
    own = {
        "callbacks": [{"class_path": "toys.DivergeOnSeed", "init_args": {"seed": 9}}],
        "logger": [{"class_path": "gone.Logger", "init_args": {"api_key": "CANARY"}}],
    }
    (run / ".lock").touch()
    saved = checkpoint(run)
    for each in saved, saved["callbacks"]["Evaluator"]["best"]:
        each["dqn_pl"]["config"]["trainer"] |= own
    torch.save(saved, run / "checkpoints/last.ckpt")
    stored = read_yaml(run / "config.yaml")
    stored["trainer"]["callbacks"] = own["callbacks"]
    fit(write_yaml(run / "config.yaml", stored))
    assert json.loads((run / "run.json").read_text())["format_version"] == 4
    assert (run / "sources/toys.py").exists()
    assert not any(b"CANARY" in path.read_bytes() for path in run.rglob("*.ckpt"))
