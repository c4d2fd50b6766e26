"""The W&B client of this process: its mode, its login and its connection."""

import os
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import contextmanager
from typing import Any

import wandb

from dqn_pl.support.errors import InputError, RunError
from dqn_pl.tracking.destination import Destination

CONNECT_SECONDS = 15
_FINISH_SECONDS = 20
# These would tie the client to another process's service, or make it ignore our run ids.
_NOT_INHERITED = {"SERVICE", "RUN_ID", "SWEEP_ID", "SWEEP_PARAM_PATH", "LAUNCH"}


class UnavailableError(RunError):
    """Nothing can be uploaded now: the server is down, or the key is wrong."""


def one_line(error: BaseException) -> str:
    return (" ".join(str(error).split())[:300].rstrip(".") or type(error).__name__) + "."


@contextmanager
def session(our_mode: str) -> Iterator[str]:
    """Its end is that of every W&B run in the process, so it is only for our own commands."""
    try:
        yield start(our_mode)
    except (wandb.Error, OSError) as error:
        raise UnavailableError(one_line(error)) from error
    finally:
        wandb.teardown()


def start(our_mode: str) -> str:
    """Puts the client in the most private mode that anyone has asked for, and returns that.

    `our_mode` is `wandb.mode`, or "sync", which goes online unless W&B is disabled.
    """
    for name, value in list(os.environ.items()):
        # The client takes an empty variable for a wrong value.
        if name.startswith("WANDB_") and (not value or name[6:] in _NOT_INHERITED):
            del os.environ[name]
    try:
        theirs = wandb.setup(wandb.Settings(silent=True)).settings
    except ValueError as error:  # a variable that the client rejects
        raise UnavailableError(one_line(error)) from error
    # The client lets WANDB_MODE or WANDB_DIR hide what `wandb disabled` has written.
    files = ConfigParser(interpolation=None)
    files.read([str(theirs.settings_system), theirs.settings_workspace])
    asked = {our_mode, theirs.mode, files.get("default", "mode", fallback=None)}
    if "disabled" in asked and our_mode == "sync":
        raise InputError("W&B is disabled. Run `wandb enabled`, and unset WANDB_MODE.")
    if "disabled" in asked:
        return "disabled"
    may_go_online = our_mode == "sync" or not asked & {"offline", "dryrun"}
    wandb.setup(wandb.Settings(mode="online" if may_go_online else "offline"))
    if may_go_online and wandb.login(prompt=False, verify=False):
        return "online"
    if may_go_online and our_mode != "auto":
        raise InputError("You are not logged in to W&B, so nothing can go online. Run: wandb login")
    wandb.setup(wandb.Settings(mode="offline"))
    return "offline"


def settings() -> wandb.Settings:
    return wandb.setup().settings


def setting(name: str, our_default: Any) -> Any:
    return getattr(settings(), name) if name in settings().model_fields_set else our_default


def finish_seconds(more: float = 0) -> float:
    return settings().finish_timeout or _FINISH_SECONDS + more


def chosen_destination() -> Destination:
    """What W&B's own variables and settings files ask for."""
    theirs = settings()
    return Destination(
        project=theirs.project,
        entity=theirs.entity,
        group=theirs.run_group,
        name=theirs.run_name,
        tags=list(theirs.run_tags or ()) or None,
    )


def connect() -> wandb.Api:
    try:
        return wandb.Api(timeout=setting("init_timeout", CONNECT_SECONDS))
    except wandb.Error as error:
        where = f"{settings().base_url} cannot be reached, or refuses your key"
        raise UnavailableError(f"{where}: {one_line(error).rpartition(': ')[2]}") from error
