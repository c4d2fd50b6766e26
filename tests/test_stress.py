"""Real processes, killed at random moments with mixed signals."""

import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import COMMAND, RAINBOW, assert_same_run, atari, cartpole, wait_for, write_yaml

from dqn_pl import fit
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import latest_metrics

SIGNALS = signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGUSR1


@pytest.mark.parametrize(
    ("make", "kills"), [(atari, 3), (cartpole, 3), pytest.param(atari, 50, marks=pytest.mark.slow)]
)
def test_a_run_killed_again_and_again_equals_an_unbroken_one(make, kills):
    rng, run = random.Random(kills), RunFolder("killed")
    config = make(RAINBOW, {"checkpoint.every_steps": 24, "total_steps": 10**6})
    write_yaml("c.yaml", config)
    for kill in range(kills):
        command = [*COMMAND, "fit", "--config", "c.yaml", "--run_dir", run.path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline(), process.stderr.read()
                time.sleep(rng.uniform(0.1, 1.2))
                if kill % 3 == 0:  # in the middle of a save
                    wait_for(lambda: any(run.checkpoints.glob(".last.partial*")), pause=0)
                number = SIGNALS[kill % len(SIGNALS)]
                process.send_signal(number)
                error = process.communicate(timeout=120)[1]
            finally:
                process.kill()
        assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number), error
    budget = {
        "total_steps": latest_metrics(run).get("agent_steps", 0) + 200,
        "checkpoint.every_steps": None,
    }
    assert_same_run(fit(config, budget, {"run_dir": "killed"}), fit(config, budget))
    assert not list(Path("killed").rglob("*.partial*"))
