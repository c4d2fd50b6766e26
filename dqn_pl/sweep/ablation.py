"""Every cell of a grid on every seed, exactly once."""

from collections import deque
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from dqn_pl.config import identity
from dqn_pl.runs.study import cell_key, cell_label
from dqn_pl.sweep import journal
from dqn_pl.sweep.plan import Job, Plan, short_label


def trial_name(params: dict[str, Any], game: str, seed: int) -> str:
    label = identity.slug(short_label(params | {"env.id": game}))
    return f"{label}-seed{seed}-{identity.fingerprint(params)}"


class Ablation(Plan):
    """The coordinator deals the cells itself: Optuna's GridSampler repeats some under workers."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.study = self.journal.study(self.manifest.name)
        # A trial that has left the grid keeps its result.
        earlier = {n: t for n, t in self.manifest.trials.items() if self.folder.has_result(t)}
        # A trial keeps the folder that it has, however a later release would name it.
        names = {(cell_key(t.params), t.seed): t.name for t in self.manifest.trials.values()}
        self.manifest.trials = {}
        jobs = [
            self.make_job(
                names.get((cell_key(params), seed)) or trial_name(params, cell.env.id, seed),
                cell_label(params, without={"env.id"}) or cell.recipe,
                params,
                cell,
                seed,
            )
            for seed in self.sweep.file.seeds  # round by round, so that half a study is balanced
            for params, cell in self.cells
        ]
        budgets = {cell_key(params): cell.total_steps for params, cell in self.cells}
        for name, trial in earlier.items():
            trial.total_steps = budgets.get(cell_key(trial.params), trial.total_steps)
            self.manifest.trials.setdefault(name, trial)
        self._records = {
            (record.user_attrs["trial"], record.user_attrs["total_steps"]): record
            for record in self.study.get_trials(states=(TrialState.RUNNING, TrialState.COMPLETE))
        }
        self._total, self._done, self._waiting = len(jobs), 0, deque[Job]()
        for job in jobs:
            if job.outcome():
                self.ended(job)
            else:
                job.run.check_usable(job.config)
                self._waiting.append(job)

    def _record(self, job: Job) -> FrozenTrial:
        """The job's trial in Optuna: the one that was left running, or a new one."""
        key = job.trial.name, job.config.total_steps
        if key not in self._records:
            params = {name: journal.choice(value) for name, value in job.trial.params.items()}
            params["seed"] = job.trial.seed
            distributions: dict[str, BaseDistribution] = {
                name: journal.categorical(
                    list(dict.fromkeys(journal.choice(p[name]) for p, _ in self.cells))
                )
                for name in job.trial.params
            }
            distributions["seed"] = journal.categorical(self.sweep.file.seeds)
            attributes = {"trial": key[0], "total_steps": key[1], "variant": job.trial.variant}
            self._records[key] = journal.add_running(self.study, params, distributions, attributes)
        return self._records[key]

    def next_job(self) -> Job | None:
        if not self._waiting:
            return None
        self._record(self._waiting[0])
        return self._waiting.popleft()

    def ended(self, job: Job) -> None:
        self._done += 1
        record, outcome = self._record(job), job.outcome()
        if record.state != TrialState.RUNNING:
            return
        if outcome is None:
            self.study.tell(record.number, state=TrialState.FAIL)
        else:  # a run that diverged is a result too
            self.study.tell(record.number, job.score())

    def progress(self) -> tuple[int, int]:
        return self._done, self._total
