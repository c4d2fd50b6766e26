"""Which folder a run goes to, and whether it may take over what is there."""

import logging
from itertools import count

from dqn_pl.config import Config, identity
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import UserCode
from dqn_pl.support.errors import InputError

log = logging.getLogger(__name__)


def choose(config: Config, code: UserCode) -> RunFolder:
    """What a script or a notebook defines can change unseen, so its runs take over no folder."""
    run = first = RunFolder(identity.run_dir(config))
    if code.in_a_script and config.run_dir is None:
        why = f"{code.in_a_script} is defined in a script or a notebook, where it can change unseen"
        for number in count(2):
            if not run.marker.exists():
                break
            if run.outcome() is None:
                raise InputError(
                    f"{run.path} holds an unfinished run, and {why}. To go on with that run, give"
                    " it as run_dir. To start afresh, choose another run_dir."
                )
            run = RunFolder(f"{first.path}-{number}")
        if run is not first:
            log.warning(
                f"{why}. So this trains anew, beside {first.path}, unless run_dir names that."
            )
    for key, parent in ("init_from", config.init_from), ("branch_from", config.branch_from):
        if parent and _is_within(run, RunFolder(parent)):
            raise InputError(f"{key} never changes {parent}. Choose a run_dir outside it.")
    return run


def _is_within(run: RunFolder, parent: RunFolder) -> bool:
    return parent.marker.exists() and run.path.resolve().is_relative_to(parent.path.resolve())


def check_takeover(run: RunFolder, config: Config, code: UserCode, inputs: dict[str, str]) -> None:
    """Only the same keys, code, starting weights and data may go on in a folder."""
    run.check_usable(config)
    record = SourceRecord(run.path)
    doubts = record.other_inputs(inputs)
    if record.has_other_script(code):
        doubts.append("the script has been edited")
    # A parent may train on, and a script holds the budget. So naming a run is enough to go on.
    if doubts and config.run_dir is not None and not run.is_finished(config.total_steps):
        log.warning(f"{run.path} goes on from its own save, although {doubts[0]}.")
        doubts = []
    record.check(code, config.allow_code_change, "--run_dir", *doubts)
