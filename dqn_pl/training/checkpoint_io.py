"""Lightning's way to the run folder's checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from dqn_pl.config import Config, redaction
from dqn_pl.runs.checkpoint import EXPERIENCE, HEADER, save_run, write_checkpoint
from dqn_pl.runs.folder import RunFolder

# A user's class may copy a secret into any other part, such as a callback's state.
_OURS_ALONE = {HEADER, EXPERIENCE, "state_dict", "loops", "pytorch-lightning_version"}


class RunCheckpointIO(CheckpointIO):
    """Puts the run folder's atomic, verified files in the place of Lightning's."""

    def __init__(
        self,
        run: RunFolder,
        config: Config,
        take_save: Callable[[], dict[str, Any]],
        after_save: Callable[[int], None],
    ) -> None:
        self._run, self._config, self._take_save = run, config, take_save
        self._after_save = after_save

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        checkpoint = checkpoint | self._without_secrets(_theirs(checkpoint))
        if Path(path).resolve() == self._run.last.resolve():
            save_run(self._run, checkpoint)
            self._after_save(checkpoint[HEADER]["metrics_bytes"])
        else:  # a user's own ModelCheckpoint
            write_checkpoint(Path(path), {k: v for k, v in checkpoint.items() if k != EXPERIENCE})

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        checkpoint = self._take_save()
        checkpoint.update(redaction.put_back(_theirs(checkpoint), self._config))
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)

    def _without_secrets(self, parts: dict[str, Any]) -> dict[str, Any]:
        """Our own state stays as it is, since `token: mean` makes a secret of a common word."""
        secrets = redaction.secrets(self._config)
        if not self._config.optimizer.init_args:
            parts.pop("optimizer_states", None)
        hidden: dict[str, Any] = redaction.take_out(parts, secrets)
        if "Evaluator" in parts.get("callbacks", {}):
            hidden["callbacks"]["Evaluator"] = parts["callbacks"]["Evaluator"]
        return hidden


def _theirs(checkpoint: dict[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in checkpoint.items() if key not in _OURS_ALONE}
