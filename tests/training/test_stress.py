"""Real processes, killed at random moments with mixed signals."""

import multiprocessing
import os
import random
import signal
import sys
import time

import pytest
from helpers import RAINBOW, assert_same_run, atari, cartpole, same_weights, wait_for, write_yaml

from dqn_pl import fit
from dqn_pl.cli import main
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import latest_metrics

SIGNALS = signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGUSR1
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["dqn_pl.training.fit", "torch._dynamo"])  # seconds at each start


def train():
    sys.exit(main(["fit", "--config", "c.yaml", "--run_dir", "killed"]))


def wait_for_a_new(file):
    def version():
        return file.exists() and file.stat().st_mtime_ns

    before = version()
    wait_for(lambda: version() != before)


@pytest.mark.parametrize(
    ("make", "kills"), [(atari, 3), (cartpole, 5), pytest.param(atari, 50, marks=pytest.mark.slow)]
)
def test_a_run_killed_again_and_again_equals_an_unbroken_one(make, kills):
    rng, run = random.Random(kills), RunFolder("killed")
    config = make(RAINBOW, {"checkpoint.every_steps": 24, "total_steps": 10**6})
    write_yaml("c.yaml", config)
    for kill in range(kills):
        process, number = PROCESSES.Process(target=train), SIGNALS[kill % len(SIGNALS)]
        process.start()
        try:
            wait_for_a_new(run.config)
            if kill % 4 != 3:  # otherwise while it starts
                wait_for_a_new(run.last)
            time.sleep(rng.uniform(0, 0.6))
            if kill % 3 == 0:  # in the middle of a save
                wait_for(lambda: any(run.checkpoints.glob(".last.partial*")), pause=0)
            os.kill(process.pid, number)
            process.join(120)
        finally:
            process.kill()
        assert process.exitcode == (-9 if number == signal.SIGKILL else 128 + number)
    reached = latest_metrics(run)["agent_steps"]
    assert reached > 10 * kills  # the kills fell in training, not only in starting
    budget = {"total_steps": reached + 100, "checkpoint.every_steps": None}
    assert_same_run(fit(config, budget, {"run_dir": "killed"}), fit(config, budget))
    assert not list(run.path.rglob("*.partial*"))


def test_a_replay_file_that_a_kill_cut_off_is_written_again():
    unbroken = RunFolder(fit(cartpole()))
    run = RunFolder(fit(cartpole({"run_dir": "killed", "total_steps": 160})))
    names = {path.name for path in unbroken.replay.iterdir()}
    for name in names:
        (run.replay / f".{name}.partial").write_bytes(b"cut off")
    assert same_weights(fit(cartpole({"run_dir": "killed"})), unbroken.path)
    assert {path.name for path in run.replay.iterdir()} == names
