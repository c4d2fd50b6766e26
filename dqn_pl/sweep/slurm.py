"""Runs trials as Slurm jobs, through submitit."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from dqn_pl.config import identity
from dqn_pl.support.errors import InputError, RunError
from dqn_pl.support.imports import require_extra
from dqn_pl.sweep import worker

_QUEUE_SECONDS = 5  # between questions to the controller
_DEFAULTS = {"time": 1440, "cpus_per_task": 2, "signal_delay_s": 120}


def _job(config_file: Path) -> None:
    """Slurm requeues a preempted job by itself. At the time limit's warning, the job asks."""
    with (
        config_file.with_suffix(".log").open("a", buffering=1, encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        for number in signal.SIGTERM, signal.SIGUSR2:  # until `fit` listens, nothing needs saving
            signal.signal(number, lambda received, _: _leave(128 + received))
        try:
            status = worker.train(str(config_file))
        except Exception as error:
            print(repr(error))
            raise
        if status > 128:
            _leave(status)


def _leave(status: int) -> None:
    if status == 128 + signal.SIGUSR2:
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False)
    os._exit(status)  # past submitit, which would record the job as done


def _ask_slurm(*command: str) -> subprocess.CompletedProcess[str]:
    """Without the user's default filters, under which a running job could seem to have ended."""
    filters = "SQUEUE_", "SCANCEL_"
    variables = {name: text for name, text in os.environ.items() if not name.startswith(filters)}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


class SlurmLauncher:
    """A job's name comes from its file, so a new coordinator adopts the jobs still queued."""

    poll_seconds = 1.0

    def __init__(self, folder: Path, parameters: dict[str, Any], workers: int) -> None:
        require_extra("slurm", "submitit")
        import submitit

        if not shutil.which("sbatch"):
            raise InputError("--slurm needs Slurm's commands, and sbatch is not on the PATH.")
        if "%" in str(folder.resolve()):  # submitit and Slurm would take it for a job's number
            raise InputError(f"--slurm cannot use a folder with % in its path: {folder.resolve()}")
        self._executor = submitit.SlurmExecutor(folder / "slurm")
        extra = {"requeue": True, **parameters.get("additional_parameters", {})}
        try:
            self._executor.update_parameters(
                **_DEFAULTS | parameters | {"additional_parameters": extra}
            )
        except ValueError as error:
            raise InputError(f"--slurm: {str(error).splitlines()[0]}") from error
        self._queued: set[str] = set()
        self.workers, self._asked_at = workers, 0.0

    @staticmethod
    def _name(config_file: Path) -> str:
        return f"dqn_pl-{identity.fingerprint(str(config_file.resolve()))}"

    def start(self, config_file: Path) -> None:
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        if self.is_running(config_file):
            return
        self._executor.update_parameters(job_name=self._name(config_file))
        try:
            self._executor.submit(_job, config_file.absolute())
        except (FailedJobError, FailedSubmissionError) as error:
            raise RunError(f"Slurm refused the job: {error}") from error
        self._queued.add(self._name(config_file))

    def is_running(self, config_file: Path) -> bool:
        # squeue, because submitit asks sacct, which needs an accounting database.
        if time.monotonic() - self._asked_at > _QUEUE_SECONDS:
            answer = _ask_slurm("squeue", "--me", "--all", "--noheader", "--format", "%j")
            if answer.returncode == 0:  # a controller that is briefly down has ended no job
                self._queued = set(answer.stdout.split())
            self._asked_at = time.monotonic()
        return self._name(config_file) in self._queued

    def stop(self, config_file: Path) -> None:
        _ask_slurm("scancel", "--me", "--name", self._name(config_file))
