"""What is checked before a study's first trial starts."""

from typing import Any, NamedTuple

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.config import Config, identity
from dqn_pl.config.keys import flatten, validate
from dqn_pl.config.sections.monitoring import USUAL_CAP
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Manifest, StudyFolder, cell_key, cell_label
from dqn_pl.runs.user_code import UserCode, find_user_code
from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError
from dqn_pl.sweep.definition import Sweep
from dqn_pl.training import resources
from dqn_pl.training.checks import build_checked, check_start
from dqn_pl.training.parents import present_inputs
from dqn_pl.training.trainer import check_trainer

_PROCESS_MEMORY = 720e6  # Python, torch, the emulators and W&B's client


class Needs(NamedTuple):
    """The bytes that one trial takes."""

    memory: float
    disk_running: float
    disk_finished: float


def check_cells(sweep: Sweep, folder: StudyFolder, runs_here: bool) -> list[Needs]:
    """Makes `fit`'s checks for each of the sweep's corners, and estimates what a trial takes."""
    trainers = {config.trainer.model_dump_json(): config for _, config in sweep.corners}
    with secrets.hiding_errors():
        for config in trainers.values():
            check_trainer(config, with_device=runs_here)
    needs = []
    # Opening an emulator is slow, so each source of frames and each agent is built only once.
    sources: dict[Any, tuple[float, Any]] = {}  # a transition's bytes, and its shape
    agents: dict[Any, float] = {}  # the bytes of its checkpoints
    for params, config in sweep.corners:
        source = config.env, config.replay.offline and config.replay.dataset
        agent = config.model_dump_json(exclude={"env": {"id"}})
        if source not in sources or (agent, sources[source][1]) not in agents:
            module = _built(params, config, is_new=not folder.manifest.exists())
            shape = module.spec.observation_shape
            if source not in sources:
                sources[source] = resources.transition_bytes(config), shape
            agents[agent, shape] = resources.checkpoint_bytes(module.online)
        transition_bytes, shape = sources[source]
        needs.append(_needs(config, transition_bytes, agents[agent, shape]))
    return needs


def _built(params: dict[str, Any], config: Config, is_new: bool) -> DQNModule:
    try:
        with secrets.hiding_errors():
            module = build_checked(config)
            if is_new:  # later, trials go on without their parents
                check_start(module)
    except InputError as error:
        where = f"With {cell_label(params)}: " if params else ""
        raise InputError(f"{where}{error}") from None
    return module


def _needs(config: Config, transition_bytes: float, saves: float) -> Needs:
    held = config.replay.transitions_held(config.env.num_envs)
    full = (transition_bytes + resources.state_bytes(config)) * held  # as `fit` asks for
    replay = full if config.replay.dataset else full * min(1, config.total_steps / held)
    kept = replay if config.checkpoint.keep_replay else 0
    return Needs(full + _PROCESS_MEMORY, replay + saves, kept + saves)


def check_continues(sweep: Sweep, folder: StudyFolder) -> UserCode:
    """Refuses a folder that holds another study or other code. Returns the present code."""
    if folder.manifest.exists():
        saved = folder.read()
        if changes := _study_changes(sweep, saved, folder):
            raise InputError(
                f"{folder.path} holds another study: {'; '.join(changes[:3])}."
                " Undo that to go on, or choose another --sweep_dir."
            )
    configs = [config for _, config in sweep.corners]
    code = find_user_code(*configs)
    record = SourceRecord(folder.path)
    others = record.other_inputs(present_inputs(*configs))
    record.check(code, configs[0].allow_code_change, "--sweep_dir", *others)
    return code


def _scoring(config: Config) -> dict[str, Any]:
    rules = config.model_dump(mode="json", include={"eval"})
    return flatten(rules) | {"eval.max_game_frames": config.eval.max_game_frames or USUAL_CAP}


def _config_changes(old: Config, new: Config, can_extend: bool) -> list[str]:
    """Beyond the experiment, whatever decides how finished trials were scored."""
    changes = [text for key, text in identity.changes(old, new).items() if key != "seed"]
    changes += identity.differences(_scoring(old), _scoring(new))
    extends = can_extend and old.checkpoint.keep_replay and new.total_steps > old.total_steps
    if new.total_steps != old.total_steps and not extends:
        changes.append(f"total_steps was {old.total_steps}, now {new.total_steps}")
    return list(dict.fromkeys(changes))


def _study_changes(sweep: Sweep, saved: Manifest, folder: StudyFolder) -> list[str]:
    """More seeds, cells, candidates or steps extend a study. Anything else would mix two."""
    if set(saved.varied) != set(sweep.file.axes):
        return [f"it varied {saved.varied}, now {list(sweep.file.axes)}"]
    if changes := identity.differences(saved.search, search_space(sweep)):
        return changes
    can_extend = not sweep.file.searched  # a search's choices rest on its budget
    begun = {
        cell_key(saved.cell_of(trial)): trial
        for trial in saved.trials.values()
        if not trial.fresh and folder.run(trial).config.exists()
    }
    try:
        old = validate(Config, saved.anchor_config)
        changes = _config_changes(old, sweep.config(saved.anchor_params, False), can_extend)
    except InputError:  # the anchor's base is gone, so only the cells that remain can be compared
        if not any(cell_key(params) in begun for params, _ in sweep.cells):
            raise
    if changes:
        return changes
    # A setting, or a game's exception, can change one cell and leave the anchor as it was.
    records = {cell_key(record.params): record for record in saved.searches.values()}
    for params, _ in sweep.cells:
        own = []
        if record := records.get(cell_key(params)):
            own = identity.differences(record.own_search, sweep.own_search(params))
        if not own and (trial := begun.get(cell_key(params))):
            now = sweep.config(trial.params, check_unused=False)
            own = _config_changes(folder.run(trial).read_config(), now, can_extend)
        changes += [f"with {cell_label(params)}, {change}" for change in own]
    return changes


def search_space(sweep: Sweep) -> dict[str, Any]:
    """What all cells search. Candidates are compared on the same seeds, so those belong to it."""
    if not sweep.file.searched:
        return {}
    file = sweep.file.model_dump(mode="json")
    return flatten(file["search"], "search.") | {"seeds": file["seeds"]}
