"""The W&B client of this process: its session, its mode and its login."""

import os
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import contextmanager, suppress

import wandb

from dqn_pl.support.errors import InputError, RunError


@contextmanager
def session() -> Iterator[wandb.Settings]:
    """Gives the client's settings. A session that the user has begun is left as it is."""
    for name, value in list(os.environ.items()):
        if name.startswith("WANDB_") and not value:  # the client takes it for a wrong value
            del os.environ[name]
    is_ours = "WANDB_SERVICE" not in os.environ  # `wandb.setup` sets it
    try:
        try:
            settings = _silent_setup() if is_ours else wandb.setup().settings
        except (ValueError, wandb.Error) as error:
            raise RunError(f"The client rejects its settings: {error}") from error
        if settings.mode == "disabled" and "disabled" not in _modes_outside_the_code(settings):
            is_ours = False  # a disabled session sets no variable, and must stay disabled
        yield settings
    finally:
        if is_ours and wandb.run is None:
            with suppress(OSError, SystemExit):  # the client's own process may have been killed
                wandb.teardown()


def _silent_setup() -> wandb.Settings:
    """The client names its settings files before it reads any argument, so it takes a variable."""
    if "WANDB_SILENT" in os.environ:
        return wandb.setup().settings
    os.environ["WANDB_SILENT"] = "true"
    try:
        return wandb.setup(wandb.Settings(silent=True)).settings
    finally:
        del os.environ["WANDB_SILENT"]


def _modes_outside_the_code(settings: wandb.Settings) -> set[str | None]:
    """The client lets WANDB_MODE or WANDB_DIR hide what `wandb disabled` has written."""
    files = ConfigParser(interpolation=None)
    files.read([str(settings.settings_system), settings.settings_workspace])
    return {os.environ.get("WANDB_MODE"), files.get("default", "mode", fallback=None)}


def choose_mode(our_mode: str) -> str:
    """The most private mode that anyone has asked for. Call it in a session."""
    settings = wandb.setup().settings
    asked = {our_mode, settings.mode} | _modes_outside_the_code(settings)
    if "disabled" in asked:
        return "disabled"
    if asked & {"offline", "dryrun"}:
        return "offline"
    if _is_logged_in():
        return "online"
    if our_mode == "online":
        raise InputError("You are not logged in to W&B, so nothing can go online. Run: wandb login")
    return "offline"


def _is_logged_in() -> bool:
    if wandb.run:  # `wandb.login` does not answer while the user has a run open
        return not (wandb.run.offline or wandb.run.disabled)
    return wandb.login(prompt=False, verify=False)


@contextmanager
def online_session() -> Iterator[wandb.Settings]:
    """For a user who asks for W&B by name, as with `sync`. That overrides the offline mode."""
    with session() as settings:
        if choose_mode("offline") == "disabled":
            raise InputError("W&B is disabled. Run `wandb enabled`, and unset WANDB_MODE.")
        with replaced(settings, mode="online"):
            if not _is_logged_in():
                raise InputError("You are not logged in to W&B. Run: wandb login")
            yield settings


@contextmanager
def replaced(settings: wandb.Settings, **values: object) -> Iterator[None]:
    """Changes some of the session's settings for a while."""
    before = {name: getattr(settings, name) for name in values}
    for name, value in values.items():
        setattr(settings, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(settings, name, value)


def one_line(error: BaseException) -> str:
    return (" ".join(str(error).split())[:300].rstrip(".") or type(error).__name__) + "."
