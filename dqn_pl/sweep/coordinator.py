"""Keeps the workers busy until the plans have no more jobs."""

import time
from collections.abc import Sequence
from pathlib import Path

from dqn_pl.runs.folder import write_config
from dqn_pl.support.errors import Stopped
from dqn_pl.support.signals import StopRequest
from dqn_pl.sweep.display import StudyDisplay
from dqn_pl.sweep.local import LocalLauncher
from dqn_pl.sweep.plan import Job, Plan
from dqn_pl.sweep.slurm import SlurmLauncher

Launcher = LocalLauncher | SlurmLauncher
_LONGEST_CAUSE = 400  # characters


class Coordinator:
    def __init__(self, plans: Sequence[Plan], launcher: Launcher) -> None:
        self._plans, self._launcher = plans, launcher
        self._running: dict[Job, Plan] = {}
        self._display = StudyDisplay()

    def run(self) -> None:
        stop = StopRequest()
        with stop.listening(), self._display:
            try:
                while not stop() and self._fill():
                    self._display.show(self._plans, self._running)
                    time.sleep(self._launcher.poll_seconds)
                    if not stop():
                        self._collect()
            finally:
                self._stop_all()
                self._save()
        if stop():
            message = "Stopped; every running trial is saved. Run the same command again to go on."
            raise Stopped(stop.signal_number, message)

    def _save(self) -> None:
        self._plans[0].folder.write(self._plans[0].manifest)

    def _fill(self) -> bool:
        """From the plan that is furthest behind. Says whether anything is running afterwards."""
        while len(self._running) < self._launcher.workers:
            busy = list(self._running.values())
            for plan in sorted(self._plans, key=lambda plan: plan.done + busy.count(plan)):
                if job := plan.next_job():
                    break
            if not job:
                break
            self._save()
            write_config(job.file, job.config)
            self._launcher.start(job.file)
            self._running[job] = plan
        return bool(self._running)

    def _collect(self) -> None:
        for job, plan in list(self._running.items()):
            if self._launcher.is_running(job.file):
                if job.trial.stopped_as is None and plan.should_prune(job):
                    job.trial.stopped_as = "pruned"
                    self._launcher.stop(job.file)
                continue
            if job.trial.stopped_as == "pruned" and job.is_only_unscored():
                job.trial.stopped_as = None  # the request came too late to save any training
                self._launcher.start(job.file)
                continue
            del self._running[job]
            if job.outcome():
                job.trial.stopped_as = None
            elif job.trial.stopped_as == "pruned":
                job.run.drop_replay_unless_kept(job.config)
            else:
                job.trial.stopped_as = "failed"
                job.trial.cause = _last_line(job.file.with_suffix(".log"))[:_LONGEST_CAUSE]
            plan.ended(job)
            self._save()
            self._display.print_outcome(job)

    def _stop_all(self) -> None:
        for job in self._running:
            self._launcher.stop(job.file)
        while any(self._launcher.is_running(job.file) for job in self._running):
            time.sleep(self._launcher.poll_seconds)


def _last_line(log: Path) -> str:
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    lines = text.strip().splitlines()
    return lines[-1].removeprefix("error: ") if lines else "Its log is empty."
