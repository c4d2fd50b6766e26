"""Where a run's files are, and what state the run is in."""

import secrets
import shutil
from pathlib import Path
from typing import Any, Literal

from dqn_pl.config import Config, identity
from dqn_pl.config.files import dump_yaml, read_yaml
from dqn_pl.config.keys import validate
from dqn_pl.config.needs import in_effect
from dqn_pl.runs import storage
from dqn_pl.runs.migrations import configs, records
from dqn_pl.support.errors import InputError

State = Literal["waiting", "running", "stopped", "finished", "diverged"]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.marker = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.summary = self.path / "summary.json"
        self.diverged = self.path / "diverged.json"
        self.sources = self.path / "sources.json"
        self.checkpoints = self.path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"
        self.replay = self.checkpoints / "replay"

    def snapshot(self, steps: int) -> Path:
        return self.checkpoints / f"step-{steps:09d}.ckpt"

    def earlier(self, steps: int) -> Path:
        """The result that the run had there, before it was extended."""
        return self.path / "earlier" / f"step-{steps:09d}"

    def video(self, steps: int) -> Path:
        return self.path / "videos" / f"step-{steps:09d}.mp4"

    def agent_file(self) -> Path:
        """What stands for the run's agent: the best, or else the last. A file stands for itself."""
        if not self.path.is_dir():
            return self.path
        if not (self.best.exists() or self.last.exists()):
            raise InputError(f"{self.path} is not a run folder: it has no checkpoints/last.ckpt.")
        return self.best if self.best.exists() else self.last

    # Its records

    @property
    def wandb_id(self) -> str:
        return str(storage.read_json(self.marker)["wandb_id"])

    def sources_fingerprint(self) -> str:
        """Stands for the user's code, data files and starting weights; empty if there are none."""
        return storage.read_json(self.sources)["fingerprint"] if self.sources.exists() else ""

    def read_keys(self) -> dict[str, Any]:
        """config.yaml in the present format, unchecked."""
        if self.marker.exists():
            storage.read_json(self.marker)  # refuses a newer format
        return configs.upgrade_stored(read_yaml(self.config, stored=True))

    def read_config(self) -> Config:
        """As data: nothing that it names is imported."""
        keys = self.read_keys()
        try:
            return validate(Config, keys)
        except InputError as error:
            raise InputError(f"{self.config}: {error}") from error

    def _read_summary(self, path: Path) -> dict[str, Any]:
        return records.upgrade_summary(storage.read_json(path), self.read_config)

    # Its state

    def result(self) -> dict[str, Any] | None:
        """The summary of the newest budget that was finished, whatever became of an extension."""
        return self._read_summary(self.summary) if self.summary.exists() else None

    def is_finished(self, total_steps: int | None = None) -> bool:
        """Whether it has a result for this budget, by default its own. A callback may end one."""
        if (result := self.result()) is None:
            return False
        budget = total_steps or self.read_config().total_steps
        return bool(budget <= max(result["agent_steps"], result["total_steps"]))

    def state(self, total_steps: int | None = None) -> State:
        if self.is_finished(total_steps):
            return "finished"
        if self.diverged.exists():
            return "diverged"
        if storage.is_locked(self.path):
            return "running"
        return "stopped" if self.config.exists() else "waiting"

    def outcome(self, total_steps: int | None = None) -> dict[str, Any] | None:
        """The summary, once the run has finished or diverged."""
        if self.is_finished(total_steps):
            return self.result()
        return self._read_summary(self.diverged) if self.diverged.exists() else None

    # Training in it

    def check_usable(self, config: Config) -> None:
        storage.refuse_foreign(self.path, self.marker, "run_dir")
        if self.config.exists():
            identity.require_same(self.read_config(), config, self.path)

    def begin(self, config: Config) -> None:
        """Stores the config that the run now follows. Call with the lock held."""
        marker = storage.read_json(self.marker) if self.marker.exists() else {}
        storage.write_json(self.marker, {"wandb_id": secrets.token_hex(8)} | marker)
        one_command = {"allow_code_change": False, "trust_code": False}
        keys = in_effect(config) | one_command | {"run_dir": str(self.path)}
        stored = configs.variables_to_secrets(keys)
        storage.write_text(self.config, dump_yaml(stored), private=stored != keys)

    def drop_replay_unless_kept(self, config: Config) -> None:
        if not config.checkpoint.keep_replay:
            shutil.rmtree(self.replay, ignore_errors=True)


def write_config(path: Path, config: Config) -> None:
    """As a file that `fit --config` takes."""
    storage.write_text(path, dump_yaml(in_effect(config)))
