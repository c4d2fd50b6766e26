"""A search with TPE and pruning, whose winner runs again on fresh seeds."""

import statistics
import warnings
from collections import deque
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from dqn_pl.config import redaction
from dqn_pl.config.files import dump_yaml
from dqn_pl.runs import storage
from dqn_pl.runs.metrics import read_metrics
from dqn_pl.runs.study import Candidate, TuningRecord
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.sweep import journal
from dqn_pl.sweep.plan import Job, Plan
from dqn_pl.sweep.pruning import MedianOverSeeds
from dqn_pl.sweep.schema import Range


def _distribution(key: str, space: Range | list[Any]) -> BaseDistribution:
    if isinstance(space, list):
        return journal.categorical(redaction.redact(space, key))
    if space.integer:
        return IntDistribution(int(space.low), int(space.high), log=space.log)
    return FloatDistribution(space.low, space.high, log=space.log)


def _stride(job: Job) -> int:
    """The steps that one seed takes: its budget, rounded up to whole steps of all environments."""
    count = job.config.env.num_envs
    return -(-job.config.total_steps // count) * count


class Tuning(Plan):
    """A candidate is one Optuna trial. Its seeds run in turn, so pruning saves the later ones."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._file = self.sweep.file
        self._distributions = {key: _distribution(key, s) for key, s in self._file.search.items()}
        self._running: dict[Job, int] = {}
        self._metrics_sizes: dict[Job, int] = {}
        self._fresh: list[Job] | None = None
        self._fresh_waiting = deque[Job]()
        self._record = self.manifest.searches[""] = TuningRecord()
        for trial in self.study.get_trials(states=(TrialState.RUNNING,)):
            if "candidate" not in trial.user_attrs:  # killed while it was being drawn
                self.study.tell(trial.number, state=TrialState.FAIL)
        for trial in self._candidates().values():
            if trial.state == TrialState.FAIL:
                journal.add_running(self.study, trial.params, trial.distributions, trial.user_attrs)
        self._ready = deque(
            n for n, t in self._candidates().items() if t.state == TrialState.RUNNING
        )
        self._update_record()

    def _candidates(self) -> dict[int, FrozenTrial]:
        """The newest attempt at each."""
        trials = self.study.get_trials(deepcopy=False)
        return {t.user_attrs["candidate"]: t for t in trials if "candidate" in t.user_attrs}

    def _params(self, number: int) -> dict[str, Any]:
        params = dict(self._candidates()[number].params)
        for key, space in self._file.search.items():
            if isinstance(space, list):
                params[key] = space[int(self._distributions[key].to_internal_repr(params[key]))]
        return params

    def _jobs(self, number: int, seeds: list[int], note: str = "") -> list[Job]:
        params = self._params(number)
        cell, variant = self.sweep.config(params), f"candidate {number}{note}"
        return [
            self.make_job(f"candidate{number}-seed{s}", variant, params, cell, s) for s in seeds
        ]

    def _tell(self, number: int, state: TrialState, score: float | None = None) -> None:
        self.study.tell(self._candidates()[number].number, score, state)
        self._update_record()

    def next_job(self) -> Job | None:
        while self._ready or len(self._candidates()) < self._file.trials:
            number = self._ready.popleft() if self._ready else self._draw()
            try:
                jobs = self._jobs(number, self._file.seeds)
            except InputError as error:  # values that are each allowed, but not together
                terminal.say(f"Candidate {number} cannot run. {error}")
                self._tell(number, TrialState.PRUNED)
                continue
            outcomes = [job.outcome() for job in jobs]
            if None in outcomes:
                job = jobs[outcomes.index(None)]
                self._running[job] = number
                return job
            for job in jobs:
                self._report(job, number)
            self._tell(
                number,
                TrialState.COMPLETE,
                statistics.fmean(o["final_score"] for o in outcomes if o),
            )
        if self._fresh is None and not self._running and (best := self._best()) is not None:
            first = max(self._file.seeds) + 1
            seeds = list(range(first, first + self._file.fresh_seeds))
            self._fresh = self._jobs(best, seeds, " on fresh seeds")
            self._fresh_waiting.extend(job for job in self._fresh if not job.outcome())
            self._name_winner()
        return self._fresh_waiting.popleft() if self._fresh_waiting else None

    def _draw(self) -> int:
        number = len(self._candidates())
        # Seeded by the number, so that a resumed study does not draw its first values again.
        self.study.sampler = optuna.samplers.TPESampler(seed=number, n_startup_trials=5)
        self.study.ask(self._distributions).set_user_attr("candidate", number)
        return number

    def _report(self, job: Job, number: int) -> bool:
        """Passes on the job's new evaluations; whether there were any."""
        known = self._candidates()[number]
        offset = self._file.seeds.index(job.trial.seed) * _stride(job)
        rows = [row for row in read_metrics(job.run.path) if "eval/score_mean" in row]
        new = [row for row in rows if offset + row["agent_steps"] not in known.intermediate_values]
        trial = optuna.Trial(self.study, known._trial_id)
        for row in new:
            trial.report(row["eval/score_mean"], offset + row["agent_steps"])
        return bool(new)

    def should_prune(self, job: Job) -> bool:
        size = job.run.metrics.stat().st_size if job.run.metrics.exists() else 0
        if job not in self._running or size == self._metrics_sizes.get(job, 0):
            return False
        self._metrics_sizes[job], number = size, self._running[job]
        if not (self._report(job, number) and self._file.prune):
            return False
        return MedianOverSeeds(_stride(job)).prune(self.study, self._candidates()[number])

    def ended(self, job: Job, failure: str | None) -> None:
        number = self._running.pop(job, None)
        if number is None:
            self._name_winner()
        elif job.trial.stopped_as is None:
            self._ready.appendleft(number)
        else:
            self._tell(number, TrialState.FAIL if failure else TrialState.PRUNED)
            for name, trial in list(self.manifest.trials.items()):  # seeds that will now never run
                if (
                    trial.variant == job.trial.variant
                    and not trial.stopped_as
                    and not self.folder.run(trial).outcome()
                ):
                    del self.manifest.trials[name]

    def _best(self) -> int | None:
        diverged = {
            t.variant for t in self.manifest.trials.values() if self.folder.run(t).diverged.exists()
        }
        scores = {
            c.number: c.score
            for c in self._record.history
            if c.score is not None and f"candidate {c.number}" not in diverged
        }
        return max(scores, key=scores.__getitem__, default=None)

    def _update_record(self) -> None:
        self._record.history = [
            Candidate(
                number=number,
                params=self._params(number),
                state=trial.state.name.lower(),
                score=trial.value if trial.state == TrialState.COMPLETE else None,
            )
            for number, trial in self._candidates().items()
        ]
        if len({c.score for c in self._record.history} - {None}) > 2:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about few trials, which the report says itself
                self._record.importance = optuna.importance.get_param_importances(self.study)

    def _name_winner(self) -> None:
        assert self._fresh is not None
        outcomes, number = [job.outcome() for job in self._fresh], self._best()
        if None in outcomes or number is None:
            return
        self._record.winner = number
        self._record.fresh_scores = scores = [o["final_score"] for o in outcomes if o]
        self._record.fresh_diverged = sum(job.diverged() for job in self._fresh)
        config = redaction.public(self.sweep.config(self._params(number))) | {
            "allow_code_change": False
        }
        listed = ", ".join(map(terminal.number, scores))
        heading = f"# Candidate {number}. Final scores on fresh seeds: {listed}."
        text = f"{heading}{self._record.warning}\n{dump_yaml(config)}"
        storage.write_text(self.folder.winner, text)

    def progress(self) -> tuple[int, int]:
        seeds, history = len(self._file.seeds), self._record.history
        done = seeds * sum(candidate.state != "running" for candidate in history)
        done += sum(job.outcome() is not None for job in self._fresh or [])
        return done, seeds * max(self._file.trials, len(history)) + self._file.fresh_seeds
