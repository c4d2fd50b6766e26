"""Where training begins: at the last save, at a parent's save or weights, or from nothing."""

from typing import Any

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import identity
from dqn_pl.runs import earlier
from dqn_pl.runs.checkpoint import HEADER, Checkpoint, config_of, load_run
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.support.errors import InputError
from dqn_pl.tracking import history
from dqn_pl.training.branch import Branch
from dqn_pl.training.parents import load_initial_weights


class StartingPoint:
    """Building it reads and checks, and writes nothing. A run with a save needs no parent."""

    def __init__(self, module: DQNModule, run: RunFolder) -> None:
        self._config, self._run = module.config, run
        self._save: Checkpoint | None = None
        self.branch: Branch | None = None
        if run.last.exists():
            self._save = load_run(run)
            # config.yaml may itself have been edited, so the checkpoint has the last word.
            identity.require_same(config_of(self._save), self._config, run.last)
        else:
            self._begin_anew(module)
        self.header: dict[str, Any] = dict(self._save[HEADER]) if self._save else {}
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
            earlier.keep_result(run, self._save)
        run.begin(self._config)
        if self.branch:
            metrics.replace(self.branch.rows)

    def take_save(self) -> Checkpoint:
        """Handed over once, so that its memory is freed."""
        save, self._save = self._save, None
        assert save is not None
        return save
