"""What the coordinator asks of a study."""

import abc
from dataclasses import dataclass
from typing import Any

import optuna

from dqn_pl.config import Config
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import Manifest, StudyFolder, Trial
from dqn_pl.sweep.definition import Sweep


@dataclass(eq=False)
class Job:
    trial: Trial
    config: Config
    run: RunFolder

    def outcome(self) -> dict[str, Any] | None:
        """The summary, once the run has diverged or spent this budget."""
        if self.run.is_finished(self.config.total_steps):
            return self.run.result()
        return self.run.outcome() if self.run.diverged.exists() else None

    def diverged(self) -> bool:
        return self.run.diverged.exists() and not self.run.is_finished(self.config.total_steps)


class Plan(abc.ABC):
    def __init__(
        self, sweep: Sweep, folder: StudyFolder, manifest: Manifest, study: optuna.Study
    ) -> None:
        self.sweep, self.folder, self.manifest, self.study = sweep, folder, manifest, study

    @abc.abstractmethod
    def next_job(self) -> Job | None:
        """None if nothing can start until a running job ends, or ever."""

    @abc.abstractmethod
    def ended(self, job: Job, failure: str | None) -> None:
        """Not called for a job that was interrupted: the next invocation resumes that."""

    @abc.abstractmethod
    def progress(self) -> tuple[int, int]:
        """Runs that need no more work, and all runs."""

    def should_prune(self, job: Job) -> bool:
        return False

    def make_job(
        self, name: str, variant: str, params: dict[str, Any], cell: Config, seed: int
    ) -> Job:
        """Also enters the trial in the manifest."""
        trial = Trial(name=name, variant=variant, game=cell.env.id, seed=seed, params=params)
        trial.total_steps = cell.total_steps
        self.manifest.trials[name] = trial
        run = self.folder.run(trial)
        own = {"seed": seed, "variant": variant, "run_dir": str(run.path.absolute())}
        return Job(trial, cell.model_copy(update=own), run)
