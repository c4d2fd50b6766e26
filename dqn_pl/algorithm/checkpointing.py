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

from dqn_pl.algorithm.clock import Clock
from dqn_pl.algorithm.policy import Policy
from dqn_pl.algorithm.recording import LoggedValues
from dqn_pl.algorithm.target_network import frozen_copy
from dqn_pl.config import Config, identity
from dqn_pl.config.keys import for_checkpoint, named_code, require_trust
from dqn_pl.datasets.reading import spec_of_run
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import QNetwork
from dqn_pl.networks.scaling import build_scaling
from dqn_pl.runs import checkpoint as files
from dqn_pl.runs.checkpoint import HEADER, Checkpoint
from dqn_pl.runs.migrations import checkpoints as migrations
from dqn_pl.runs.storage import FORMAT_VERSION
from dqn_pl.support import secrets, seeds
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import import_class


class CheckpointedModule(lightning.LightningModule):
    """The state of a DQNModule, apart from its mathematics."""

    # A subclass that says so leaves an agent that loads without its code, and without trust_code.
    only_changes_learning = False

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
        self.inherited_wrappers: dict[str, Any] = {}  # what they had learned for `init_from`
        self._edited_layers: dict[str, Any] = {}  # of a run that began in format 2
        # Around these hooks, not in them: a subclass may override one without calling super.
        self.on_save_checkpoint = functools.partial(self._save, self.on_save_checkpoint)  # type: ignore[method-assign]
        self.on_load_checkpoint = functools.partial(self._load, self.on_load_checkpoint)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets the first dozens of times an update, and torch's way is slow.
        if name in ("_current_fx_name", "scheduled_epsilon"):
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is tied to no run."""
        return super().__getstate__() | {"graphs": None, "wrapper_states": dict}

    # Building

    @classmethod
    def named_by(cls, class_path: str | None) -> type[Self]:
        found = import_class(class_path) if class_path else cls
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise InputError(f"model.class_path: {class_path} is not a subclass of {cls.__name__}.")
        return found

    @classmethod
    def build(cls, config: Config, /, **arguments: Any) -> Self:
        """This class, from a config and its `model.init_args`."""
        arguments = secrets.fill(config.model.init_args) | arguments
        try:
            inspect.signature(cls).bind(config, **arguments)
        except TypeError as error:
            raise InputError(f"model.init_args: cannot build {cls.__name__}: {error}.") from error
        module = cls(config, **arguments)
        module.finish_building()
        return module

    @classmethod
    def build_for(cls, checkpoint: Checkpoint, config: Config, /, **arguments: Any) -> Self:
        """With the arguments that `save_hyperparameters` stored, and no trace in the generators."""
        stored, takes = checkpoint.get("hyper_parameters", {}), inspect.getfullargspec(cls)
        if not takes.varkw:  # a base class may have stored others
            stored = {k: v for k, v in stored.items() if k in takes.args + takes.kwonlyargs}
        with seeds.forked():
            return cls.build(config, **stored | arguments)

    def finish_building(self) -> None:
        """Layers that a subclass's `__init__` put into `online` belong in the target too."""
        if self.target is not None and str(self.target) != str(self.online):
            self.target = frozen_copy(self.online)
        if self._builds_its_agent:
            self._note_layers()

    def _note_layers(self) -> None:
        """As they are now, loading the agent would build them again."""
        self._layer_kinds = [*map(type, self.online.modules())]

    def match_stored_network(self, header: dict[str, Any]) -> None:
        """Stored weights need the scaling that they learned under, whatever the bounds are now."""
        stored, networks = Spec(**header["spec"]), [*filter(None, (self.online, self.target))]
        if stored.parts != self.spec.parts and stored.fits(self.spec):
            self.spec = dataclasses.replace(self.spec, parts=stored.parts)
            for network in networks:
                options = self.config.model.center_input, network.scaling.channels_last
                network.scaling = build_scaling(self.spec, *options).to(self.device)
            self._note_layers()
        self._edited_layers = header.get("edited_layers", {})
        for network in networks:
            migrations.repeat_edits(header, network)
        if self._edited_layers:
            self._note_layers()

    # Whose agent it is

    @classmethod
    def _users_classes(cls) -> tuple[type, ...]:
        """The subclass and its bases, up to DQNModule."""
        return cls.__mro__[: cls.__mro__.index(CheckpointedModule) - 1]

    def _overrides(self, *names: str) -> bool:
        places = self, *self._users_classes()
        return any(name in vars(place) for place in places for name in names)

    @property
    def has_own_policy(self) -> bool:
        return self._overrides("policy", "build_policy", "forward")

    @property
    def _builds_its_agent(self) -> bool:
        is_declared = not self._users_classes() or vars(type(self)).get("only_changes_learning")
        return not is_declared or self.has_own_policy or self._overrides("build_network")

    @property
    def built_by(self) -> str | None:
        """The class that builds this module's agent again, or None if the config is enough."""
        if [*map(type, self.online.modules())] != self._layer_kinds:  # as by a callback
            return migrations.UNNAMED
        if not self._builds_its_agent:
            return None
        if not self._users_classes():  # a method was replaced on this one object
            return migrations.UNNAMED
        kind = type(self)
        return self.config.model.class_path or f"{kind.__module__}.{kind.__qualname__}"

    # Agents

    def header(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "config": for_checkpoint(self.config),
            "spec": dataclasses.asdict(self.spec),
            "clock": self.clock.counters(),
            "built_by": self.built_by,
            "own_policy": self.has_own_policy,
            "wrappers": self.wrapper_states(),
            "edited_layers": self._edited_layers,
        }

    def agent_checkpoint(self) -> Checkpoint:
        """Every trained layer, as a Lightning checkpoint, and all that an own policy may use."""
        checkpoint = {
            "pytorch-lightning_version": lightning.__version__,
            "epoch": 0,
            "global_step": self.clock.updates,
            "state_dict": {name: weight.cpu() for name, weight in self.state_dict().items()},
        }
        if self.has_own_policy:
            self.on_save_checkpoint(checkpoint)
        return copy.deepcopy(files.weights_only(checkpoint | {HEADER: self.header()}))

    def become_agent(self, checkpoint: Checkpoint) -> Policy:
        """Takes on a checkpoint's state for good, and returns the policy that plays it."""
        self._restore(copy.deepcopy(checkpoint), strict=checkpoint[HEADER]["own_policy"])
        self.online.load_state_dict(files.online_weights(checkpoint))  # none may be missing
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
            network.load_state_dict(files.online_weights(checkpoint))
        return Policy(network)

    # Lightning's checkpoints

    def _save(self, own_hook: Callable[[Checkpoint], None], checkpoint: Checkpoint) -> None:
        own_hook(checkpoint)
        for_resuming = {
            "generators": {"noise": self.noise.get_state(), **seeds.global_state()},
            "logged": self.logged.state_dict(),
            "callbacks": identity.learning_callbacks(self.config),
        }
        checkpoint[HEADER] = checkpoint.get(HEADER, {}) | self.header() | for_resuming
        # `save_hyperparameters` would store the config again, pickled, and its filled-in arguments.
        for name, value in [*checkpoint.get("hyper_parameters", {}).items()]:
            if isinstance(value, Config) or name in self.config.model.init_args:
                del checkpoint["hyper_parameters"][name]
        checkpoint.update(files.packed(checkpoint))  # a user's own Trainer writes it as it is

    def _load(self, own_hook: Callable[[Checkpoint], None], checkpoint: Checkpoint) -> None:
        checkpoint.update(files.unpacked(checkpoint, Path("The checkpoint")))
        header = checkpoint[HEADER]
        is_a_whole_save = "generators" in header
        self.match_stored_network(header)
        self.clock.restore(header["clock"])
        if self._trainer is not None:  # training goes on
            if not is_a_whole_save:
                raise InputError("This checkpoint holds weights only. Use it as init_from.")
            # Lightning restores the optimiser's settings, so a changed one would be ignored.
            identity.require_same(files.config_of(checkpoint), self.config, "The checkpoint")
            migrations.add_loss_parameters(checkpoint, self)
            self.logged.load_state_dict(header["logged"])
            self.noise.set_state(header["generators"]["noise"])
            seeds.set_global_state(header["generators"])
        if is_a_whole_save or header["own_policy"]:  # only these hold what the user's hook saved
            own_hook(checkpoint)

    def _restore(self, checkpoint: Checkpoint, strict: bool) -> None:
        self.on_load_checkpoint(checkpoint)
        weights = checkpoint["state_dict"]
        if self.target is not None:  # an agent's file leaves it out
            online = files.online_weights(checkpoint)
            weights = {f"target.{name}": weight for name, weight in online.items()} | weights
        if strict and (missing := self.state_dict().keys() - weights.keys()):
            raise InputError(
                f"The checkpoint lacks {min(missing)}. Use last.ckpt, or strict=False."
            )
        self.load_state_dict(weights, strict)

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
        checkpoint = files.read_checkpoint(Path(checkpoint_path).expanduser())
        saved = config or files.config_of(checkpoint)
        class_path = None
        if not cls._users_classes():  # otherwise the caller has chosen the class
            class_path = saved.model.class_path or files.builder_of(checkpoint)
        keys = for_checkpoint(saved)
        keys["model"]["class_path"] = class_path
        is_the_callers = config is not None and class_path in (None, config.model.class_path)
        require_trust(named_code(keys), trust_code or is_the_callers)
        module = cls.named_by(class_path).build_for(checkpoint, saved, **arguments)
        module._restore(checkpoint, strict)
        return module if map_location is None else module.to(map_location)
