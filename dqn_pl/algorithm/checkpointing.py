"""What a module adds to Lightning's checkpoints, and how it is made again from one."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import lightning
import torch

from dqn_pl.algorithm import layers
from dqn_pl.algorithm.clock import Clock
from dqn_pl.algorithm.policy import Policy
from dqn_pl.algorithm.recording import LoggedValues
from dqn_pl.algorithm.target_network import frozen_copy
from dqn_pl.config import Config, identity, redaction
from dqn_pl.config.keys import validate
from dqn_pl.config.named_code import require_trust
from dqn_pl.datasets.reading import spec_of_run
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import QNetwork
from dqn_pl.networks.scaling import build_scaling
from dqn_pl.runs import migrations, plain_data, storage
from dqn_pl.runs.checkpoint import (
    EXPERIENCE,
    HEADER,
    check_rebuildable,
    online_weights,
    read_checkpoint,
)
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class, resolve_arguments

Checkpoint = dict[str, Any]
_ALREADY_PLAIN = {"state_dict", "loops", EXPERIENCE}


class CheckpointedModule(lightning.LightningModule):
    """The state of a DQNModule, apart from its mathematics."""

    online: QNetwork
    target: QNetwork | None
    build_policy: Callable[[], Policy]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.spec = spec_of_run(config)
        self.clock = Clock(config.env.num_envs, config.env.frame_skip)
        self.logged = LoggedValues(self.clock)
        # For the randomness in an update or a policy, such as that of noisy layers.
        self.noise = torch.Generator().manual_seed(seeds.derive(config.seed, "noise"))
        self.graphs: Any = None  # on CUDA, these replay the update and the forward pass
        self.wrapper_states: Callable[[], dict[str, Any]] = dict  # what wrappers have learned
        self._built: list[Any] | None = None  # the network's structure, as this class makes it
        self._of_format_2: dict[str, Any] = {}
        # Around these hooks, not in them: a subclass may override one without calling super.
        self.on_save_checkpoint = functools.partial(self._save, self.on_save_checkpoint)  # type: ignore[method-assign]
        self.on_load_checkpoint = functools.partial(self._load, self.on_load_checkpoint)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this one dozens of times an update, and torch's way is slow.
        if name in ("_current_fx_name", "epsilon") and isinstance(value, str | float | None):
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is tied to no run."""
        return super().__getstate__() | {"graphs": None, "wrapper_states": dict}

    # Whose network and policy these are

    def _overrides(self, *names: str) -> bool:
        classes = type(self).__mro__
        own = classes[: classes.index(CheckpointedModule) - 1]  # those before DQNModule
        return any(name in vars(place) for place in (self, *own) for name in names)

    @property
    def has_own_policy(self) -> bool:
        return self._overrides("policy", "build_policy", "forward")

    def _note_first_layers(self) -> None:
        self._first = layers.settings(self.online)

    def finish_building(self) -> None:
        """Call once `__init__` has run. Edits that it made to `online` reach the target too."""
        if self._built is None:
            edited = layers.settings(self.online) != self._first
            if edited and self.target is not None and layers.settings(self.target) == self._first:
                self.target = frozen_copy(self.online)
            self._own_network = edited or self._overrides("build_network")
            self._built = layers.structure(self.online)

    @property
    def network_origin(self) -> str:
        """What can build it again: the config, this class, or nothing."""
        self.finish_building()
        if layers.structure(self.online) != self._built:
            return "changed"
        return "class" if self._own_network else "config"

    def match_stored_network(self, header: dict[str, Any]) -> None:
        """Stored weights need the scaling that they learned under, whatever the bounds are now."""
        self.finish_building()
        stored, networks = Spec(**header["spec"]), [*filter(None, (self.online, self.target))]
        if stored.parts != self.spec.parts and stored.fits(self.spec):
            self.spec = dataclasses.replace(self.spec, parts=stored.parts)
            for network in networks:
                options = self.config.model.center_input, network.scaling.channels_last
                network.scaling = build_scaling(self.spec, *options).to(self.device)
            self._built = layers.structure(self.online)
        if header.get("edited_layers"):
            self._of_format_2 = {"edited_layers": header["edited_layers"]}
            for network in networks:
                migrations.repeat_edits(header, network)
            self._built = layers.structure(self.online)

    # Agents

    def agent_checkpoint(self) -> Checkpoint:
        """Every trained layer, as a Lightning checkpoint, and all that an own policy may use."""
        whole, weights = self.has_own_policy, self.state_dict().items()
        checkpoint = {
            "pytorch-lightning_version": lightning.__version__,
            "epoch": 0,
            "global_step": self.clock.updates,
            "state_dict": {
                name: value.to("cpu", copy=True)
                for name, value in weights
                if whole or not name.startswith("target.")
            },
        }
        if whole:
            self.on_save_checkpoint(checkpoint)
            checkpoint = redaction.take_out(
                copy.deepcopy(checkpoint), redaction.secrets(self.config)
            )
        return checkpoint | {HEADER: plain_data.encode(self.header())}

    def become_agent(self, checkpoint: Checkpoint) -> Policy:
        """Takes on a checkpoint's state for good, and returns the policy that plays it."""
        checkpoint = redaction.put_back(checkpoint, self.config)  # which also copies it
        self.on_load_checkpoint(checkpoint)
        self._load_weights(checkpoint, strict=checkpoint[HEADER]["own_policy"])
        self.online.load_state_dict(online_weights(checkpoint))  # of which nothing may be missing
        return self.eval().requires_grad_(False).build_policy()

    def frozen_policy(self, checkpoint: Checkpoint | None = None) -> Policy:
        """A copy of the policy as it is now, or as it was at an `agent_checkpoint`."""
        if self.has_own_policy:
            twin = copy.deepcopy(self)
            if checkpoint is not None:
                return twin.become_agent(checkpoint)
            return twin.eval().requires_grad_(False).build_policy()
        network = copy.deepcopy(self.online)
        if checkpoint is not None:
            network.load_state_dict(online_weights(checkpoint))
        return Policy(network)

    # Lightning's checkpoints

    def header(self) -> dict[str, Any]:
        return {
            "format_version": storage.FORMAT_VERSION,
            "config": redaction.for_checkpoint(self.config),
            "spec": dataclasses.asdict(self.spec),
            "clock": self.clock.counters(),
            "network": self.network_origin,
            "own_policy": self.has_own_policy,
            "hooked": layers.forward_hooks(self.online) > 0,
            "layers": layers.classes(self.online),
            "wrappers": self.wrapper_states(),
            **self._of_format_2,
        }

    def _save(self, own_hook: Callable[[Checkpoint], None], checkpoint: Checkpoint) -> None:
        own_hook(checkpoint)
        generators = {"noise": self.noise.get_state(), **seeds.global_state()}
        header = self.header() | {"generators": generators, "logged": self.logged.state_dict()}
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
        migrations.upgrade_checkpoint(checkpoint)
        for key in checkpoint.keys() - _ALREADY_PLAIN:
            checkpoint[key] = plain_data.decode(checkpoint[key])
        header = checkpoint[HEADER]
        self.match_stored_network(header)
        self.clock.restore(header["clock"])
        if self._trainer is not None:  # training goes on
            self._check_same_experiment(header)
            if "generators" not in header:
                raise InputError("This checkpoint holds weights only. Use it as init_from.")
            migrations.add_loss_parameters(checkpoint, self)
            self.logged.load_state_dict(header["logged"])
            self.noise.set_state(header["generators"]["noise"])
            seeds.set_global_state(header["generators"])
        if "generators" in header or header["own_policy"]:  # the others never passed the hook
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

    def _load_weights(self, checkpoint: Checkpoint, strict: bool) -> None:
        weights = checkpoint["state_dict"]
        if self.target is not None:  # an agent's file leaves it out
            weights = {f"target.{k}": w for k, w in online_weights(checkpoint).items()} | weights
        if strict and (missing := self.state_dict().keys() - weights.keys()):
            raise InputError(
                f"The checkpoint lacks {min(missing)}. Use last.ckpt, or strict=False."
            )
        self.load_state_dict(weights, strict)

    # Building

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
        module.finish_building()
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
        check_rebuildable(checkpoint[HEADER], chosen_by_caller or bool(saved.model.class_path))
        if config is None:
            require_trust(saved, trust_code, with_module=not chosen_by_caller, with_loss=True)
        kind = cls if chosen_by_caller else cls.named_by(saved.model.class_path)
        hyperparameters = plain_data.decode(checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}))
        with seeds.forked():
            module = kind.build(saved, **hyperparameters | arguments)
        module.on_load_checkpoint(checkpoint)
        module._load_weights(checkpoint, strict)
        return module if map_location is None else module.to(map_location)
