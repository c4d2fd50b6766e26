"""What is checked before a study's first trial starts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from dqn_pl import envs
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.algorithm.optimizers import build_optimizer
from dqn_pl.algorithm.parts import build_objective, own_loss
from dqn_pl.config import Config, identity, redaction
from dqn_pl.config.keys import flatten, validate
from dqn_pl.config.sections.monitoring import USUAL_CAP
from dqn_pl.datasets.reading import spec_of_run
from dqn_pl.networks import build_network
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Manifest, StudyFolder, cell_key, cell_label
from dqn_pl.runs.user_code import UserCode, find_user_code
from dqn_pl.support.errors import InputError
from dqn_pl.sweep.definition import Sweep
from dqn_pl.training import resources
from dqn_pl.training.branch import check_branch
from dqn_pl.training.filling import checked_dataset
from dqn_pl.training.parents import load_initial_weights, present_inputs
from dqn_pl.training.trainer import check_trainer

_PROCESS_MEMORY = 800e6  # Python, torch, the emulators and W&B's uploader


class Needs(NamedTuple):
    memory: float
    disk_running: float
    disk_finished: float


def _once_for_each_source(function: Callable[[Config], Any]) -> Callable[[Config], Any]:
    known: dict[Any, Any] = {}

    def cached(config: Config) -> Any:
        source = (
            config.env,
            config.replay.offline and config.replay.dataset,
            config.needs_environment,
        )
        return known[source] if source in known else known.setdefault(source, function(config))

    return cached


def check_cells(sweep: Sweep, runs_here: bool) -> list[Needs]:
    """Builds each cell's parts, and estimates what a trial takes."""
    spec_of, bytes_of, check_draws = map(
        _once_for_each_source,
        (spec_of_run, resources.transition_bytes, lambda c: envs.check_draws(c.env)),
    )
    for config in {config.trainer.model_dump_json(): config for _, config in sweep.cells}.values():
        with redaction.scrubbing_errors(config):
            check_trainer(config, with_device=runs_here)
    needs = []
    for params, config in sweep.cells:
        try:
            resources.check_network_fits(config, spec_of(config))
            network = build_network(config.model, spec_of(config))
            build_optimizer(config.optimizer, network.parameters())
            build_objective(config, spec_of(config), own_loss(config.model), torch.Generator())
            DQNModule.named_by(config.model.class_path).check_arguments(config.model.init_args)
            if config.log.video_every_steps:
                check_draws(config)
            if config.replay.dataset or config.replay.offline:
                checked_dataset(config, spec_of(config))
        except InputError as error:
            where = f"With {cell_label(params)}: " if params else ""
            raise InputError(where + redaction.scrub(str(error), config)) from None
        held = config.replay.transitions_held(config.env.num_envs)
        full = (bytes_of(config) + resources.state_bytes(config)) * held  # as `fit` asks for
        replay = full * (1 if config.replay.dataset else min(1, config.total_steps / held))
        saves = resources.checkpoint_bytes(network)
        kept = replay if config.checkpoint.keep_replay else 0
        needs.append(Needs(full + _PROCESS_MEMORY, replay + saves, kept + saves))
    return needs


def _comparable(config: Config) -> dict[str, Any]:
    """Beyond the experiment, whatever decides how finished trials were scored."""
    scoring = flatten(redaction.redact(config.model_dump(mode="json", include={"eval"})))
    cap = {"eval.max_game_frames": config.eval.max_game_frames or USUAL_CAP}
    return identity.experiment(config) | scoring | cap | {"seed": None}


def _changes(old: Config, new: Config, can_extend: bool) -> list[str]:
    changes = identity.differences(_comparable(old), _comparable(new))
    extends = can_extend and old.checkpoint.keep_replay and new.total_steps > old.total_steps
    if new.total_steps != old.total_steps and not extends:
        changes.append(f"total_steps was {old.total_steps}, now {new.total_steps}")
    return changes


def check_continues(sweep: Sweep, folder: StudyFolder) -> UserCode:
    """Refuses a folder that holds another study or other code. Returns the present code."""
    configs = [config for _, config in sweep.cells]
    for config in configs:
        redaction.refuse_hidden(config)
    if folder.manifest.exists():
        _check_same_study(sweep, folder.read(), folder)
    else:  # later, trials go on without their parents
        for config in configs:
            _check_parent(config)
    code = find_user_code(*configs)
    record = SourceRecord(folder.path)
    others = record.other_inputs(present_inputs(*configs))
    record.check(code, configs[0].allow_code_change, "--sweep_dir", *others)
    return code


def _check_parent(config: Config) -> None:
    if config.branch_from:
        check_branch(build_module(config), config.branch_from)
    elif config.init_from:
        load_initial_weights(build_module(config), config.init_from)


def _check_same_study(sweep: Sweep, saved: Manifest, folder: StudyFolder) -> None:
    """More seeds, values, candidates or steps extend a study. Anything else would mix two."""
    runs = ((trial.params, folder.run(trial)) for trial in saved.trials.values())
    begun = {cell_key(params): run for params, run in runs if run.config.exists()}
    old = validate(Config, saved.anchor_config)
    try:
        changes = _changes(old, sweep.config(saved.anchor_params), can_extend=not sweep.file.search)
    except InputError:  # the anchor's base is gone, so only the cells that remain can be compared
        if sweep.file.search or not any(cell_key(params) in begun for params, _ in sweep.cells):
            raise
        changes = []
    if set(saved.varied) != set(sweep.file.varied):
        changes.insert(0, f"it varied {saved.varied}, now {sweep.file.varied}")
    changes += identity.differences(saved.search, search_space(sweep))
    # A setting, or a game's exception, can change one cell and leave the anchor as it was.
    for params, cell in [] if changes or sweep.file.search else sweep.cells:
        if run := begun.get(cell_key(params)):
            own = _changes(run.read_config(), cell, can_extend=True)
            changes += [f"with {cell_label(params)}, {change}" for change in own]
    if changes:
        raise InputError(
            f"{folder.path} holds another study: {'; '.join(changes[:3])}."
            " Undo that to go on, or choose another --sweep_dir."
        )


def search_space(sweep: Sweep) -> dict[str, Any]:
    """Candidates are compared on the same seeds, so those belong to it."""
    file = sweep.file.model_dump(mode="json")
    space = {"search": redaction.redact(file["search"]), "seeds": file["seeds"]}
    return flatten(space) if file["search"] else {}
