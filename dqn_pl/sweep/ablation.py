"""Every cell of a grid on every seed, exactly once."""

from collections import deque

from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState, create_trial

from dqn_pl.config import identity
from dqn_pl.runs.study import Manifest, StudyFolder, cell_key, cell_label
from dqn_pl.sweep import journal
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.plan import Job, Plan, cells_in_order, short_label


class Ablation(Plan):
    """It deals the cells itself, because Optuna's GridSampler repeats some under workers."""

    def __init__(self, sweep: Sweep, folder: StudyFolder, manifest: Manifest) -> None:
        super().__init__(sweep, folder, manifest, manifest.name)
        self._cells = cells_in_order(sweep, manifest)
        # A trial keeps the folder that it has, however a later release would name it.
        names = {(cell_key(t.params), t.seed): t.name for t in manifest.trials.values()}
        earlier, manifest.trials, jobs = manifest.trials, {}, []
        for seed in sweep.file.seeds:  # round by round, so that half a study is balanced
            for params, cell in self._cells:
                label = identity.slug(short_label(params | {"env.id": cell.env.id}))
                new_name = f"{label}-seed{seed}-{identity.fingerprint(params)}"
                name = names.get((cell_key(params), seed), new_name)
                variant = cell_label(params, without={"env.id"}) or cell.recipe
                jobs.append(self.make_job(name, variant, params, cell, seed))
        budgets = {cell_key(params): cell.total_steps for params, cell in self._cells}
        for name, trial in earlier.items():  # one that has left the grid keeps its result
            if folder.has_result(trial):
                trial.total_steps = budgets.get(cell_key(trial.params), trial.total_steps)
                manifest.trials.setdefault(name, trial)

        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        self._recorded = {(t.user_attrs["trial"], t.user_attrs["total_steps"]) for t in complete}
        self.total, self._waiting = len(jobs), deque[Job]()
        for job in jobs:
            if job.outcome():
                self.ended(job)
            else:
                job.run.check_usable(job.config)
                self._waiting.append(job)

    def next_job(self) -> Job | None:
        return self._waiting.popleft() if self._waiting else None

    def ended(self, job: Job) -> None:
        """Enters it in Optuna's study. A run that diverged is a result too."""
        self.done += 1
        trial = job.trial
        if (trial.name, trial.total_steps) in self._recorded:
            return
        choices = {key: [journal.choice(p[key]) for p, _ in self._cells] for key in trial.params}
        choices["seed"] = self.sweep.file.seeds
        params = {key: journal.choice(value) for key, value in trial.params.items()}
        attributes = {"trial": trial.name, "total_steps": trial.total_steps}
        record = create_trial(
            state=TrialState.COMPLETE if job.outcome() else TrialState.FAIL,
            value=job.score() if job.outcome() else None,
            params=params | {"seed": trial.seed},
            distributions={
                k: CategoricalDistribution([*dict.fromkeys(v)]) for k, v in choices.items()
            },
            user_attrs=attributes | {"variant": trial.variant},
        )
        self.study.add_trial(record)
