"""Logs the run to W&B while it trains. No trouble there stops training."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import Periodic, StepCallback
from dqn_pl.config import Config
from dqn_pl.replay import Episode
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import seeds, terminal
from dqn_pl.support.errors import Stopped
from dqn_pl.tracking import trials
from dqn_pl.tracking.destination import Destination, check_login, how_to_upload, recall

if TYPE_CHECKING:  # a run with W&B disabled does not wait for its import
    from dqn_pl.tracking.upload import Upload

log = logging.getLogger(__name__)


class WandbLogging(StepCallback):
    """Sends W&B each row of metrics.jsonl. Leaving its `with` block sends the run's summary.

    It runs after the `saver`. Building it writes nothing.
    """

    def __init__(self, config: Config, run: RunFolder, saver: Periodic | None = None) -> None:
        check_login([config.wandb])
        self._config, self._run, self._saver = config, run, saver
        asked = Destination.of_keys(config.wandb).over(recall(run))
        self._destination = trials.assigned_destination(run).over(asked)
        self._resources = ExitStack()
        self._upload: Upload | None = None
        self._waits_for_saves = False

    def __enter__(self) -> Self:
        return self

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._waits_for_saves = waits_for_saves(self._config, pl_module.device.type)
        with seeds.forked():  # the client's telemetry may draw from Python's generator
            terminal.say(f"W&B     {self.open()}")

    def open(self) -> str:
        """Says where the run goes."""
        if self._destination != Destination.read(self._run.path):
            self._destination.write(self._run.path)
        if self._config.wandb.mode == "disabled":
            return "disabled"
        from dqn_pl.support import wandb_client
        from dqn_pl.tracking.upload import Upload

        with self._never_failing():
            self._resources.enter_context(wandb_client.session())
            mode = wandb_client.choose_mode(self._config.wandb.mode)
            if mode == "disabled":
                return "disabled"
            upload = Upload(self._run, self._destination, mode, is_live=True)
            upload.chosen.write(self._run.path)  # for a `sync` in a shell without W&B's variables
            self._resources.enter_context(upload).start()
            self._upload = upload
            return upload.run.url or f"offline; {how_to_upload(self._run.path)}"
        return "not connected"

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        just_saved = self._saver is not None and self._saver.done_at == module.clock.steps
        if just_saved or not self._waits_for_saves:
            self._send()

    def _send(self) -> None:
        if self._upload:
            with self._never_failing():
                self._upload.send()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_saved = error is None or isinstance(error, Stopped)
        status = error.status if isinstance(error, Stopped) else 1
        with self._never_failing(), self._resources:
            if self._upload:
                self._upload.end(status, sends_the_rest=is_saved or not self._waits_for_saves)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """The folder holds everything, so any trouble costs one line and a later `sync`."""
        try:
            yield
        except Exception as error:
            from dqn_pl.support.wandb_client import one_line

            self._upload = None
            with suppress(Exception):
                self._resources.close()
            log.warning(f"W&B: {one_line(error)} Nothing is lost; {how_to_upload(self._run.path)}")


def waits_for_saves(config: Config, device: str) -> bool:
    """W&B cannot take a row back, and after a kill a GPU repeats unsaved steps differently."""
    is_exact = device == "cpu" or (config.trainer.model_extra or {}).get("deterministic") is True
    return not is_exact and bool(config.checkpoint.every_minutes or config.checkpoint.every_steps)
