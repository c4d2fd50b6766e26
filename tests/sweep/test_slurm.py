"""A sweep through real Slurm daemons, which `make test-slurm` starts."""

import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, assert_same_run, results, sweep_file, wait_for

from dqn_pl import fit
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import latest_metrics


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.slow
def test_a_job_that_is_preempted_and_then_warned_resumes_exactly():
    sweep_file(
        overrides={"total_steps": 12_000, "eval.every_steps": 4000, "threads": 1}, seeds=[0, 1]
    )

    def steps():
        return sum(
            latest_metrics(RunFolder(p)).get("agent_steps", 0)
            for p in Path().glob("runs/s/trials/*seed0*")
        )

    def release(job):
        """Slurm holds a requeued job back for two minutes."""
        wait_for(lambda: slurm("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")

    with subprocess.Popen(
        [*COMMAND, "sweep", "-c", "s.yaml", "--workers", "1", "--slurm", "partition=low"]
    ) as sweep:
        try:
            wait_for(lambda: steps() > 500)
            job = slurm("squeue", "-h", "-o", "%i")
            slurm("sbatch", "--partition=high", "--cpus-per-task=2", "--wrap=sleep 5")
            release(job)
            preempted_at = steps()
            wait_for(lambda: steps() > preempted_at + 500, seconds=400)
            slurm("scancel", "--signal=USR2", job)  # the warning before a time limit
            release(job)
            assert sweep.wait(timeout=600) == 0
        finally:
            sweep.kill()
    rows = results("runs/s")
    log = next(Path().glob("runs/s/jobs/*seed0*.log")).read_text()
    assert [row["state"] for row in rows] == ["finished"] * 2 and log.count("resuming at step") == 2
    run = Path(rows[0]["run_dir"])
    assert_same_run(run, fit(run / "config.yaml", {"run_dir": "unbroken"}))
