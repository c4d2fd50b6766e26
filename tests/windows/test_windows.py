"""The commands as a Windows user runs them: `make test-windows`."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import av
import psutil
import pytest
from helpers import (
    COMMAND,
    PONG_AGENT,
    assert_same_run,
    atari,
    cartpole,
    results,
    summary,
    sweep_file,
    untimed,
    wait_for,
    write_yaml,
)
from toys import callback
from wandb_server import USER
from wandb_server import server as server

from dqn_pl import fit, read_metrics
from dqn_pl.runs.folder import RunFolder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "win32", reason="needs Windows, or Wine"),
]
SWEEP = "sweep", "--config", "s.yaml", "--sweep_dir", "my study", "--workers", "2"


@pytest.fixture
def succeeds(cli):
    """In this process, because under Wine the imports take longer than the work."""

    def run(*words):
        status, out, error = cli(*words)
        assert status == 0, error
        return out

    return run


@contextmanager
def ctrl_c_when(condition):
    def press():
        wait_for(condition, 600)
        signal.raise_signal(signal.SIGINT)

    finger = threading.Thread(target=press, daemon=True)
    finger.start()
    yield
    finger.join()


def has_rows(pattern):
    return lambda: any(path.stat().st_size for path in Path().glob(pattern))


def test_atari_trains_on_the_kernels_and_resumes_exactly(succeeds):
    config = atari({"checkpoint.every_steps": 100, "threads": 2})
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=180), {"run_dir": "légère run"})
    said = succeeds("fit", "--config", write_yaml("c.yaml", config), "--run_dir", "légère run")
    assert "resuming at step 100" in said
    assert summary("légère run")["hardware"]["kernels"]
    assert_same_run("légère run", fit(config, {"run_dir": "unbroken"}))


def test_the_command_that_ctrl_c_prints_resumes_the_run_in_cmd(cli):
    config = cartpole({"total_steps": 3000, "eval.every_steps": 1000, "run_dir": "my run"})
    with ctrl_c_when(has_rows("my run/metrics.jsonl")):
        status, _, error = cli("fit", "--config", write_yaml("c.yaml", config))
    assert status == 130 and "Stopped and saved" in error
    subprocess.run(error[error.index("python -m") :].strip(), shell=True, check=True)
    assert_same_run("my run", fit(config, {"run_dir": "unbroken"}))


def test_a_sweep_is_stopped_and_killed_and_then_ends_with_its_report_and_its_view(
    server, cli, succeeds
):
    keys = {"total_steps": 2000, "eval.every_steps": 1000, "wandb.mode": "auto"}
    sweep_file(overrides=keys, seeds=[0, 1], grid={"model.target_network": [True, False]})
    with ctrl_c_when(has_rows("my study/trials/*/metrics.jsonl")):
        assert cli(*SWEEP)[0] == 130
    assert not list(Path().glob("my study/trials/*/summary.json"))

    with subprocess.Popen([*COMMAND, *SWEEP], stdout=subprocess.DEVNULL) as coordinator:
        wait_for(has_rows("my study/trials/*seed1*/metrics.jsonl"), 600)
        workers = psutil.Process(coordinator.pid).children()
        coordinator.kill()
    assert workers and not psutil.wait_procs(workers, 120)[1]

    assert "?nw=" in succeeds(*SWEEP)
    rows = results("my study")
    assert [row["state"] for row in rows] == ["finished"] * 4
    for row in rows:
        run = Path(row["run_dir"])
        unbroken = {"run_dir": f"unbroken/{run.name}", "wandb.mode": "disabled"}
        assert_same_run(run, fit(run / "config.yaml", unbroken))
        assert server.runs[USER, "dqn_pl", RunFolder(run).wandb_id].rows == read_metrics(run)

    succeeds("report", "my study", "--out", "paper")
    assert Path("paper/report.html").exists() and list(Path().glob("paper/figures/*.pdf"))
    assert "finished" in succeeds("runs", "my study")


def test_a_shipped_agent_is_evaluated_and_filmed(succeeds):
    assert "pong" in succeeds("evaluate", PONG_AGENT, "--games", 1).lower()
    succeeds("play", PONG_AGENT, "--out", "agent.mp4", "--seconds", 2)
    with av.open("agent.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) > 10


def test_wandb_gets_each_row_once_and_gives_the_agent_back(server, succeeds):
    keys = {"wandb.mode": "auto", "wandb.log_model": True, "checkpoint.every_steps": 100}
    config = cartpole(keys, {"run_dir": "run"})
    with pytest.raises(ZeroDivisionError):
        fit(config, callback("CrashAt", step=180))
    assert server.url in succeeds("fit", "--config", write_yaml("c.yaml", config))
    assert "up to date" in succeeds("sync", "run")
    assert [*map(untimed, server.run.rows)] == [*map(untimed, read_metrics("run"))]
    assert "CartPole" in succeeds("evaluate", "wandb://" + "/".join(*server.runs), "--games", 1)
