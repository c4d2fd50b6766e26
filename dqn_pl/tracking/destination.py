"""wandb.json: where a run or a sweep goes in W&B, so that a resume or a sync goes there too."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from dqn_pl.config import identity
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

FILE = "wandb.json"
_LONGEST_GROUP = 128  # servers refuse more


class Destination(BaseModel):
    """None means that nobody has chosen. A default is stored only once the server has the run."""

    project: str | None = None
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    tags: list[str] | None = None
    run_id: str | None = None  # from a W&B Sweep, or in the place of a deleted run's
    # What the agent of a W&B Sweep gave the run.
    sweep_id: str | None = None
    sweep_values: dict[str, Any] | None = None
    # A sweep's saved view, and a hash of what it shows.
    view_url: str | None = None
    view_hash: str | None = None

    @classmethod
    def of_keys(cls, keys: WandbConfig) -> Self:
        return cls(**keys.model_dump(exclude={"mode", "log_model"}, exclude_defaults=True))

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            return cls()
        try:
            return cls.model_validate(storage.read_json(folder / FILE))
        except ValidationError as error:
            raise InputError(f"{folder / FILE} is damaged. Delete it to go on.") from error

    def write(self, folder: Path) -> None:
        storage.write_json(folder / FILE, self.model_dump(exclude_none=True))

    def over(self, weaker: Self) -> Self:
        """These values, and `weaker`'s where these are not chosen."""
        return weaker.model_copy(update=self.model_dump(exclude_none=True))


def sweep_of(run: RunFolder) -> StudyFolder | None:
    sweep = StudyFolder(run.path.resolve().parent.parent)
    return sweep if run.path.resolve().parent.name == "trials" and sweep.manifest.exists() else None


def begun_trials(sweep: StudyFolder) -> list[RunFolder]:
    return [run for run in map(sweep.run, sweep.read().trials.values()) if run.marker.exists()]


def recall(run: RunFolder) -> Destination:
    """Where the run has been going. A sweep's trial that has no project yet joins the first."""
    own = _stored(run)
    if own.project is None and sweep_of(run):
        for marker in sorted(run.path.resolve().parent.glob(f"*/{run.marker.name}")):
            with suppress(InputError):  # another trial's damage is not this one's
                first = _stored(RunFolder(marker.parent))
                return own.over(Destination(project=first.project, entity=first.entity))
    return own


def _stored(run: RunFolder) -> Destination:
    keys = run.read_config().wandb if run.config.exists() else WandbConfig()
    return Destination.read(run.path).over(Destination.of_keys(keys))


def fitting_group(name: str) -> str:
    """The name, shortened if need be in a way that keeps different names different."""
    if len(name.encode()) <= _LONGEST_GROUP:
        return name
    ending = f"-{identity.fingerprint(name)}"
    return name.encode()[: _LONGEST_GROUP - len(ending)].decode(errors="ignore") + ending


def check_login(keys: Iterable[WandbConfig]) -> None:
    """Refuses the mode online without a login, before anything has been written."""
    if any(each.mode == "online" for each in keys):
        from dqn_pl.support import wandb_client

        try:
            with wandb_client.session():
                wandb_client.choose_mode("online")
        except InputError:
            raise
        except Exception:  # other trouble is reported when the run opens, and does not stop it
            return


def how_to_upload(folder: Path) -> str:
    return f"upload with: {terminal.command('sync', folder)}"
