"""What the coordinator asks of a study."""

import abc
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn_pl.config import Config
from dqn_pl.runs.checkpoint import HEADER, read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import Manifest, StudyFolder, Trial, cell_label
from dqn_pl.sweep.definition import Cell, Sweep
from dqn_pl.sweep.journal import open_study


def cells_in_order(sweep: Sweep, manifest: Manifest) -> list[Cell]:
    """With their keys in the study's first order, from which labels and files take their names."""
    return [({key: params[key] for key in manifest.varied}, cell) for params, cell in sweep.cells]


def short_label(params: dict[str, Any]) -> str:
    """A cell with only the last word of each key, for the names of files."""
    game = [params["env.id"]] if "env.id" in params else []
    short = {key.rpartition(".")[2]: value for key, value in params.items() if key != "env.id"}
    return " ".join([*game, cell_label(short)])


@dataclass(eq=False)
class Job:
    trial: Trial
    config: Config
    run: RunFolder
    file: Path  # where its config is written for a worker

    def outcome(self) -> dict[str, Any] | None:
        """The summary, once the run has diverged or finished this budget."""
        return self.run.outcome(self.config.total_steps)

    def diverged(self) -> bool:
        return self.run.state(self.config.total_steps) == "diverged"

    def score(self) -> float:
        """For Optuna, which needs a number also from a run that diverged before it had one."""
        score = (self.outcome() or {}).get("final_score")
        return -math.inf if score is None else float(score)

    def is_only_unscored(self) -> bool:
        """Whether it was stopped with its whole budget trained."""
        if self.outcome() or not self.run.last.exists():
            return False
        steps: int = read_checkpoint(self.run.last)[HEADER]["clock"]["agent_steps"]
        return steps >= self.config.total_steps


class Plan(abc.ABC):
    """The jobs of one Optuna study: a whole ablation, or one cell's search."""

    done = total = 0  # the runs that need no more work, and all

    def __init__(self, sweep: Sweep, folder: StudyFolder, manifest: Manifest, name: str) -> None:
        self.sweep, self.folder, self.manifest = sweep, folder, manifest
        self.study = open_study(folder.journal, name)

    @abc.abstractmethod
    def next_job(self) -> Job | None:
        """None if nothing can start until a running job ends, or ever."""

    @abc.abstractmethod
    def ended(self, job: Job) -> None:
        """Not called for a job that was interrupted: the next invocation resumes that."""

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
        return Job(trial, cell.model_copy(update=own), run, self.folder.jobs / f"{name}.yaml")
