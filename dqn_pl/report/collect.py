"""Reads what the report needs of each run and sweep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dqn_pl.agent.protocols import Protocol
from dqn_pl.config import Config, identity, redaction
from dqn_pl.config.environment import varied
from dqn_pl.config.keys import flatten
from dqn_pl.report.history import FINAL_SCORE, Curve, History, read_history
from dqn_pl.runs.discovery import discover
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Manifest, StudyFolder, Trial, cell_label
from dqn_pl.support.errors import InputError

# The episodes read from a run are its share of the first figure, and at least the second.
_EPISODES_IN_ALL, _EPISODES_OF_A_RUN = 200_000, 4000


@dataclass(eq=False)
class Entry:
    """One run, or one planned trial."""

    path: Path
    variant: str = ""
    game: str = ""
    seed: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    state: str = "missing"  # finished, diverged, unfinished, pruned, failed, missing, unreadable
    cause: str | None = None
    config: Config | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # what all seeds of a variant share
    protocol: Protocol | None = None  # without its number of episodes, so that it can be compared
    made_from: dict[str, str] = field(default_factory=dict)  # the code, as far as it is recorded
    precision: str | None = None
    agent_steps: int = 0
    budget: int = 0  # the steps that its scores stand for
    final_score: float | None = None
    best_score: float | None = None
    episodes: int = 0  # behind its final score
    is_extended: bool = False  # its scores are from before an extension that has not finished
    earlier_score: float | None = None  # such a score, if other seeds have finished theirs
    history: History = field(default_factory=History)
    left_out: str | None = None  # why it counts in no mean


@dataclass
class Study:
    """A sweep, or all the runs that belong to none."""

    name: str
    entries: list[Entry]
    manifest: Manifest | None = None


def _settings(config: Config, protocol: Protocol) -> dict[str, Any]:
    """The experiment less its seed and game, and the rules that set the scores."""
    keys = {k: v for k, v in identity.experiment(config).items() if k not in ("seed", "env.id")}
    keys |= {"eval.epsilon": protocol.epsilon, "eval.max_game_frames": protocol.max_game_frames}
    keys |= {"rewards": "after wrappers"} if protocol.own_rewards is False else {}
    return keys | flatten(redaction.redact(config.eval.env), "eval.env.")


def _protocol(config: Config, outcome: dict[str, Any] | None) -> Protocol:
    """The rules that a score was taken under, with all that sets its task apart from the game."""
    protocol, recorded = Protocol.of(config, games=0), (outcome or {}).get("protocol", {})
    rules = {rule: recorded[rule] for rule in ("epsilon", "max_game_frames") if rule in recorded}
    env = varied(config.env, recorded.get("env", {}) if outcome else config.eval.env)
    # Before format 3, a score was the sum of the rewards that the wrappers gave.
    shaped = bool(outcome and env.wrappers and not recorded.get("own_rewards"))
    wrappers = [one.model_dump() for one in env.wrappers if shaped or "TimeLimit" in one.class_path]
    task = {
        "id": env.id if env.id != config.env.id else None,
        **env.model_dump(include={"mode", "difficulty"}),
        "kwargs": env.kwargs or None,
        "wrappers": wrappers or None,
    }
    task = redaction.redact({key: value for key, value in task.items() if value is not None})
    return replace(protocol, **rules, env=task, own_rewards=False if shaped else None)


def _read_run(run: RunFolder, most_episodes: int, planned_steps: int = 0) -> Entry:
    entry = Entry(run.path)
    if not run.config.exists() and not run.metrics.exists():
        return entry
    try:
        entry.config = config = run.read_config()
        # A sweep of format 1 wrote its grid's values, secrets too, into labels and folders' names.
        entry.path = Path(redaction.scrub(str(run.path), config))
        entry.variant = redaction.scrub(config.variant or config.recipe, config)
        entry.budget = config.total_steps
        entry.game, entry.seed = config.env.id, config.seed
        entry.history = read_history(run.metrics, most_episodes)
        entry.history.frame_skip = config.env.frame_skip
        result, diverged = run.result(), run.diverged.exists()
        finished = run.is_finished(planned_steps or config.total_steps)
        entry.state = "diverged" if diverged else "finished" if finished else "unfinished"
        entry.is_extended = result is not None and entry.state != "finished"
        outcome = result or run.outcome()
        entry.protocol = _protocol(config, outcome)
        entry.settings = _settings(config, entry.protocol)
        entry.made_from = SourceRecord(run.path).made_from()
        if outcome:
            _take_scores(entry, config, outcome)
        entry.agent_steps = int(entry.history.agent_steps)
    except (InputError, OSError, KeyError, TypeError, ValueError) as error:
        unread = Entry(entry.path, entry.variant, entry.game, entry.seed)
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        return replace(unread, state="unreadable", cause=cause)
    return entry


def _take_scores(entry: Entry, config: Config, outcome: dict[str, Any]) -> None:
    steps, history, num_envs = int(outcome["agent_steps"]), entry.history, config.env.num_envs
    entry.final_score, entry.best_score = outcome["final_score"], outcome["best_score"]
    entry.precision = outcome.get("precision")
    entry.episodes = len(outcome.get("final_scores", ())) or config.eval.final_games
    history.agent_steps = max(history.agent_steps, steps)
    scored_at = [steps]
    planned = outcome.get("total_steps", config.total_steps)
    entry.budget = planned
    if entry.state == "diverged" and not entry.is_extended:
        # Its score counts to the end, or the curve would show only the seeds that survived.
        scored_at.append(math.ceil(planned / num_envs) * num_envs)
    elif not 0 <= steps - planned < num_envs:
        # A callback ended it early, or its budget has changed since: it counts for what it ran.
        entry.budget = steps
    if entry.final_score is not None:
        at = np.unique(scored_at).astype(float)
        history.curves[FINAL_SCORE] = Curve(at, np.full(len(at), float(entry.final_score)))


def _read_trial(folder: StudyFolder, trial: Trial, most_episodes: int) -> Entry:
    entry = _read_run(folder.run(trial), most_episodes, trial.total_steps)
    if trial.stopped_as and entry.state in ("missing", "unfinished"):
        entry.state, entry.cause = trial.stopped_as, trial.cause
    if entry.cause and entry.config:
        entry.cause = redaction.scrub(entry.cause, entry.config)
    variant = trial.variant
    if "init_args" in variant:  # format 1 left secrets in it
        variant = cell_label(trial.params, without={"env.id"})
    return replace(entry, variant=variant, game=trial.game, seed=trial.seed, params=trial.params)


def collect(folders: Sequence[Path]) -> list[Study]:
    for folder in folders:
        if not any(discover([folder])):
            raise InputError(f"{folder} holds no run and no sweep.")
    sweeps, runs = discover(folders)
    manifests = [sweep.read() for sweep in sweeps]
    count = len(runs) + sum(len(manifest.trials) for manifest in manifests)
    most_episodes = max(_EPISODES_OF_A_RUN, _EPISODES_IN_ALL // max(1, count))
    names = [sweep.path.resolve().name for sweep in sweeps]
    studies = [
        Study(
            name if names.count(name) == 1 else str(sweep.path),
            [_read_trial(sweep, trial, most_episodes) for trial in manifest.trials.values()],
            manifest,
        )
        for name, sweep, manifest in zip(names, sweeps, manifests, strict=True)
    ]
    if runs:
        studies.append(Study("runs", [_read_run(run, most_episodes) for run in runs]))
    return studies
