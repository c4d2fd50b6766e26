"""Keeps the workers busy until the plan has no more jobs."""

import time
from pathlib import Path

from dqn_pl.runs.folder import write_config
from dqn_pl.support.errors import Stopped
from dqn_pl.support.signals import StopRequest
from dqn_pl.sweep.display import StudyDisplay
from dqn_pl.sweep.local import Launcher
from dqn_pl.sweep.plan import Job, Plan

_LONGEST_CAUSE = 400  # characters


class Coordinator:
    def __init__(self, plan: Plan, launcher: Launcher, workers: int) -> None:
        self._plan, self._launcher, self._workers = plan, launcher, workers
        self._running: dict[Job, Path] = {}
        self._display = StudyDisplay()

    def run(self) -> None:
        stop = StopRequest()
        with stop.listening(), self._display:
            try:
                while not stop() and self._fill():
                    self._display.show(*self._plan.progress(), self._running)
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
        self._plan.folder.write(self._plan.manifest)

    def _fill(self) -> bool:
        """Whether anything is running afterwards."""
        while len(self._running) < self._workers and (job := self._plan.next_job()):
            self._save()
            file = self._plan.folder.jobs / f"{job.trial.name}.yaml"
            write_config(file, job.config)
            self._launcher.start(file)
            self._running[job] = file
        return bool(self._running)

    def _collect(self) -> None:
        for job, file in list(self._running.items()):
            if self._launcher.is_running(file):
                if job.trial.stopped_as is None and self._plan.should_prune(job):
                    job.trial.stopped_as = "pruned"
                    self._launcher.stop(file)
                continue
            if job.trial.stopped_as == "pruned" and job.is_only_unscored():
                job.trial.stopped_as = None  # the request came too late to save any training
                self._launcher.start(file)
                continue
            del self._running[job]
            if job.outcome():
                job.trial.stopped_as = None
            elif job.trial.stopped_as == "pruned":
                job.run.drop_replay_unless_kept(job.config)
            else:
                job.trial.stopped_as = "failed"
                job.trial.cause = _last_line(file.with_suffix(".log"))[:_LONGEST_CAUSE]
            self._plan.ended(job)
            self._save()
            self._display.print_outcome(job)

    def _stop_all(self) -> None:
        for file in self._running.values():
            self._launcher.stop(file)
        while any(map(self._launcher.is_running, self._running.values())):
            time.sleep(self._launcher.poll_seconds)


def _last_line(log: Path) -> str:
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    lines = text.strip().splitlines()
    return lines[-1].removeprefix("error: ") if lines else "Its log is empty."
