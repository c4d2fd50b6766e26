"""Goes once cli/sweep.py calls `check_login`."""

from dqn_pl.support import wandb_client


def session(our_mode: str):  # type: ignore[no-untyped-def]
    return wandb_client.online_session()
