"""Lightning's way to the run folder's checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from dqn_pl.runs.checkpoint import EXPERIENCE, Checkpoint, save_run, write_checkpoint
from dqn_pl.runs.folder import RunFolder


class RunCheckpointIO(CheckpointIO):
    """Puts the run folder's atomic, verified files in the place of Lightning's."""

    def __init__(self, run: RunFolder, take_save: Callable[[], Checkpoint]) -> None:
        self._run, self._take_save = run, take_save

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        if Path(path).resolve() == self._run.last.resolve():
            save_run(self._run, checkpoint)
        else:  # a user's own ModelCheckpoint
            write_checkpoint(Path(path), {k: v for k, v in checkpoint.items() if k != EXPERIENCE})

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> Checkpoint:
        return self._take_save()

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
