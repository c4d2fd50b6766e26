"""Where training begins: at the last save, at a parent's save or weights, or from nothing."""

from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import identity
from dqn_pl.runs import checkpoint as files
from dqn_pl.runs import storage
from dqn_pl.runs.checkpoint import EXPERIENCE, HEADER, Checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import history
from dqn_pl.training.branch import Branch
from dqn_pl.training.parents import load_initial_weights


class RunSaves(CheckpointIO):
    """Gives Lightning the save to go on from, and writes its later ones to the run folder.

    Building it reads and checks, and writes nothing. A run with a save needs no parent.
    """

    def __init__(self, module: DQNModule, run: RunFolder) -> None:
        self._config, self._run = module.config, run
        self._save: Checkpoint = {}
        self.branch: Branch | None = None
        if run.last.exists():
            self._save = files.load_run(run)
            # config.yaml may itself have been edited, so the checkpoint has the last word.
            identity.require_same(files.config_of(self._save), self._config, run.last)
        else:
            self._begin_anew(module)
        self.header: dict[str, Any] = dict(self._save.get(HEADER, {}))
        self.steps: int = self.header["clock"]["agent_steps"] if self._save else 0

    def _begin_anew(self, module: DQNModule) -> None:
        config, run, inherited_rows = self._config, self._run, b""
        if config.branch_from:
            self.branch = Branch()
            self._save = self.branch.load(module, config.branch_from)
            inherited_rows = self.branch.rows
        elif config.init_from:
            load_initial_weights(module, config.init_from)
        rows = run.metrics.read_bytes() if run.metrics.exists() else b""
        if run.summary.exists() or not inherited_rows.startswith(rows):
            raise InputError(f"{run.last} is missing, so the run there cannot go on.")

    def prepare_folder(self) -> None:
        """Call with the lock held."""
        run, metrics = self._run, MetricsFile(self._run.metrics)
        if self._save and not self.branch:
            history.note_dropped_rows(run, self.header["metrics_bytes"])
            metrics.rewind(self.header["metrics_bytes"])
            if (result := run.result()) and result["agent_steps"] == self.steps:
                self._keep(result)
        run.begin(self._config)
        if self.branch:
            metrics.replace(self.branch.rows)

    def _keep(self, result: dict[str, Any]) -> None:
        """A finished run's result and agents stay, whatever becomes of its extension."""
        run, folder, last = self._run, self._run.earlier(self.steps), files.weights_only(self._save)
        if not run.best.exists():  # format 1 wrote none without evaluations
            files.write_checkpoint(run.best, last)
        files.write_checkpoint(folder / run.last.name, last)
        files.write_checkpoint(folder / run.best.name, files.read_checkpoint(run.best))
        storage.write_json(folder / run.summary.name, result)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Checkpoint:
        save, self._save = self._save, {}  # handed over once, so that its memory is freed
        return save

    def save_checkpoint(self, checkpoint: Checkpoint, path: Any, *_: Any, **__: Any) -> None:
        if Path(path).resolve() == self._run.last.resolve():
            files.save_run(self._run, checkpoint)
        else:  # a user's own ModelCheckpoint
            without_replay = {key: part for key, part in checkpoint.items() if key != EXPERIENCE}
            files.write_checkpoint(Path(path), without_replay)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
