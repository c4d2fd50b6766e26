"""What a module adds to Lightning's checkpoints, and how it is made again from one."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import lightning
import torch

from dqn_pl import envs
from dqn_pl.algorithm.clock import Clock
from dqn_pl.algorithm.target_network import frozen_copy
from dqn_pl.config import Config, identity, redaction
from dqn_pl.config.keys import validate
from dqn_pl.config.named_code import require_trust
from dqn_pl.networks import QNetwork, build_network, edits
from dqn_pl.runs import plain_data, storage
from dqn_pl.runs.checkpoint import EXPERIENCE, HEADER, read_checkpoint
from dqn_pl.runs.migrations import upgrade_checkpoint
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class, resolve_arguments

Checkpoint = dict[str, Any]
_ALREADY_PLAIN = {"state_dict", "loops", EXPERIENCE}


class CheckpointedModule(lightning.LightningModule):
    """The state of a DQNModule, apart from its mathematics."""

    online: QNetwork
    target: QNetwork | None

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.spec = envs.spec_of(config.env)
        self.clock = Clock(config.env.num_envs, config.env.frame_skip)
        # For the randomness in an update or a policy, such as that of noisy layers.
        self.noise = torch.Generator().manual_seed(seeds.derive(config.seed, "noise"))
        # Around these hooks, not in them: a subclass may override one without calling super.
        self.on_save_checkpoint = functools.partial(self._save, self.on_save_checkpoint)  # type: ignore[method-assign]
        self.on_load_checkpoint = functools.partial(self._load, self.on_load_checkpoint)  # type: ignore[method-assign]

    @functools.cached_property
    def configured_layout(self) -> edits.Layout:
        """The layers as the config describes them, before any edit."""
        with seeds.forked():
            return edits.layout_of(build_network(self.config.model, self.spec))

    def give_target_the_online_layers(self) -> None:
        """A user who edits the online network's layers means its copy too."""
        if self.target is None or edits.edits(self.configured_layout, self.target):
            return
        if edits.edits(self.configured_layout, self.online):
            weights, self.target = self.target.state_dict(), frozen_copy(self.online)
            if self.clock.steps and weights.keys() == self.target.state_dict().keys():
                self.target.load_state_dict(weights)

    def agent_checkpoint(self) -> Checkpoint:
        """The online network alone, as a Lightning checkpoint."""
        weights = self.online.state_dict(prefix="online.")
        return {
            "pytorch-lightning_version": lightning.__version__,
            "epoch": 0,
            "global_step": self.clock.updates,
            "state_dict": {name: value.to("cpu", copy=True) for name, value in weights.items()},
            HEADER: self._header(),
        }

    def _header(self) -> dict[str, Any]:
        return {
            "format_version": storage.FORMAT_VERSION,
            "config": redaction.for_checkpoint(self.config),
            "spec": dataclasses.asdict(self.spec),
            "clock": self.clock.counters(),
            "edited_layers": edits.edits(self.configured_layout, self.online),
            "hooked": edits.has_forward_hooks(self.online),
        }

    def _save(self, own_hook: Callable[[Checkpoint], None], checkpoint: Checkpoint) -> None:
        own_hook(checkpoint)
        generators = {"noise": self.noise.get_state(), **seeds.global_state()}
        header = self._header() | {"generators": generators}
        checkpoint[HEADER] = checkpoint.get(HEADER, {}) | header
        # `save_hyperparameters` would store the config again, pickled and with its secrets.
        if (key := self.CHECKPOINT_HYPER_PARAMS_KEY) in checkpoint:
            named = self.config.model.init_args
            given = checkpoint[key].items()
            checkpoint[key] = {k: v for k, v in given if not (isinstance(v, Config) or k in named)}
        for key in checkpoint.keys() - _ALREADY_PLAIN:
            checkpoint[key] = plain_data.encode(checkpoint[key])

    def _load(self, own_hook: Callable[[Checkpoint], None], checkpoint: Checkpoint) -> None:
        if HEADER not in checkpoint:
            raise InputError("This is not a dqn_pl checkpoint.")
        storage.check_version(checkpoint[HEADER], Path("The checkpoint"))
        upgrade_checkpoint(checkpoint)
        for key in checkpoint.keys() - _ALREADY_PLAIN:
            checkpoint[key] = plain_data.decode(checkpoint[key])
        header = checkpoint[HEADER]
        self.clock.restore(header["clock"])
        if self._trainer is not None:  # training goes on
            self._check_same_experiment(header)
            self.give_target_the_online_layers()
            if "generators" not in header:
                raise InputError("This checkpoint holds weights only. Use it as init_from.")
            self.noise.set_state(header["generators"]["noise"])
            seeds.set_global_state(header["generators"])
        if "generators" in header:  # a file of weights alone never passed the hook that saves
            own_hook(checkpoint)

    def _check_same_experiment(self, header: dict[str, Any]) -> None:
        """Lightning restores the optimiser's settings, so a changed one would be ignored."""
        saved, now = (
            identity.experiment(validate(Config, redaction.for_checkpoint(config)))
            for config in (validate(Config, header["config"]), self.config)
        )
        if changes := identity.differences(saved, now):
            raise InputError(
                f"The checkpoint is of another experiment: {'; '.join(changes[:3])}."
                " Undo that to resume, or use fit with branch_from."
            )

    @classmethod
    def named_by(cls, class_path: str | None) -> type[Self]:
        found = import_class(class_path) if class_path else cls
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise InputError(f"model.class_path: {class_path} is not a subclass of {cls.__name__}.")
        return found

    @classmethod
    def check_arguments(cls, arguments: dict[str, Any]) -> None:
        try:
            inspect.signature(cls).bind("config", **arguments)
        except TypeError as error:
            raise InputError(f"model.init_args: cannot build {cls.__name__}: {error}.") from error

    @classmethod
    def build(cls, config: Config, /, **arguments: Any) -> Self:
        """This class, from a config and its `model.init_args`."""
        arguments = resolve_arguments(config.model.init_args) | arguments
        cls.check_arguments(arguments)
        module = cls(config, **arguments)
        module.give_target_the_online_layers()
        return module

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device | None = None,
        *,
        strict: bool = True,
        weights_only: bool | None = True,
        trust_code: bool = False,
        config: Config | None = None,
        **arguments: Any,
    ) -> Self:
        """As Lightning's, with the config read from the file. It never runs pickled code.

        Code that the file names is imported only with `trust_code`.
        """
        if weights_only is False:
            raise InputError("A dqn_pl checkpoint needs no pickled code. Leave weights_only out.")
        checkpoint = read_checkpoint(Path(checkpoint_path).expanduser())
        saved = config or validate(Config, checkpoint[HEADER]["config"])
        chosen_by_caller = cls.__bases__ != (CheckpointedModule,)
        if config is None:
            require_trust(saved, trust_code, with_module=not chosen_by_caller, with_loss=True)
        kind = cls if chosen_by_caller else cls.named_by(saved.model.class_path)
        hyperparameters = plain_data.decode(checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}))
        with seeds.forked():
            module = kind.build(saved, **hyperparameters | arguments)
        module.on_load_checkpoint(checkpoint)
        module._load_weights(checkpoint, strict)
        return module if map_location is None else module.to(map_location)

    def _load_weights(self, checkpoint: Checkpoint, strict: bool) -> None:
        edits.repeat(checkpoint[HEADER].get("edited_layers", {}), self.online)
        self.give_target_the_online_layers()
        weights = checkpoint["state_dict"]
        if "generators" not in checkpoint[HEADER]:  # the online network alone
            copies = {"target" + name.removeprefix("online"): w for name, w in weights.items()}
            weights = self.state_dict() | weights | (copies if self.target else {})
        self.load_state_dict(weights, strict)
