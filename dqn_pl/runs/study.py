"""A sweep's folder, and sweep.json: what was planned, and what became of each trial."""

import json
import secrets
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from dqn_pl.config.files import dump_yaml
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.migrations.records import upgrade_manifest
from dqn_pl.support.errors import InputError

SETTING = "setting"  # the axis that a sweep's named `settings` make
BASE = "base"  # the axis of whole recipes
Params = dict[str, Any]  # dotted config keys


def show(value: Any) -> str:
    return value if isinstance(value, str) else dump_yaml(value, inline=True)


def cell_label(params: Mapping[str, Any], without: Container[str] = ()) -> str:
    """A cell in words, such as `replay.enabled=true, optimizer.lr=0.001`."""
    shown = {key: show(value) for key, value in params.items() if key not in without}
    return ", ".join(
        text if key in (SETTING, BASE) else f"{key}={text}" for key, text in shown.items()
    )


def cell_key(params: Mapping[str, Any]) -> str:
    """The same for equal params, in whatever order their keys come."""
    return json.dumps(params, sort_keys=True)


class Trial(BaseModel):
    name: str = Field(pattern=r"^[\w+=-][\w.+=-]*$")
    variant: str
    game: str
    seed: int
    params: Params  # its cell's keys, and within a search also its candidate's
    total_steps: int = 0  # its cell's budget now: a run that ended sooner is not yet a result
    candidate: int | None = None  # in a tuned sweep
    fresh: bool = False  # it runs its cell's present winner, on a seed that the search never saw
    # Every other state is read from the run folder.
    stopped_as: Literal["failed", "pruned"] | None = None
    cause: str | None = None

    @property
    def compared(self) -> bool:
        """A search's own scores are left out of comparisons, since it picks the luckiest."""
        return self.candidate is None or self.fresh


class Candidate(BaseModel):
    """One set of values that a search tried, without the keys that its switches turn off."""

    number: int
    params: Params
    state: str
    score: float | None


class TuningRecord(BaseModel):
    """The search of one cell."""

    name: str = ""  # the cell in the names of files; empty if the sweep has no axes
    params: Params = {}  # the cell's own keys
    own_search: Params = {}  # what its setting adds to the sweep's search
    log_keys: list[str] = []  # those searched on a logarithmic scale
    config_file: str = "best.yaml"  # the winner's, within the sweep's folder
    history: list[Candidate] = []
    importance: dict[str, float] = {}  # empty until there are enough candidates
    winner: int | None = None  # named once it has run on fresh seeds


class Manifest(BaseModel):
    name: str
    wandb_id: str = Field(default_factory=lambda: secrets.token_hex(8))
    varied: list[str]
    best_over: list[str] = []
    # One cell and its whole config: if that cell now resolves otherwise, the base has changed.
    anchor_params: Params
    anchor_config: Params
    search: Params = {}
    trials: dict[str, Trial] = {}
    searches: dict[str, TuningRecord] = {}  # by the cell's label

    def cell_of(self, trial: Trial) -> dict[str, Any]:
        return {key: trial.params[key] for key in self.varied}


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "sweep.json"
        self.journal = path / "study.journal"
        self.jobs = path / "jobs"

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.path / "trials" / trial.name)

    def has_result(self, trial: Trial) -> bool:
        """Whether it has diverged, or has finished any budget."""
        run = self.run(trial)
        return run.summary.exists() or run.diverged.exists()

    def read(self) -> Manifest:
        content = storage.read_json(self.manifest)
        try:
            return Manifest.model_validate(upgrade_manifest(content, self._config_of))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.manifest} is damaged.") from error

    def _config_of(self, stored_trial: dict[str, Any]) -> dict[str, Any]:
        run = self.run(Trial.model_validate(stored_trial))
        return run.read_keys() if run.config.exists() else {}

    def write(self, manifest: Manifest) -> None:
        storage.write_json(self.manifest, manifest.model_dump())
