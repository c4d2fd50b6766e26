"""Reads run folders and sweeps into the tables `runs` and `curves`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dqn_pl.agent.protocols import Protocol, published_game
from dqn_pl.config import Config, identity
from dqn_pl.config.environment import varied
from dqn_pl.config.keys import flatten
from dqn_pl.report import curves
from dqn_pl.report.quantities import in_words
from dqn_pl.runs.discovery import discover
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.status import trial_state
from dqn_pl.runs.study import Manifest, StudyFolder, Trial
from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError

# The episodes read from a run are its share of the first figure, or the second if that is more.
_EPISODES_IN_ALL, _EPISODES_OF_A_RUN = 200_000, 4000


@dataclass
class Run:
    """A row of the table `runs`: a run of ours, a planned trial, or one seed of a baseline."""

    path: str
    study: str = ""  # the name of its sweep
    baseline: str = ""  # the kind of file that it is from, if it is not ours
    variant: str = ""  # its name in CSV files
    label: str = ""  # its name for readers, which is the same at each tuned value
    game: str = ""
    seed: int | str = ""
    state: str = "waiting"
    remark: str = ""  # why it failed, was left out, or counts with an earlier score
    is_compared: bool = True  # unless it is a copy, unreadable, or a candidate's in a search
    family: str = ""  # its sweep, or its name before the keys that set it apart

    config: Config | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # what all seeds of a variant share
    params: dict[str, Any] = field(default_factory=dict)  # the keys that set it apart
    tuned: dict[str, Any] = field(default_factory=dict)  # those chosen by best_over or a search
    candidates: int = 0  # in that search
    made_from: dict[str, str] = field(default_factory=dict)  # its code, as far as it is recorded
    protocol: Protocol | None = None  # without its number of episodes, so that it can be compared
    is_papers_game: bool = True
    frame_skip: int = 1

    agent_steps: int = 0  # how far it got
    wall_seconds: float = math.nan
    budget: int = 0  # of the result that counts
    scored_steps: int = 0  # the same, unless a callback ended it early
    final_score: float = math.nan
    best_score: float = math.nan
    episodes: int = 0  # behind its final score
    precision: str = ""
    findings: list[dict[str, Any]] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)  # that it has in `curves`


def as_tables(
    read: list[tuple[Run, pd.DataFrame]], first: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`runs` and `curves`, from each run and its own curves. Runs are numbered from `first`."""
    for run, own in read:
        run.metrics = list(own.metric.unique())
        logged = own.agent_steps[own.metric != curves.FINAL_SCORE]
        run.agent_steps = int(logged.to_numpy().max(initial=run.agent_steps))
        run.wall_seconds = own.wall_seconds.max()
    runs = pd.DataFrame([vars(run) for run, _ in read], range(first, first + len(read)))
    numbered = [own.assign(run=number) for number, (_, own) in enumerate(read, first)]
    every = pd.concat([own for own in numbered if len(own)] or numbered[:1], ignore_index=True)
    runs = runs.astype({"final_score": float, "best_score": float})
    return runs, every.astype({"metric": "category"})


