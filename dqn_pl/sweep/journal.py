"""The Optuna studies, in a journal file that Optuna's own tools open."""

import os
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from dqn_pl.config.files import dump_yaml
from dqn_pl.runs.storage import FORMAT_VERSION, check_version


class _NoLock:
    """The coordinator holds the folder's lock. Optuna's own would outlive a SIGKILL."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    def __init__(self, path: Path) -> None:
        if path.exists():  # a kill can tear the last line, and appending to it would spoil the next
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        backend = JournalFileBackend(str(path), _NoLock())  # type: ignore[arg-type]
        self._path, self._storage = path, JournalStorage(backend)

    def study(self, name: str) -> optuna.Study:
        study = optuna.create_study(
            storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
        )
        if "format_version" not in study.user_attrs:
            study.set_user_attr("format_version", FORMAT_VERSION)
        check_version(study.user_attrs, self._path)
        return study


def choice(value: Any) -> Any:
    """Optuna stores only plain values, so a list or a mapping is stored as its YAML."""
    return dump_yaml(value, inline=True) if isinstance(value, list | dict) else value


def categorical(values: list[Any]) -> CategoricalDistribution:
    return CategoricalDistribution([choice(value) for value in values])


def add_running(
    study: optuna.Study,
    params: dict[str, Any],
    distributions: dict[str, BaseDistribution],
    attributes: dict[str, Any],
) -> FrozenTrial:
    """A trial with given values, in one write. `ask` would refuse a grid that has since grown."""
    study.add_trial(
        optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions=distributions,
            user_attrs=attributes,
        )
    )
    return study.get_trials(deepcopy=False)[-1]
