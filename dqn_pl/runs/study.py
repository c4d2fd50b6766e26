"""A sweep's folder, and sweep.json: what was planned, and what became of each trial."""

import json
import secrets
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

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

    params: Params = {}  # the cell's own keys
    log_keys: list[str] = []  # those searched on a logarithmic scale
    config_file: str = "best.yaml"  # the winner's, within the sweep's folder
    history: list[Candidate] = []
    importance: dict[str, float] = {}  # empty until there are enough candidates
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
    searches: dict[str, TuningRecord] = {}  # by the cell's label

    @property
    def tuning(self) -> TuningRecord | None:
        return self.searches.get("")


def upgrade_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3 a search had one cell, and only a trial's label named its candidate."""
    search, record = content.get("search"), content.pop("tuning", None)
    if not search or "searches" in content:
        return content
    log_keys = [key for key in content["varied"] if search.get(f"search.{key}.log")]
    content |= {"varied": [], "searches": {"": (record or {}) | {"log_keys": log_keys}}}
    for trial in content["trials"].values():
        trial["candidate"] = int(trial["variant"].split()[1])
        if trial["seed"] not in search["seeds"] and trial["candidate"] == record["winner"]:
            trial |= {"fresh": True, "params": {}, "variant": content["anchor_config"]["recipe"]}
    return content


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
            return Manifest.model_validate(upgrade_manifest(storage.read_json(self.manifest)))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.manifest} is damaged.") from error

    def write(self, manifest: Manifest) -> None:
        storage.write_json(self.manifest, manifest.model_dump())
