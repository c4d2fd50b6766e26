"""`branch_from`: another run's last save, rewritten as the first save of this one."""

from typing import Any

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.config import identity
from dqn_pl.config.keys import for_checkpoint
from dqn_pl.runs.checkpoint import (
    EXPERIENCE,
    HEADER,
    Checkpoint,
    config_of,
    load_run,
    read_checkpoint,
)
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import MetricsFile
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError
from dqn_pl.training.parents import (
    check_weights_fit,
    reading_parent,
)

# Stored transitions hold discounted, clipped returns, in a ring of one size with one sampler.
_IN_REPLAY = (
    *("env.", "model.gamma", "replay.n_step", "replay.capacity", "replay.enabled"),
    *("replay.prioritized", "replay.priority", "replay.sampler", "replay.rollout_steps"),
    *("replay.sequence_steps", "replay.burn_in_steps", "replay.dataset", "replay.offline"),
)
_NOT_IN_REPLAY = (
    *("env.sticky_action_probability", "env.noop_max", "env.max_game_frames"),
    *("env.mode", "env.difficulty"),
)
# An optimiser's running averages stay valid when only these of its keys change.
_STEP_SIZES = (
    "optimizer.lr",
    "optimizer.max_grad_norm",
    "optimizer.weight_decay",
    "optimizer.rmsprop_eps",
    "optimizer.adam_",
)
_READ_ATTEMPTS = 5


def check_branch(module: DQNModule, source: str) -> None:
    """Everything that can be known without reading the parent's replay."""
    with reading_parent("branch_from", source):
        parent = RunFolder(source)
        if not parent.last.exists():
            raise InputError(f"{source} is not a run folder with a save. Did you mean init_from?")
        _check(read_checkpoint(parent.last), module)


def _check(parent: Checkpoint, module: DQNModule) -> None:
    config, clock = module.config, parent[HEADER]["clock"]
    check_weights_fit(parent, module)
    changes, steps = identity.changes(config_of(parent), config), clock["agent_steps"]
    if config.init_from and "init_from" in changes:
        raise InputError("a branch starts from its parent's weights, so it takes no init_from.")
    fixed = _IN_REPLAY if config.replay.enabled else (*_IN_REPLAY, "replay.batch_size")
    for key, change in changes.items():
        if key.startswith(fixed) and key not in _NOT_IN_REPLAY:
            raise InputError(
                f"{change}, and its replay was stored under the old value. To start from its"
                " weights alone, use init_from."
            )
    experience = module.build_experience()
    if parent[EXPERIENCE]["replay"].keys() - experience.state_dict().keys():
        raise InputError("its experience is of another kind than this run's. Use init_from.")
    if (due := experience.updates_due(steps)) != clock["updates"]:
        raise InputError(
            f"it made {clock['updates']:,} updates in {steps:,} steps, and this run's"
            f" replay.warmup_steps and replay.update_every_steps call for {due:,}. Use init_from."
        )
    if config.total_steps <= steps:
        raise InputError(
            f"it is at step {steps:,}, and total_steps counts those. Give more than that."
        )


