"""DQN's own head: one value for each action."""

from torch import Tensor, nn
from torch.nn import functional

from dqn_pl.networks.heads.base import Backup, Head, HeadLoss
from dqn_pl.networks.losses import assert_shape, select
from dqn_pl.replay.batch import Batch


class ScalarHead(Head):
    """Its outputs are the Q-values, [B, A]."""

    def __init__(self, layers: nn.Module, squared: bool) -> None:
        super().__init__()
        self.layers, self.squared = layers, squared

    def forward(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.layers(features)
        return outputs.float()

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs

    def loss(
        self, outputs: Tensor, next_outputs: Tensor, next_actions: Tensor, batch: Batch
    ) -> HeadLoss:
        q, next_q = select(outputs, batch.actions), select(next_outputs, next_actions)
        assert_shape(q.shape, batch.rewards, batch.discounts, next_q)
        # y = r + γ max Q'(s', a') (Mnih et al. 2013, eq. 2). No gradient reaches it.
        targets = (batch.rewards + batch.discounts * next_q).detach()
        errors = targets - q
        self.backup = Backup(q.detach(), errors.detach(), batch.rewards)
        if self.squared:
            return HeadLoss(errors.square(), errors)
        # Its gradient is the error, clipped to [-1, 1] (Mnih et al. 2015, Methods).
        return HeadLoss(functional.huber_loss(q, targets.to(q.dtype), reduction="none"), errors)

    def under_policy(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return (policy * outputs).sum(1, keepdim=True)
