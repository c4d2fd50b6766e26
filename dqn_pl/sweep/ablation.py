"""Every cell of a grid on every seed, exactly once."""

import math
from collections import deque
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from dqn_pl.config import identity
from dqn_pl.runs.study import cell_key, cell_label
from dqn_pl.sweep import journal
from dqn_pl.sweep.plan import Job, Plan


def trial_name(params: dict[str, Any], game: str, seed: int) -> str:
    short = {key.rpartition(".")[2]: value for key, value in params.items() if key != "env.id"}
    label = identity.slug(f"{game} {cell_label(short)}")
    return f"{label}-seed{seed}-{identity.fingerprint(params)}"


class Ablation(Plan):
    """The coordinator deals the cells itself: Optuna's GridSampler repeats some under workers."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # A trial that has left the grid keeps its result.
        earlier = {n: t for n, t in self.manifest.trials.items() if self.folder.run(t).outcome()}
        # Format 1 made names from values whose secrets were not hidden.
        names = {(cell_key(t.params), t.seed): t.name for t in self.manifest.trials.values()}
        self.manifest.trials = {}
        # In the study's first order of keys, from which trials take their names.
        cells = [({k: p[k] for k in self.manifest.varied}, cell) for p, cell in self.sweep.cells]
        jobs = [
            self.make_job(
                names.get((cell_key(params), seed)) or trial_name(params, cell.env.id, seed),
                cell_label(params, without={"env.id"}) or cell.recipe,
                params,
                cell,
                seed,
            )
            for seed in self.sweep.file.seeds  # round by round, so that half a study is balanced
            for params, cell in cells
        ]
        budgets = {cell_key(params): cell.total_steps for params, cell in cells}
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
                self.ended(job, None)
            else:
                job.run.check_usable(job.config)
                self._waiting.append(job)

    def _record(self, job: Job) -> Any:
        """The job's trial in Optuna: the one that was left running, or a new one."""
        key = job.trial.name, job.config.total_steps
        if key not in self._records:
            params = {k: journal.choice(v) for k, v in job.trial.params.items()} | {
                "seed": job.trial.seed
            }
            distributions: dict[str, BaseDistribution] = {
                name: journal.categorical(
                    list(dict.fromkeys(journal.choice(p[name]) for p, _ in self.sweep.cells))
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

    def ended(self, job: Job, failure: str | None) -> None:
        self._done += 1
        record, outcome = self._record(job), job.outcome()
        if record.state != TrialState.RUNNING:
            return
        if outcome is None:
            self.study.tell(record.number, state=TrialState.FAIL)
        else:  # a run that diverged is a result too
            score = outcome["final_score"]
            self.study.tell(record.number, -math.inf if score is None else score)

    def progress(self) -> tuple[int, int]:
        return self._done, self._total
