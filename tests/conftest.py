import os
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    HF_ENDPOINT="http://127.0.0.1:9",  # until a test starts a stand-in
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_TOKEN="none",
    OMP_NUM_THREADS="1",  # tests run side by side
    # So that subprocesses find toys.py, and this checkout's package.
    PYTHONPATH=os.pathsep.join(map(str, Path(__file__).parents[:2])),
)
pytest.register_assert_rewrite("helpers")


def pytest_configure(config):
    if config.option.markexpr != "cuda":  # the others expect the CPU's exact numbers
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS":  # a sweep sets them for its trials
        monkeypatch.setenv(name, "1")
    for name in "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR":
        monkeypatch.setenv(name, str(tmp_path.parent / "wandb-home"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path.with_name(f"{tmp_path.name}-datasets")))


@pytest.fixture
def trials_in_this_process(monkeypatch):
    """A trial's own process would spend most of its time on imports."""
    from dqn_pl.sweep import local, worker

    def start(self, config_file):
        with (
            config_file.with_suffix(".log").open("w") as log,
            redirect_stdout(log),
            redirect_stderr(log),
        ):
            try:
                worker.train(str(config_file))
            except OSError:
                traceback.print_exc()

    monkeypatch.setattr(local.LocalLauncher, "start", start)
    monkeypatch.setattr(local.LocalLauncher, "is_running", lambda *_: False)
    monkeypatch.setattr(local.LocalLauncher, "poll_seconds", 0)


@pytest.fixture
def briefly_timed(monkeypatch):
    monkeypatch.setattr("dqn_pl.training.timing.SECONDS", 0.05)


@pytest.fixture
def cli(capfd):
    """Runs a command in this process, and returns its status, stdout and stderr."""
    from dqn_pl.cli import main

    def run(*words):
        capfd.readouterr()
        status = main([str(word) for word in words])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must be refused as bad input, and returns the message."""

    def run(*words):
        before = set(Path().rglob("*"))
        status, _, error = cli(*words)
        assert status == 2, error
        assert len(error.splitlines()) == 1 and len(error) < 600, error
        assert set(Path().rglob("*")) == before
        return error

    return run
