"""A run that the agent of a W&B Sweep has started."""

import os
import sys
from pathlib import Path
from typing import Any

from dqn_pl.config import Config, identity
from dqn_pl.config.files import read_yaml
from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking.destination import Destination, sweep_of


def _trial_id(run: RunFolder) -> str | None:
    run_id = os.environ.get("WANDB_RUN_ID")
    if not (run_id and os.environ.get("WANDB_SWEEP_ID")) or sweep_of(run):
        return None
    open_run = getattr(sys.modules.get("wandb"), "run", None)
    return None if open_run and open_run.id == run_id else run_id  # then the trial is the user's


def _values() -> dict[str, Any]:
    path = os.environ.get("WANDB_SWEEP_PARAM_PATH")
    items = read_yaml(Path(path)) if path else {}
    return {key: item["value"] for key, item in items.items() if isinstance(item, dict)}


def chosen_keys() -> dict[str, Any]:
    """The agent's values for our keys. They count even if its command leaves out `${args}`."""
    return {k: v for k, v in _values().items() if k.partition(".")[0] in Config.model_fields}


def in_its_own_folder(config: Config) -> Config:
    """Two trials may have equal values, or differ only in keys that no folder's name shows."""
    folder = identity.run_dir(config)
    trial_id = _trial_id(RunFolder(folder))
    if trial_id is None or folder.name.endswith(name := identity.slug(trial_id)):
        return config
    own = folder / name if config.run_dir else f"{folder}-{name}"
    return config.model_copy(update={"run_dir": str(own)})


def assigned_destination(run: RunFolder) -> Destination:
    """Empty unless this run is a trial."""
    if (trial_id := _trial_id(run)) is None:
        return Destination()
    return Destination(
        project=os.environ.get("WANDB_PROJECT"),
        entity=os.environ.get("WANDB_ENTITY"),
        run_id=trial_id,
        sweep_id=os.environ["WANDB_SWEEP_ID"],
        sweep_values=_values(),
    )
