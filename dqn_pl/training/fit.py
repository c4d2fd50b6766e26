"""`fit`: finds a config's run folder, and decides what is left to do there."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dqn_pl.callbacks.wandb import WandbLogging
from dqn_pl.config import Config
from dqn_pl.config.keys import as_tree
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.loading import Source, load_config
from dqn_pl.runs.user_code import find_user_code
from dqn_pl.support import secrets, seeds, terminal
from dqn_pl.support.errors import DivergedError, InputError
from dqn_pl.support.signals import StopRequest
from dqn_pl.tracking import trials
from dqn_pl.training import folders, messages, platform, resources
from dqn_pl.training.assembly import Training
from dqn_pl.training.parents import present_inputs
from dqn_pl.training.summary import has_other_rules, score_again
from dqn_pl.training.trainer import quiet_libraries

_FITTING = threading.Lock()


@contextmanager
def _alone_in_this_process() -> Iterator[None]:
    """Runs would share torch's generator and its thread count, and neither could be repeated."""
    if not _FITTING.acquire(blocking=False):
        raise InputError(
            "Another fit is running in this process. Run them in turn, or each in a process of its"
            " own, as sweep does."
        )
    try:
        yield
    finally:
        _FITTING.release()


def fit(*sources: Source) -> Path:
    """Trains or resumes the run that `load_config(*sources)` describes, and returns its folder.

    A signal saves the run and raises KeyboardInterrupt.
    """
    config = trials.in_its_own_folder(load_config(*sources))
    secrets.fill(as_tree(config))  # every variable is set, and from here on its value is hidden
    stop = StopRequest()
    with ExitStack() as stack:
        stack.enter_context(_alone_in_this_process())
        stack.enter_context(secrets.hiding_errors())
        stack.enter_context(resources.naming_a_lack_of_memory())
        stack.enter_context(stop.listening())
        stack.enter_context(quiet_libraries())
        stack.enter_context(seeds.seeded(seeds.derive(config.seed, "torch")))
        code = find_user_code(config)
        run = folders.choose(config, code)
        if existed := run.marker.exists():
            stack.enter_context(storage.locked(run.path))
        folders.check_takeover(run, config, code, inputs := present_inputs(config))
        if (summary := run.outcome(config.total_steps)) is None:
            with stop.ending_with("Stopped before training began."):
                training = Training(config, run, stop, stack)
            if not existed:  # only now, because bad input must leave no folder
                stack.enter_context(storage.locked(run.path))
                if run.marker.exists():
                    raise InputError(f"{run.path} is in use: another process has just begun there.")
            with platform.using_threads(training.threads, training.module):
                summary = training.run_to_the_end(code, inputs)
        elif "message" in summary:
            raise DivergedError(summary["message"])
        else:
            summary = _revisit(config, run, summary, stop)
        terminal.say(messages.closing(summary))
        # A command cannot import what a script or a notebook defines.
        if config.needs_environment and run.best.exists() and not code.in_a_script:
            terminal.say(messages.next_step(config, run))
    return run.path


def _revisit(
    config: Config, run: RunFolder, result: dict[str, Any], stop: StopRequest
) -> dict[str, Any]:
    """A finished run is not trained again. Under other evaluation rules it is scored again."""
    terminal.say(f"{run.path} is already finished. A larger total_steps extends it.")
    stored = run.read_config()
    if config.trainer.precision not in ("auto", result["precision"]):
        terminal.say(f"It was trained in {result['precision']}. To compare, give another run_dir.")
    scores_again = has_other_rules(config, result)
    if scores_again or (config.wandb.log_model and not stored.wandb.log_model):
        with WandbLogging(config, run) as wandb:
            if scores_again:
                terminal.say("Its scores were taken under other rules, so it is scored again.")
                with (
                    stop.ending_with("Stopped. The earlier scores stand."),
                    platform.using_threads(config.threads or result["threads"]),
                ):
                    result = score_again(config, run, result, stop)
                storage.write_json(run.summary, result)
                stored = stored.model_copy(update={"eval": config.eval})
            run.begin(stored.model_copy(update={"wandb": config.wandb}))
            wandb.open()
    if run.is_finished():  # otherwise an extension still needs the replay
        run.drop_replay_unless_kept(config)
    for finding in result["findings"]:
        terminal.say(finding["message"])
    return result
