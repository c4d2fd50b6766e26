"""What the rest of the algorithm asks of a head."""

import abc
from typing import Any, NamedTuple

from torch import Tensor, nn

from dqn_pl.networks.fully_connected import FullyConnected
from dqn_pl.replay.batch import Batch
from dqn_pl.support.errors import InputError


class HeadLoss(NamedTuple):
    losses: Tensor  # [B]
    errors: Tensor  # [B]; prioritised replay goes by their size


class Backup(NamedTuple):
    """A minibatch's Bellman backup in units of reward, for the log. Each is [B], and detached."""

    q: Tensor  # of the actions taken
    td_errors: Tensor  # the target's mean, less q
    rewards: Tensor  # as the loss was given them, with any bonus that an objective added


class Head(nn.Module, abc.ABC):
    """Turns features [B, F] into outputs, whose form only the head itself needs to know."""

    backup: Backup | None = None  # a `loss` that leaves it here spares the log a pass of its own

    def take_backup(self) -> Backup | None:
        """That of the newest loss, once."""
        backup: Backup | None = vars(self).pop("backup", None)
        return backup

    def last_hidden(self, features: Tensor) -> Tensor:
        """The last hidden layer of `self.layers`. A head without those has none but its input."""
        layers = getattr(self, "layers", None)
        return layers.last_hidden(features) if isinstance(layers, FullyConnected) else features

    @abc.abstractmethod
    def q_values(self, outputs: Any) -> Tensor:
        """The expected return of each action, [B, A]."""

    @abc.abstractmethod
    def loss(self, outputs: Any, next_outputs: Any, next_actions: Tensor, batch: Batch) -> HeadLoss:
        """How far the outputs for the actions taken are from their targets."""

    def under_policy(self, outputs: Any, policy: Tensor) -> Any:
        """Outputs for a single action, which stands for drawing one from `policy`, [B, A]."""
        raise InputError(f"model.munchausen needs {type(self).__name__} to have under_policy.")
