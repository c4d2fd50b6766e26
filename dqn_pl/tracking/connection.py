"""Opens and finishes a folder's run in W&B."""

import re
import secrets
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import wandb
from filelock import FileLock, Timeout

from dqn_pl.support import wandb_client
from dqn_pl.support.errors import RunError
from dqn_pl.tracking.destination import Destination, fitting_group

_CONNECT_SECONDS = 15
_FINISH_SECONDS = 20
_SYNC_FINISH_SECONDS = 600  # a whole run may be on its way
_CONFIRMING_PAUSES = 0, 1, 3  # seconds: the server may count a row some time after it has taken it


class UnavailableError(RunError):
    """No run can be sent now: the server is down, or the key is wrong."""


class RateLimitError(UnavailableError):
    """The server asks us to come back later."""


class Connection(ExitStack):
    """Make it in a session. `chosen` is kept in the folder, and `defaults` fill what it lacks."""

    def __init__(
        self, folder: Path, chosen: Destination, defaults: Destination, mode: str, is_live: bool
    ) -> None:
        super().__init__()
        self._folder, self._defaults = folder, defaults
        self.is_online, self._is_live = mode == "online", is_live
        self._settings = theirs = wandb.setup().settings
        from_their_settings = Destination(
            project=theirs.project,
            entity=theirs.entity,
            group=theirs.run_group,
            name=theirs.run_name,
            tags=list(theirs.run_tags or ()) or None,
        )
        self.chosen = chosen.over(from_their_settings)
        self.next_step = 0

    def open(self, job_type: str, config: dict[str, Any]) -> None:
        self._job_type, self._wandb_config = job_type, (self.chosen.sweep_values or {}) | config
        if self.is_online:
            try:
                self.enter_context(FileLock(self._folder / ".wandb.lock", timeout=1))
            except Timeout:
                raise RunError("Another process is uploading it.") from None
        self.next_step = self._init()
        self.callback(self.run.finish, 1)  # after an error; it does nothing to a finished run
        if self.is_online:  # the defaults are kept only now that the server has the run
            self.chosen.entity, self.chosen.project = self.run.entity, self.run.project
            self.chosen.write(self._folder)
        self.run.define_metric("agent_steps")
        self.run.define_metric("*", step_metric="agent_steps")

    def _init(self, may_rename: bool = True) -> int:
        """Returns the first step that W&B lacks."""
        where = self.chosen.over(self._defaults).over(Destination(project="dqn_pl"))
        finish_seconds = _FINISH_SECONDS if self._is_live else _SYNC_FINISH_SECONDS
        settings = wandb.Settings(
            mode="online" if self.is_online else "offline",
            sweep_id=where.sweep_id,
            init_timeout=self._their("init_timeout", _CONNECT_SECONDS),
            finish_timeout=self._their("finish_timeout", finish_seconds),
            finish_timeout_raises=True,
            silent=True,
            # The terminal, the command line, the code and a git remote could all hold a secret.
            console="off",
            x_disable_meta=True,
            save_code=False,
            disable_git=True,
            program="dqn-pl",
        )
        if not self._is_live:  # the run may have trained on another machine
            settings.x_disable_stats, settings.x_save_requirements = True, False
            settings.stop_fn = lambda: None  # W&B's Stop button is for training
        # Under a W&B Sweep or Launch, the client would give every run the agent's id and values.
        unbound = {"sweep_id": None, "sweep_param_path": None, "launch": False}
        try:
            with wandb_client.replaced(self._settings, **unbound):
                self.run = wandb.init(
                    dir=self._their("root_dir", self._folder.absolute()),
                    entity=where.entity,
                    project=where.project,
                    id=where.run_id,
                    name=where.name,
                    group=fitting_group(str(where.group)),
                    tags=where.tags,
                    job_type=self._job_type,
                    config=self._wandb_config,
                    resume="allow" if self.is_online else None,
                    reinit="create_new",  # a run that the user has open is left alone
                    settings=settings,
                )
        except wandb.Error as error:
            # The client gives a status only in the words of its message.
            reason = wandb_client.one_line(error)
            is_deleted = re.search(r"(HTTP|error) 410|^Gone|created and deleted", reason)
            if is_deleted and may_rename:  # W&B never takes that id again
                self.chosen.run_id, self.chosen.sweep_id = secrets.token_hex(8), None
                return self._init(may_rename=False)
            raise _explained(reason, self._settings.base_url, str(where.project)) from error
        if self.run.resumed:  # its `step` is 0 until something is logged, even if that is ignored
            self.run.log({}, step=-1)
        return self.run.step

    def _their(self, name: str, our_default: Any) -> Any:
        is_set = name in self._settings.model_fields_set
        return getattr(self._settings, name) if is_set else our_default

    def log(self, values: dict[str, Any], step: int) -> None:
        self.run.log(values, step=step, commit=True)
        self.next_step = step + 1

    def finish(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self.run.summary.update(dict(summary))
        try:
            self.run.finish(exit_code)
        except TimeoutError:
            raise RunError("The upload did not end in time.") from None

    def confirm(self, summary: Mapping[str, Any], exit_code: int) -> None:
        """Opens the finished run again, because `finish` succeeds even if rows were refused."""
        for pause in _CONFIRMING_PAUSES:
            time.sleep(pause)
            arrived = self._init(may_rename=False)
            self.finish(summary, exit_code)
            if arrived >= self.next_step:
                return
        raise RunError("The server does not show all that it was sent.")


def _explained(reason: str, server: str, project: str) -> RunError:
    if re.search(r"(HTTP|error) 429", reason):
        return RateLimitError(f"{server} limits the rate of your requests.")
    if re.search(r"(HTTP|error) 401|deadline exceeded|timed out|while retrying", reason):
        cause = reason.partition(": ")[2]
        return UnavailableError(f"{server} cannot be reached, or refuses your key: {cause}")
    return RunError(f"Cannot write to the project {project}: {reason}")