def read_folders(
    folders: Sequence[Path],
) -> tuple[list[tuple[Run, pd.DataFrame]], dict[str, Manifest]]:
    """Each run with its curves, and the sweeps by name."""
    for folder in folders:
        if not any(discover([folder])):
            raise InputError(f"{folder} holds no run and no sweep.")
    sweeps, lone_runs = discover(folders)
    names = [sweep.path.resolve().name for sweep in sweeps]
    by_name = {
        name if names.count(name) == 1 else str(sweep.path): sweep
        for name, sweep in zip(names, sweeps, strict=True)
    }
    manifests = {name: sweep.read() for name, sweep in by_name.items()}
    count = len(lone_runs) + sum(len(manifest.trials) for manifest in manifests.values())
    if not count:
        raise InputError(f"{folders[0]} has no trial yet.")
    most_episodes = max(_EPISODES_OF_A_RUN, _EPISODES_IN_ALL // count)
    read = [
        _read_trial(name, by_name[name], manifest, trial, most_episodes)
        for name, manifest in manifests.items()
        for trial in manifest.trials.values()
    ]
    return read + [_read_run(run, None, most_episodes) for run in lone_runs], manifests


def _read_trial(
    study: str, folder: StudyFolder, manifest: Manifest, trial: Trial, most_episodes: int
) -> tuple[Run, pd.DataFrame]:
    run, own_curves = _read_run(folder.run(trial), trial, most_episodes)
    run.study, run.variant, run.game, run.seed = study, trial.variant, trial.game, trial.seed
    run.params, run.is_compared = trial.params, trial.compared
    run.budget = run.budget or trial.total_steps
    run.tuned = {key: trial.params[key] for key in manifest.best_over}
    for search in manifest.searches.values():
        if trial.fresh and search.params == trial.params:
            run.candidates = len(search.history)
            run.tuned = next(one.params for one in search.history if one.number == trial.candidate)
    named_by = {k: v for k, v in trial.params.items() if k != "env.id" and k not in run.tuned}
    run.label = in_words(named_by) or (study if manifest.best_over else trial.variant)
    return run, own_curves


def _read_run(
    folder: RunFolder, trial: Trial | None, most_episodes: int
) -> tuple[Run, pd.DataFrame]:
    run = Run(str(folder.path))
    rows: list[dict[str, Any]] = []
    try:
        if folder.config.exists() or folder.metrics.exists():
            rows = curves.read_rows(folder, most_episodes)
            rows += _read_result(run, folder, trial)
        elif trial:
            run.state, run.remark = trial_state(folder, trial), trial.cause or ""
        own_curves = curves.tidy(rows)
    except (InputError, OSError, KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        run = Run(run.path, state="unreadable", remark=cause, is_compared=False)
        own_curves = curves.tidy([])
    run.path, run.remark = secrets.hide(run.path), secrets.hide(run.remark)
    return run, own_curves


def _read_result(run: Run, folder: RunFolder, trial: Trial | None) -> list[dict[str, Any]]:
    """Fills in `run`, and returns its final score as rows of metrics."""
    run.config = config = folder.read_config()
    run.variant = run.label = secrets.hide(config.variant or config.recipe)
    run.game, run.seed, run.frame_skip = config.env.id, config.seed, config.env.frame_skip
    run.budget = (trial and trial.total_steps) or config.total_steps
    run.state = trial_state(folder, trial) if trial else folder.state(run.budget)
    if trial and run.state == trial.stopped_as:
        run.remark = trial.cause or ""
    finished = folder.result()
    outcome = finished or folder.outcome(run.budget)
    run.protocol = _protocol(config, outcome)
    run.is_papers_game = published_game(config.env, run.protocol) == run.game
    run.settings = _settings(config, run.protocol)
    run.made_from = SourceRecord(folder.path).made_from()
    if not outcome:
        return []

    run.agent_steps, run.budget = outcome["agent_steps"], outcome["total_steps"]
    run.scored_steps = min(run.agent_steps, run.budget) if finished else run.budget
    run.episodes = len(outcome["final_scores"]) or config.eval.final_games
    run.precision, run.findings = outcome.get("precision", ""), outcome["findings"]
    if finished and run.state != "finished":
        cause = f" ({run.remark})" if run.remark else ""
        run.remark = (
            f"it counts with its result after {run.budget:,} steps, because its extension is"
            f" not finished: {run.state}{cause}"
        )
    if outcome["final_score"] is None:
        return []
    run.final_score, run.best_score = outcome["final_score"], outcome["best_score"]
    scored_at = {run.agent_steps}
    if not finished:
        # A diverged run's score counts to the end, or a curve would show only those that survived.
        scored_at.add(math.ceil(run.budget / config.env.num_envs) * config.env.num_envs)
    return [{"agent_steps": at, curves.FINAL_SCORE: run.final_score} for at in scored_at]


def _settings(config: Config, protocol: Protocol) -> dict[str, Any]:
    """The experiment less its seed and game, and the rules that set the scores."""
    keys = {k: v for k, v in identity.experiment(config).items() if k not in ("seed", "env.id")}
    keys |= {"eval.epsilon": protocol.epsilon, "eval.max_game_frames": protocol.max_game_frames}
    if protocol.own_rewards is False:
        keys["rewards"] = "after wrappers"
    return keys | flatten(config.eval.env, "eval.env.")


def _protocol(config: Config, outcome: dict[str, Any] | None) -> Protocol:
    """The rules that a score was taken under, with all that sets its task apart from the game."""
    recorded: dict[str, Any] = outcome.get("protocol", {}) if outcome else {"env": config.eval.env}
    rules = {k: v for k, v in recorded.items() if k in ("epsilon", "max_game_frames", "time_limit")}
    env = varied(config.env, recorded.get("env", {}))
    # Other wrappers belong to the agent, since a score is the sum of the rewards beneath them.
    shaped = recorded.get("own_rewards") is False
    wrappers = [one.model_dump() for one in env.wrappers if shaped or "TimeLimit" in one.class_path]
    task = {
        "id": env.id if env.id != config.env.id else None,
        **env.model_dump(include={"mode", "difficulty"}),
        "kwargs": env.kwargs or None,
        "wrappers": wrappers or None,
    }
    task = {key: value for key, value in task.items() if value is not None}
    protocol = Protocol.of(config, games=0)
    return replace(protocol, **rules, env=task, own_rewards=False if shaped else None)
