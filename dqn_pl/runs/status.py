"""How far each run and sweep has got, from a glance at its folder."""

import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from dqn_pl.runs import storage
from dqn_pl.runs.findings import Finding
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import latest_rows
from dqn_pl.runs.study import StudyFolder, Trial
from dqn_pl.support.errors import InputError

_RECENT_EPISODES = 20
_OVER = "finished", "diverged", "pruned"
_DAMAGE = InputError, OSError, KeyError, TypeError, ValueError


@dataclass
class Status:
    path: str
    kind: str = "run"  # or sweep
    state: str = "waiting"  # running, stopped, finished, diverged, failed, pruned or unreadable
    game: str | None = None
    seed: int | None = None
    agent_steps: int = 0
    total_steps: int = 0
    progress: float = 0  # from 0 to 1
    score: float | None = None
    score_kind: str | None = None  # final, training or evaluation
    steps_per_second: float | None = None
    seconds_left: float | None = None
    cause: str | None = None
    findings: list[Finding] = field(default_factory=list)
    trials: list["Status"] = field(default_factory=list)

    @property
    def steps_left(self) -> int:
        return 0 if self.state in _OVER else max(0, self.total_steps - self.agent_steps)

    @property
    def trial_states(self) -> Counter[str]:
        return Counter(trial.state for trial in self.trials)


def trial_state(run: RunFolder, trial: Trial) -> str:
    """A run's state, or failed or pruned, which only its sweep knows."""
    state = run.state(trial.total_steps)
    return trial.stopped_as if trial.stopped_as and state in ("waiting", "stopped") else state


def run_status(run: RunFolder, trial: Trial | None = None) -> Status:
    status = Status(str(run.path))
    try:
        if trial:
            status.game, status.seed, status.total_steps = trial.game, trial.seed, trial.total_steps
        if not status.total_steps:
            config = run.read_config()
            status.game, status.seed = config.env.id, config.seed
            status.total_steps = config.total_steps
        status.state = trial_state(run, trial) if trial else run.state(status.total_steps)
        _read_progress(run, status)
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, InputError | OSError) else "A record is damaged."
        return Status(status.path, state="unreadable", cause=cause)
    if trial and status.state == trial.stopped_as:
        status.cause = trial.cause
    return _with_progress(status, status.steps_per_second)


def _read_progress(run: RunFolder, status: Status) -> None:
    if outcome := run.outcome(status.total_steps):
        status.agent_steps, status.findings = outcome["agent_steps"], outcome["findings"]
        if outcome["final_score"] is not None:
            status.score, status.score_kind = outcome["final_score"], "final"
            return
    rows = latest_rows(run)
    status.agent_steps = max([status.agent_steps, *(row["agent_steps"] for row in rows[-1:])])
    status.score, status.score_kind = _latest_score(rows)
    timed = [row for row in rows if "wall_seconds" in row]
    if timed and status.state not in _OVER:
        first = timed[0] if len(timed) > 1 else {"agent_steps": 0, "wall_seconds": 0}
        if (seconds := timed[-1]["wall_seconds"] - first["wall_seconds"]) > 0:
            status.steps_per_second = (timed[-1]["agent_steps"] - first["agent_steps"]) / seconds


def _latest_score(rows: list[dict[str, Any]]) -> tuple[float | None, str | None]:
    for key, kind, count in (
        ("train/score", "training", _RECENT_EPISODES),
        ("eval/score_mean", "evaluation", 1),
    ):
        if scores := [row[key] for row in rows if row.get(key) is not None]:
            return statistics.fmean(scores[-count:]), kind
    return None, None


def _with_progress(status: Status, speed: float | None) -> Status:
    share = min(1, status.agent_steps / max(1, status.total_steps))
    status.progress = 1 if status.state == "finished" else share
    if speed:
        status.seconds_left = status.steps_left / speed
    return status


def sweep_status(folder: StudyFolder) -> Status:
    status = Status(str(folder.path), "sweep")
    try:
        manifest = folder.read()
    except InputError as error:
        status.state, status.cause = "unreadable", str(error)
        return status
    status.trials = trials = [run_status(folder.run(t), t) for t in manifest.trials.values()]
    states, games = status.trial_states, {trial.game for trial in manifest.trials.values()}
    searching = any(search.winner is None for search in manifest.searches.values())
    if states["running"] or storage.is_locked(folder.path):
        status.state = "running"
    elif states["stopped"] or states["waiting"] or searching or not trials:
        status.state = "stopped"
    else:
        status.state = "failed" if states["failed"] or states["unreadable"] else "finished"
    status.game = games.pop() if len(games) == 1 else None
    status.agent_steps = sum(trial.agent_steps for trial in trials)
    status.total_steps = status.agent_steps + sum(trial.steps_left for trial in trials)
    # A search has not yet planned all its trials, so its end is unknown.
    speed = sum(t.steps_per_second or 0 for t in trials if t.state == "running")
    return _with_progress(status, None if searching else speed)
