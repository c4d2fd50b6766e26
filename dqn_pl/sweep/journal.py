"""The Optuna studies, in a journal file that Optuna's own tools open."""

import os
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from dqn_pl.config.files import dump_yaml
from dqn_pl.runs.storage import FORMAT_VERSION, check_version


class _NoLock:
    """The coordinator holds the folder's lock. Optuna's own would outlive a SIGKILL."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def open_study(path: Path, name: str) -> optuna.Study:
    if path.exists():  # a kill can tear the last line, and appending to that would spoil the next
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(path), _NoLock())),  # type: ignore[arg-type]
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        study_name=name,
        direction="maximize",
        load_if_exists=True,
    )
    if "format_version" not in study.user_attrs:
        study.set_user_attr("format_version", FORMAT_VERSION)
    check_version(study.user_attrs, path)
    return study


def choice(value: Any) -> Any:
    """Optuna stores only plain values, so a list or a mapping is stored as its YAML."""
    return dump_yaml(value, inline=True) if isinstance(value, list | dict) else value
