"""A sweep's folder, and sweep.json: what was planned, and what became of each trial."""

import json
import secrets
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from dqn_pl.config.files import dump_yaml
from dqn_pl.config.redaction import redact
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.errors import InputError

SETTING = "setting"  # the axis that a sweep's named `settings` make
BASE = "base"  # the axis of whole recipes
Params = Annotated[dict[str, Any], AfterValidator(redact)]  # config keys, with secrets hidden


def show(value: Any) -> str:
    return value if isinstance(value, str) else dump_yaml(value, inline=True)


def cell_label(params: Mapping[str, Any], without: Container[str] = ()) -> str:
    """A cell in words, such as `replay.enabled=true, optimizer.lr=0.001`."""
    shown = {key: show(value) for key, value in redact(params).items() if key not in without}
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
    params: Params  # the varied keys
    total_steps: int = 0  # its cell's budget now: a run that ended sooner is not yet a result
    # Every other state is read from the run folder.
    stopped_as: Literal["failed", "pruned"] | None = None
    cause: str | None = None


class Candidate(BaseModel):
    """One set of values that a tuning study tried."""

    number: int
    params: Params
    state: str
    score: float | None


class TuningRecord(BaseModel):
    history: list[Candidate] = []
    importance: dict[str, float] = {}
    winner: int | None = None  # named once it has run on fresh seeds
    fresh_scores: list[float] = []
    fresh_diverged: int = 0

    @property
    def warning(self) -> str:
        return f" {self.fresh_diverged} of those runs diverged." if self.fresh_diverged else ""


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
    tuning: TuningRecord | None = None


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "sweep.json"
        self.journal = path / "study.journal"
        self.winner = path / "best.yaml"
        self.jobs = path / "jobs"

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.path / "trials" / trial.name)

    def read(self) -> Manifest:
        try:
            return Manifest.model_validate(storage.read_json(self.manifest))
        except ValidationError as error:
            raise InputError(f"{self.manifest} is damaged.") from error

    def write(self, manifest: Manifest) -> None:
        storage.write_json(self.manifest, manifest.model_dump())
