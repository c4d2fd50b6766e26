"""One cell's search: candidates in turn, and then the winner on fresh seeds."""

import math
import statistics
import warnings
from collections import Counter, deque
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.needs import in_effect
from dqn_pl.runs import storage
from dqn_pl.runs.metrics import latest_rows, read_metrics
from dqn_pl.runs.study import Candidate, Trial, TuningRecord, cell_key, cell_label
from dqn_pl.support import terminal
from dqn_pl.sweep import journal
from dqn_pl.sweep.plan import Job, Plan
from dqn_pl.sweep.pruning import MedianOverSeeds

_SCORE = "eval/score_mean"
_CANDIDATES_A_KEY = 5  # with fewer scores than this for each key, importances are noise


def _number(job: Job) -> int:
    assert job.trial.candidate is not None
    return job.trial.candidate


def _stride(job: Job) -> int:
    """The steps that one seed takes: its budget, rounded up to whole steps of all environments."""
    count = job.config.env.num_envs
    return math.ceil(job.config.total_steps / count) * count


class Search:
    """A candidate is one Optuna trial. Its seeds run in turn, so pruning saves the later ones."""

    def __init__(self, plan: Plan, record: TuningRecord, study: optuna.Study, limit: int) -> None:
        self.record, self._plan, self._study, self._limit = record, plan, study, limit
        self._file, self._space = plan.sweep.file, plan.sweep.space(record.params)
        self._label = cell_label(record.params, without={"env.id"})
        self._running: set[Job] = set()  # those of the search itself
        self._metrics_sizes: dict[Job, int] = {}
        self._seeds_done = Counter[int]()  # of each candidate
        self._fresh_done = 0
        self._fresh: list[Job] | None = None
        self._fresh_waiting = deque[Job]()
        for trial in self._candidates().values():
            if trial.state == TrialState.FAIL:
                journal.add_running(study, trial.params, trial.distributions, trial.user_attrs)
        candidates = self._candidates().items()
        self._ready = deque(n for n, trial in candidates if trial.state == TrialState.RUNNING)
        self._forget_winner()
        self._update_record()
        if not self._ready and len(record.history) >= limit:
            self._begin_fresh_seeds()  # now, so that a stop finds a finished cell with its winner

    def _candidates(self) -> dict[int, FrozenTrial]:
        """The newest attempt at each."""
        trials = self._study.get_trials(deepcopy=False)
        return {t.user_attrs["candidate"]: t for t in trials if "candidate" in t.user_attrs}

    def _trials(self) -> list[Trial]:
        manifest, own = self._plan.manifest, cell_key(self.record.params)
        return [t for t in manifest.trials.values() if cell_key(manifest.cell_of(t)) == own]

    def _forget_winner(self) -> None:
        """More candidates may bring another. If they do not, its runs are taken up again."""
        self.record.winner = None
        for trial in self._trials():
            if trial.fresh and trial.candidate is not None:
                trial.fresh, trial.variant = False, self._variant(trial.candidate, fresh=True)
                trial.params = self._params(trial.candidate)
        self._drop_unfinished(keep=("pruned",))

    def _drop_unfinished(self, keep: tuple[str, ...], number: int | None = None) -> None:
        """Takes trials off the plan: the cell's, or one candidate's."""
        for trial in self._trials():
            is_over = trial.stopped_as in keep or self._plan.folder.has_result(trial)
            if number in (None, trial.candidate) and not is_over:
                del self._plan.manifest.trials[trial.name]

    def _params(self, number: int) -> dict[str, Any]:
        return self.record.params | self._space.values_of(self._candidates()[number])

    def _variant(self, number: int, fresh: bool) -> str:
        name = f"{self._label}, candidate {number}" if self._label else f"candidate {number}"
        return f"{name} on fresh seeds" if fresh else name

    def _jobs(self, number: int, seeds: list[int], fresh: bool = False) -> list[Job]:
        params, variant = self._params(number), self._variant(number, fresh)
        config, jobs = self._plan.sweep.config(params), []
        for seed in seeds:
            name = f"{self.record.name}-candidate{number}-seed{seed}".removeprefix("-")
            jobs.append(job := self._plan.make_job(name, variant, params, config, seed))
            job.trial.candidate = number
            if fresh:  # a report compares it as it does an ablation's trial
                job.trial.fresh, job.trial.params = True, self.record.params
                job.trial.variant = self._label or config.recipe
        return jobs

    def next_job(self) -> Job | None:
        while self._ready or self._draw():
            number = self._ready.popleft()
            jobs = self._jobs(number, self._file.seeds)
            for done, job in enumerate(jobs):
                if not job.outcome():
                    self._seeds_done[number] = done
                    self._running.add(job)
                    return job
                self._report(job, read_metrics(job.run.path))
            self._tell(number, TrialState.COMPLETE, statistics.fmean(job.score() for job in jobs))
        if self._fresh is None and not self._running:
            self._begin_fresh_seeds()
        return self._fresh_waiting.popleft() if self._fresh_waiting else None

    def _draw(self) -> bool:
        """Whether it has added a candidate."""
        earlier = list(self._candidates().values())
        if len(earlier) >= self._limit:
            return False
        if (values := self._space.draw(earlier)) is None:
            self._limit = len(earlier)
            tried = terminal.plural(len(earlier), "candidate")
            terminal.say(f"{cell_label(self.record.params) or 'The search'}: only {tried} to try.")
            return False
        params = {key: journal.choice(value) for key, value in values.items()}
        distributions = {key: self._space.distributions[key] for key in values}
        journal.add_running(self._study, params, distributions, {"candidate": len(earlier)})
        self._ready.append(len(earlier))
        self._update_record()
        return True

    def _tell(self, number: int, state: TrialState, score: float | None = None) -> None:
        self._study.tell(self._candidates()[number].number, score, state)
        self._update_record()

    def _report(self, job: Job, rows: list[dict[str, Any]]) -> bool:
        """Passes on the evaluations among these rows. Says whether any was new."""
        known = self._candidates()[_number(job)]
        offset = self._file.seeds.index(job.trial.seed) * _stride(job)
        scores = {
            offset + row["agent_steps"]: row[_SCORE] for row in rows if row.get(_SCORE) is not None
        }
        new = sorted(scores.keys() - known.intermediate_values.keys())
        for step in new:
            optuna.Trial(self._study, known._trial_id).report(scores[step], step)
        return bool(new)

    def should_prune(self, job: Job) -> bool:
        size = job.run.metrics.stat().st_size if job.run.metrics.exists() else 0
        if job not in self._running or size == self._metrics_sizes.get(job, 0):
            return False
        self._metrics_sizes[job], rows = size, latest_rows(job.run)
        if not self._report(job, rows) or not self._file.prune:
            return False
        if rows[-1]["agent_steps"] >= job.config.total_steps:
            return False  # only its final score is left to take
        return MedianOverSeeds(_stride(job)).prune(self._study, self._candidates()[_number(job)])

    def ended(self, job: Job) -> None:
        if job not in self._running:
            self._name_winner()
            return
        self._running.remove(job)
        number = _number(job)
        if job.trial.stopped_as is None:
            self._seeds_done[number] += 1
            self._ready.appendleft(number)
            return
        failed = job.trial.stopped_as == "failed"
        self._tell(number, TrialState.FAIL if failed else TrialState.PRUNED)
        self._drop_unfinished(keep=("pruned", "failed"), number=number)  # its later seeds

    def _update_record(self) -> None:
        self.record.history = [
            Candidate(
                number=number,
                params=self._space.values_of(trial),
                state=trial.state.name.lower(),
                score=None if trial.state != TrialState.COMPLETE else _finite(trial.value),
            )
            for number, trial in self._candidates().items()
        ]

    def _begin_fresh_seeds(self) -> None:
        """The best candidate wins, and one that diverged only if all did."""
        self._fresh, self.record.importance = [], self._importance()
        seeds, ranks = self._file.seeds, {}
        for number, trial in self._candidates().items():
            if trial.state == TrialState.COMPLETE:
                is_sound = not any(job.diverged() for job in self._jobs(number, seeds))
                ranks[number] = is_sound, trial.value
        if ranks:
            fresh_seeds = [max(seeds) + 1 + i for i in range(self._file.fresh_seeds)]
            self._fresh = self._jobs(max(ranks, key=ranks.__getitem__), fresh_seeds, fresh=True)
            self._fresh_waiting.extend(job for job in self._fresh if not job.outcome())
            self._name_winner()

    def _importance(self) -> dict[str, float]:
        scored = [candidate for candidate in self.record.history if candidate.score is not None]
        keys = {key for candidate in scored for key in candidate.params}
        enough = len(scored) >= _CANDIDATES_A_KEY * len(keys)
        if len(keys) < 2 or not enough or len({candidate.score for candidate in scored}) < 3:
            return {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the evaluator is experimental
            return optuna.importance.get_param_importances(self._study)

    def _name_winner(self) -> None:
        assert self._fresh
        self._fresh_done = sum(job.outcome() is not None for job in self._fresh)
        if self._fresh_done < len(self._fresh):
            return
        self.record.winner = number = _number(self._fresh[0])
        scores = ", ".join(terminal.number(_finite(job.score())) for job in self._fresh)
        heading = f"# Candidate {number}. Final scores on fresh seeds: {scores}."
        if diverged := sum(job.diverged() for job in self._fresh):
            heading += f" {diverged} of those runs diverged."
        keys = in_effect(self._plan.sweep.config(self._params(number)))
        keys |= {"allow_code_change": False, "trust_code": False}  # they hold for one command
        text = f"{heading}\n{dump_yaml(keys)}"
        storage.write_text(self._plan.folder.path / self.record.config_file, text)

    def progress(self) -> tuple[int, int]:
        seeds, history = len(self._file.seeds), self.record.history
        done = sum(self._seeds_done[c.number] if c.state == "running" else seeds for c in history)
        return done + self._fresh_done, seeds * self._limit + self._file.fresh_seeds


def _finite(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