class Branch(StepCallback):
    """Rewrites the parent's save. As a callback, it hands over the optimiser's running averages.

    Lightning would restore the parent's optimiser whole, with its learning rate.
    """

    def __init__(self) -> None:
        self.rows = b""  # the parent's metrics, up to its save
        self._averages: list[dict[str, Any]] = []

    def load(self, module: DQNModule, source: str) -> Checkpoint:
        """The save to resume from."""
        check_branch(module, source)
        with reading_parent("branch_from", source):
            parent = RunFolder(source)
            save = _load_whole(parent)
            _check(save, module)  # a live parent may have saved since
            self.rows = MetricsFile(parent.metrics).first(save[HEADER]["metrics_bytes"])
            self._rewrite(save, module)
        return save

    def _rewrite(self, save: Checkpoint, module: DQNModule) -> None:
        config, changes = module.config, identity.changes(config_of(save), module.config)
        own, weights = module.state_dict(), save["state_dict"]
        same_layers = _trained(own) == _trained(weights)
        for name in own.keys() - weights.keys():  # a target network that the parent lacked
            if name.startswith("target."):
                weights[name] = weights[name.replace("target.", "online.", 1)]
        save["state_dict"] = {
            name: weights[name] if name in weights and weights[name].shape == w.shape else w
            for name, w in own.items()
        }

        of_module = [key for key in changes if key.startswith(("model.class", "model.init_args"))]
        of_optimizer = [key for key in changes if key.startswith("optimizer.")]
        if of_module or of_optimizer:
            if same_layers and all(key.startswith(_STEP_SIZES) for key in of_optimizer):
                self._averages = save["optimizer_states"]
            save["optimizer_states"], save["lr_schedulers"] = [], []
        if of_module:  # it may look for state of its own, which the parent never saved
            module.on_save_checkpoint(fresh := {"state_dict": own})
            save.update(fresh | save)
        save[HEADER]["own_policy"] = module.has_own_policy
        if "seed" in changes:
            _reseed(save, module)

        _drop_foreign_callback_states(save, module)
        evaluator = save["callbacks"][Evaluator.__name__]
        if of_module or any(key.startswith("env.") for key in changes):  # another agent, or game
            evaluator.update(best=None, rules="")
        for checkpoint in filter(None, (save, evaluator["best"])):
            checkpoint[HEADER]["config"] = for_checkpoint(config)
        save[HEADER]["callbacks"] = identity.learning_callbacks(config)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        for optimizer, saved in zip(trainer.optimizers, self._averages, strict=False):
            own = optimizer.state_dict()
            if all(map(_same_params, own["param_groups"], saved["param_groups"])):
                optimizer.load_state_dict(own | {"state": saved["state"]})
        self._averages = []


def _same_params(group: dict[str, Any], other: dict[str, Any]) -> bool:
    """Their settings have the same names only if they belong to the same kind of optimiser."""
    settings = (group.keys() ^ other.keys()) - {"initial_lr", "initial_square"}
    return bool(group["params"] == other["params"] and not settings)


def _trained(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: w.shape for name, w in weights.items() if not name.startswith("target.")}


def _load_whole(parent: RunFolder) -> Checkpoint:
    """A parent that is still training deletes replay files as it saves."""
    for _ in range(_READ_ATTEMPTS):
        saved_at = parent.last.stat().st_mtime_ns
        try:
            return load_run(parent)
        except InputError:
            if parent.last.stat().st_mtime_ns == saved_at:
                raise
    raise InputError(f"{parent.path} saves faster than it can be read. Stop it first.")


def _reseed(save: Checkpoint, module: DQNModule) -> None:
    """Exploration, sampling and noise follow the child's seed. The episodes in progress go on."""

    def replace_generators(state: dict[str, Any], fresh: dict[str, Any]) -> None:
        for key, value in fresh.items():
            if key == "rng":
                state[key] = value
            elif isinstance(value, dict) and key in state:
                replace_generators(state[key], value)

    exploration = seeds.generator(module.config.seed, "exploration").bit_generator.state
    fresh = {"actor": {"rng": exploration}, "replay": module.build_experience().state_dict()}
    replace_generators(save[EXPERIENCE], fresh)
    save[HEADER]["generators"] = {"noise": module.noise.get_state(), **seeds.global_state()}


def _drop_foreign_callback_states(save: Checkpoint, module: DQNModule) -> None:
    """A state can override a callback's arguments, and a ModelCheckpoint's names files.

    So only a callback that the parent had with the same arguments keeps its state.
    """
    for spec in module.config.trainer.callbacks:
        if spec.model_dump(mode="json") not in save[HEADER]["callbacks"]:
            name = spec.class_path.replace(":", ".").rpartition(".")[2]
            for key in [key for key in save["callbacks"] if key.partition("{")[0] == name]:
                del save["callbacks"][key]
