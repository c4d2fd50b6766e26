"""One cell's search: candidates in turn, and then the winner on fresh seeds."""

import math
import statistics
from collections import deque
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.needs import in_effect
from dqn_pl.runs import storage
from dqn_pl.runs.metrics import latest_rows, read_metrics
from dqn_pl.runs.study import Candidate, Manifest, StudyFolder, TuningRecord, cell_key, cell_label
from dqn_pl.support import terminal
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.plan import Job, Plan
from dqn_pl.sweep.space import Values

_CANDIDATES_A_KEY = 5  # with fewer scores than this for each key, importances are noise


class Search(Plan):
    """A candidate is one Optuna trial. Its seeds run in turn, so pruning saves the later ones."""

    def __init__(
        self,
        sweep: Sweep,
        folder: StudyFolder,
        manifest: Manifest,
        record: TuningRecord,
        limit: int,
    ) -> None:
        super().__init__(sweep, folder, manifest, f"{manifest.name}/{record.name}".rstrip("/"))
        self.record, self._limit, self._space = record, limit, sweep.space(record.params)
        self._seeds, self._label = sweep.file.seeds, cell_label(record.params, without={"env.id"})
        self._running: dict[Job, int] = {}  # the search's own jobs, and their candidates
        self._metrics_sizes: dict[Job, int] = {}
        self._fresh: list[Job] | None = None
        self._fresh_waiting = deque[Job]()
        self._ready = deque[int]()  # the candidates whose next seed can begin
        for number, trial in self._candidates().items():
            # Optuna lets no choice change its text, so a choice keeps the one that was stored.
            self._space.distributions |= trial.distributions
            if trial.state == TrialState.FAIL:
                self._add(number, self._space.values_of(trial))
            elif trial.state == TrialState.RUNNING:
                self._ready.append(number)
        self._forget_winner()
        self._update_record()
        self.total = limit * len(self._seeds) + sweep.file.fresh_seeds
        self.done = (len(record.history) - len(self._ready)) * len(self._seeds)
        if not self._ready and len(record.history) >= limit:
            self._begin_fresh_seeds()  # now, so that a stop finds a finished cell with its winner

    def _candidates(self) -> dict[int, FrozenTrial]:
        """The newest attempt at each."""
        trials = self.study.get_trials(deepcopy=False)
        return {t.user_attrs["candidate"]: t for t in trials if "candidate" in t.user_attrs}

    def _forget_winner(self) -> None:
        """More candidates may bring another. Whatever is still needed is planned again."""
        self.record.winner = None
        for name, trial in list(self.manifest.trials.items()):
            if cell_key(self.manifest.cell_of(trial)) != cell_key(self.record.params):
                continue
            if trial.stopped_as != "pruned" and not self.folder.has_result(trial):
                del self.manifest.trials[name]
            elif trial.fresh and trial.candidate is not None:
                self._job(trial.candidate, trial.seed)  # as one of the search's own trials

    def _params(self, number: int) -> Values:
        return self.record.params | self._space.values_of(self._candidates()[number])

    def _job(self, number: int, seed: int) -> Job:
        name = f"{self.record.name}-candidate{number}-seed{seed}".removeprefix("-")
        variant = f"{self._label}, candidate {number}".removeprefix(", ")
        if seed not in self._seeds:
            variant += " on fresh seeds"
        params = self._params(number)
        job = self.make_job(name, variant, params, self.sweep.config(params), seed)
        job.trial.candidate = number
        return job

    def next_job(self) -> Job | None:
        while self._ready or self._draw():
            number, scores = self._ready.popleft(), []
            for seed in self._seeds:
                if not (job := self._job(number, seed)).outcome():
                    self._running[job] = number
                    return job
                self._report(job, number, read_metrics(job.run.path))
                scores.append(job.score())
            self._tell(number, TrialState.COMPLETE, statistics.fmean(scores))
        if self._fresh is None and not self._running:
            self._begin_fresh_seeds()
        return self._fresh_waiting.popleft() if self._fresh_waiting else None

    def _draw(self) -> bool:
        """Whether it has added a candidate."""
        earlier = list(self._candidates().values())
        if len(earlier) >= self._limit:
            return False
        if (values := self._space.draw(earlier)) is None:
            self.total -= (self._limit - len(earlier)) * len(self._seeds)
            self._limit, tried = len(earlier), terminal.plural(len(earlier), "candidate")
            terminal.say(f"{cell_label(self.record.params) or 'The search'}: only {tried} to try.")
            return False
        self._add(len(earlier), values)
        return True

    def _add(self, number: int, values: Values) -> None:
        trial = create_trial(
            state=TrialState.RUNNING,
            params=self._space.params_of(values),
            distributions={key: self._space.distributions[key] for key in values},
            user_attrs={"candidate": number},
        )
        self.study.add_trial(trial)
        self._ready.append(number)
        self._update_record()

    def _tell(self, number: int, state: TrialState, score: float | None = None) -> None:
        self.study.tell(self._candidates()[number].number, score, state)
        self._update_record()

    def _report(self, job: Job, number: int, rows: list[dict[str, Any]]) -> optuna.Trial:
        """Passes on the evaluations among these rows. Each seed's steps follow the last seed's."""
        known, count = self._candidates()[number], job.config.env.num_envs
        steps_a_seed = math.ceil(job.config.total_steps / count) * count
        trial = optuna.Trial(self.study, known._trial_id)
        for row in rows:
            step = self._seeds.index(job.trial.seed) * steps_a_seed + row["agent_steps"]
            if row.get("eval/score_mean") is not None and step not in known.intermediate_values:
                trial.report(row["eval/score_mean"], step)
        return trial

    def should_prune(self, job: Job) -> bool:
        size = job.run.metrics.stat().st_size if job.run.metrics.exists() else 0
        if job not in self._running or size == self._metrics_sizes.get(job, 0):
            return False
        self._metrics_sizes[job], rows = size, latest_rows(job.run)
        trial = self._report(job, self._running[job], rows)
        is_training = bool(rows) and rows[-1]["agent_steps"] < job.config.total_steps
        return self.sweep.file.prune and is_training and trial.should_prune()

    def ended(self, job: Job) -> None:
        self.done += 1
        if (number := self._running.pop(job, None)) is None:
            self._name_winner()
        elif job.trial.stopped_as is None:
            self._ready.appendleft(number)
        else:
            self.done += len(self._seeds) - 1 - self._seeds.index(job.trial.seed)  # never run
            failed = job.trial.stopped_as == "failed"
            self._tell(number, TrialState.FAIL if failed else TrialState.PRUNED)

    def _update_record(self) -> None:
        self.record.history = [
            Candidate(
                number=number,
                params=self._space.values_of(trial),
                state=trial.state.name.lower(),
                score=_finite(trial.value) if trial.state == TrialState.COMPLETE else None,
            )
            for number, trial in self._candidates().items()
        ]

    def _begin_fresh_seeds(self) -> None:
        """The best candidate wins, and one that diverged only if all did."""
        self._fresh, self.record.importance, ranks = [], self._importance(), {}
        for number, trial in self._candidates().items():
            if trial.state == TrialState.COMPLETE:
                is_sound = not any(self._job(number, seed).diverged() for seed in self._seeds)
                ranks[number] = is_sound, trial.value
        if not ranks:
            return
        self._best = max(ranks, key=ranks.__getitem__)
        for index in range(self.sweep.file.fresh_seeds):
            self._fresh.append(job := self._job(self._best, max(self._seeds) + 1 + index))
            # A report compares it as it does an ablation's trial.
            job.trial.fresh, job.trial.params = True, self.record.params
            job.trial.variant = self._label or job.config.recipe
        self._fresh_waiting.extend(job for job in self._fresh if not job.outcome())
        self.done = self.total - len(self._fresh_waiting)
        self._name_winner()

    def _importance(self) -> dict[str, float]:
        scored = [candidate for candidate in self.record.history if candidate.score is not None]
        keys = {key for candidate in scored for key in candidate.params}
        enough = len(scored) >= _CANDIDATES_A_KEY * len(keys)
        if len(keys) < 2 or not enough or len({candidate.score for candidate in scored}) < 3:
            return {}
        return optuna.importance.get_param_importances(self.study)

    def _name_winner(self) -> None:
        if not self._fresh or not all(job.outcome() for job in self._fresh):
            return
        self.record.winner = self._best
        scores = ", ".join(terminal.number(_finite(job.score())) for job in self._fresh)
        heading = f"# Candidate {self._best}. Final scores on fresh seeds: {scores}."
        if diverged := sum(job.diverged() for job in self._fresh):
            heading += f" {diverged} of those runs diverged."
        keys = in_effect(self.sweep.config(self._params(self._best)))
        keys |= {"allow_code_change": False, "trust_code": False}  # they hold for one command
        storage.write_text(
            self.folder.path / self.record.config_file, f"{heading}\n{dump_yaml(keys)}"
        )


def _finite(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
