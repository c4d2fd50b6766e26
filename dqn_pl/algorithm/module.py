"""The learner: the networks, the update, and the policy that the actor plays."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from dqn_pl.algorithm import optimizers, parts
from dqn_pl.algorithm.checkpointing import CheckpointedModule
from dqn_pl.algorithm.objectives import Losses, Objective
from dqn_pl.algorithm.play_at_random import sample_frames
from dqn_pl.algorithm.policy import Policy, decide
from dqn_pl.algorithm.target_network import follow, frozen_copy
from dqn_pl.config import Config
from dqn_pl.networks import QNetwork, build_network, with_kernels
from dqn_pl.networks.heads import Backup
from dqn_pl.networks.losses import assert_shape
from dqn_pl.replay import Batch, Experience, Windows
from dqn_pl.replay.batch import send
from dqn_pl.support import seeds
from dqn_pl.support.errors import DivergedError, InputError

_BACKGROUND_FRAMES = 500
# Lightning skips a hook that is None, but spends time on one that does nothing.
_HOOKS_OF_AN_UPDATE = (
    "on_train_batch_start",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_train_batch_end",
)


class Update(NamedTuple):
    """What an update computed, for the log and for prioritised replay."""

    loss: Tensor
    transitions: Losses
    unclipped_norm: Tensor | None  # of the gradient, if it was clipped
    backup: Backup | None  # None if the head's own loss was not used


class DQNModule(CheckpointedModule):
    """Owns the Q-network (`online`), its frozen copy (`target`, or None) and the optimiser.

    A subclass may override `objective`, `policy`, a `build_` method or any of Lightning's hooks.
    """

    capturable = True  # as a CUDA graph. A subclass that changes the update must say so again.

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.automatic_optimization = False
        self.scheduled_epsilon = config.epsilon.start
        self.chosen_epsilon: float | None = None
        self.last_update: Update | None = None
        with seeds.seeded(seeds.derive(config.seed, "initialisation")):
            self.online = with_kernels(self.build_network())
        self._note_layers()
        self.target = frozen_copy(self.online) if config.model.target_network else None
        self._loss = parts.own_loss(config.model)  # kept here, to be trained and saved
        self._objective: Objective = parts.build_objective(
            config, self.spec, self._loss, self.noise
        )
        if config.compile:
            self._objective = torch.compile(self._objective)
        for hook in _HOOKS_OF_AN_UPDATE:
            if getattr(type(self), hook) is getattr(LightningModule, hook):
                setattr(self, hook, None)

    # Learning

    def training_step(self, batch: Batch | Windows, batch_idx: int) -> Tensor:
        self.last_update = (self.graphs or self).gradient_step(batch)
        return self.last_update.loss

    def gradient_step(self, batch: Batch | Windows) -> Update:
        """One step of gradient descent on one minibatch. Nothing here waits for the device."""
        target = self.online if self.target is None else self.target
        losses, errors = self.objective(self.online, target, batch)
        assert_shape(batch.weights.shape, losses, errors)
        weighted = batch.weights * losses
        loss = weighted.sum() if self.config.model.loss_reduction == "sum" else weighted.mean()

        one_or_more: Any = self.optimizers()
        stepped = one_or_more if isinstance(one_or_more, list) else [one_or_more]
        weights = [w for one in stepped for group in one.param_groups for w in group["params"]]
        for weight in weights:
            weight.grad = None
        self.manual_backward(loss)
        limit = self.config.optimizer.max_grad_norm
        norm = None if limit is None else optimizers.clip_gradients(weights, limit)
        for optimizer in stepped:
            optimizer.step()
        transitions = Losses(losses.detach(), errors.detach())
        return Update(loss.detach(), transitions, norm, self.online.head.take_backup())

    def objective(self, online: QNetwork, target: QNetwork, batch: Batch | Windows) -> Losses:
        """Each transition's loss, or each window's. With no target network, it is `online`."""
        return self._objective(online, target, batch)

    def begin_update(self) -> None:
        self.clock.updates += 1
        self.logged.begin_update()
        if not self.online.training:
            self.online.train()
        self.online.resample_noise(self.noise)
        if self.target is not None:
            self.target.resample_noise(self.noise)

    def end_update(self, experience: Experience) -> None:
        if self.last_update is not None:
            experience.update_priorities(*self.last_update.transitions)
        elif self.config.replay.prioritized:
            raise InputError(
                "replay.prioritized needs each transition's error. Override objective, or call"
                " super().training_step from yours."
            )
        if self.target is not None and (tau := self.config.model.target_tau):
            follow(self.target, self.online, tau)
        optimizers.flush_tiny_averages(self.trainer.optimizers, self.clock.updates)
        optimizers.step_schedulers(self.trainer.lr_scheduler_configs, self.clock.updates)
        self.logged.end_update(self.trainer)

    def copy_target_if_due(self) -> None:
        model = self.config.model
        due = not model.target_tau and self.clock.passed_multiple_of(model.target_sync_steps)
        if due and self.target is not None:
            self.target.load_state_dict(self.online.state_dict())

    def check_finite(self) -> None:
        """Waits for the device, so it runs only now and then, and before evaluating or saving."""
        loss = [self.last_update.loss] if self.last_update else []
        if not all(tensor.isfinite().all() for tensor in (*loss, *self.online.parameters())):
            raise DivergedError(f"The loss was no longer finite by step {self.clock.steps:,}.")

    def log(self, name: str, value: Any, *args: Any, **options: Any) -> None:
        """Records a number against agent steps. Lightning takes what is to be aggregated."""
        if self.graphs and torch.cuda.is_current_stream_capturing():
            raise InputError(f"A CUDA graph would skip self.log({name!r}). Set capturable = False.")
        is_number = isinstance(value, Real) or (torch.is_tensor(value) and value.numel() == 1)
        if not is_number or options.get("on_epoch") or options.get("logger") is False:
            super().log(name, value, *args, **options)
        elif self._trainer is not None:  # the copy that is scored has none
            self.logged.add(self._trainer, name, value)

    # Acting

    @property
    def epsilon(self) -> float:
        """The chance of a random action. A value given to it overrules the schedule, until None."""
        return self.scheduled_epsilon if self.chosen_epsilon is None else self.chosen_epsilon

    @epsilon.setter
    def epsilon(self, value: float | None) -> None:
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"module.epsilon must be between 0 and 1, not {value}.")
        self.chosen_epsilon = None if value is None else float(value)

    def forward(self, observations: Tensor) -> Tensor:
        q: Tensor | None = self.graphs and self.graphs.forward(observations)
        return self.online(send(observations, self.device)) if q is None else q

    def policy(self, observations: np.ndarray) -> np.ndarray:
        """The values that the agent acts by, [N, A]. No learning target depends on them."""
        if self.online.training:
            self.online.eval()
        return self.forward(torch.from_numpy(observations)).numpy(force=True)

    def build_policy(self) -> Policy:
        if self.online.memory is None:
            return Policy(self.online, self.policy)
        if self._overrides("policy", "forward"):
            raise InputError("With model.memory, a policy has a state. Override build_policy.")
        return Policy(self.online)

    # The parts

    def build_network(self) -> QNetwork:
        network = build_network(self.config.resolved_model, self.spec)
        if (background := network.scaling.background) is not None:
            seed, spec = seeds.derive(self.config.seed, "background"), self.spec
            frames, _ = sample_frames(self.config, seed, _BACKGROUND_FRAMES)
            median = torch.from_numpy(frames).view(-1, *spec.frame_shape).median(0).values
            background.view(spec.frame_stack, *spec.frame_shape).copy_(median)
        return network

    def build_experience(self) -> Experience:
        def q_values(observations: np.ndarray) -> np.ndarray:
            self.online.resample_noise(self.noise)
            return decide(Policy(self.online), observations).values

        return parts.build_experience(self.config, self.spec, q_values)

    def configure_optimizers(self) -> Any:
        return optimizers.build_optimizer(self.config.optimizer, self.trained_parameters())

    def trained_parameters(self) -> Iterator[nn.Parameter]:
        """The online network's, those of any layers that a subclass adds, and then the loss's."""
        named = sorted(self.named_parameters(), key=lambda pair: pair[0].startswith("_loss."))
        return (weight for name, weight in named if not name.startswith("target."))

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch.to(device)


def build_module(config: Config) -> DQNModule:
    """The user's subclass, if the config names one."""
    return DQNModule.named_by(config.model.class_path).build(config)
