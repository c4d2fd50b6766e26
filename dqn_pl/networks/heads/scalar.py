"""DQN's own head: one value for each action."""

from torch import Tensor, nn

from dqn_pl.networks.heads.base import Backup, Head, HeadLoss
from dqn_pl.networks.losses import huber, select, td_errors
from dqn_pl.replay.batch import Batch


class ScalarHead(Head):
    """Its outputs are the Q-values, [B, A]."""

    def __init__(self, layers: nn.Module, squared: bool) -> None:
        super().__init__()
        self.layers, self.squared = layers, squared

    def forward(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.layers(features)
        return outputs.flatten(1).float()

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs

    def loss(
        self, outputs: Tensor, next_outputs: Tensor, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        q, next_q = select(outputs, batch.actions), select(next_outputs, next_actions)
        errors = td_errors(q, batch.rewards, batch.discounts, next_q)
        self.backup = Backup(q.detach(), errors.detach(), batch.rewards)
        return HeadLoss(errors.square() if self.squared else huber(errors), errors)

    def under_policy(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return (policy * outputs).sum(1, keepdim=True)
