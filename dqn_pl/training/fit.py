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
from dqn_pl.support.errors import DivergedError, InputError, Stopped, StopRequestedError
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
        if outcome := run.outcome(config.total_steps):
            if "message" in outcome:
                raise DivergedError(outcome["message"])
            _show_finished(config, run, outcome, stop)
            return run.path
        try:
            training = Training(config, run, stop, stack)
        except StopRequestedError:
            raise Stopped(stop.signal_number, "Stopped before training began.") from None
        if not existed:  # only now, because bad input must leave no folder
            stack.enter_context(storage.locked(run.path))
            if run.marker.exists():
                raise InputError(f"{run.path} is in use: another process has just started there.")
        with platform.using_threads(training.threads):
            summary = training.run_to_the_end(code, inputs)
        terminal.say(messages.closing(config, run, summary))
    return run.path


def _show_finished(
    config: Config, run: RunFolder, result: dict[str, Any], stop: StopRequest
) -> None:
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
                result = _score_again(config, run, result, stop)
                stored = stored.model_copy(update={"eval": config.eval})
            run.begin(stored.model_copy(update={"wandb": config.wandb}))
            wandb.open()
    if run.is_finished():  # otherwise an extension still needs the replay
        run.drop_replay_unless_kept(config)
    for finding in result["findings"]:
        terminal.say(finding["message"])
    terminal.say(messages.closing(config, run, result))


def _score_again(
    config: Config, run: RunFolder, result: dict[str, Any], stop: StopRequest
) -> dict[str, Any]:
    try:
        with platform.using_threads(config.threads or result["threads"]):
            result = score_again(config, run, result, stop)
    except StopRequestedError:
        raise Stopped(stop.signal_number, "Stopped. The earlier scores stand.") from None
    storage.write_json(run.summary, result)
    return result
