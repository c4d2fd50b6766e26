"""PQN's source of batches (Gallici et al. 2025, arXiv 2407.04811): the newest rollout alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_pl.algorithm.objectives.q_learning import legal
from dqn_pl.config import Config
from dqn_pl.envs import Step
from dqn_pl.envs.spec import Spec
from dqn_pl.networks.losses import assert_shape
from dqn_pl.replay import Batch, Replay
from dqn_pl.support import seeds


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, decay: Tensor
) -> Tensor:
    """Peng's Q(λ): G_t = r_t + γ_t ((1 - λ_t) max Q(s_t+1) + λ_t G_t+1). Time is the first axis."""
    assert_shape(rewards.shape, discounts, next_values, decay)
    returns, following = torch.empty_like(rewards), next_values[-1]
    for t in reversed(range(len(rewards))):
        blended = next_values[t].lerp(following, decay[t])
        following = returns[t] = rewards[t] + discounts[t] * blended
    return returns


class Rollouts(Replay):
    """Every environment plays `rollout_steps`. Then all of that is learned from, in random order.

    A batch's rewards are its λ-returns, and its discounts are zero.
    """

    _other_batches = ("sequence_steps",)

    def __init__(
        self, config: Config, spec: Spec, q_values: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        replay = config.replay
        self._shape = -1, config.env.num_envs  # a row for each time step
        self._size = replay.transitions_held(config.env.num_envs)
        whole_rollout = replay.model_copy(update={"enabled": True, "capacity": self._size})
        super().__init__(config.model_copy(update={"replay": whole_rollout}), spec)
        self._q_values, self._batch_size = q_values, replay.batch_size
        self._updates_a_rollout = round(self._size / replay.update_every_steps)
        self._cut_off = np.zeros(self._size, bool)  # by a time limit
        self._returns = np.zeros(self._size, np.float32)
        self._stored = self._sampled = 0

    def add(self, env_index: int, action: int, step: Step, /, **extras: np.ndarray) -> None:
        super().add(env_index, action, step, **extras)
        self._cut_off[self._stored % self._size] = step.truncated
        self._stored += 1

    def updates_due(self, steps: int) -> int:
        return steps // self._size * self._updates_a_rollout

    def sample(self, steps: int) -> Batch:
        if self._sampled % self._updates_a_rollout == 0:
            self._returns = self._compute_returns()
        epoch, minibatch = divmod(self._sampled, self._size // self._batch_size)
        self._sampled += 1
        order = seeds.generator(self.config.seed, "sampling", epoch).permutation(self._size)
        slots = order.reshape(-1, self._batch_size)[minibatch]
        returns = torch.from_numpy(self._returns[slots])
        return self.transitions(self.stored.start + slots)._replace(
            rewards=returns, discounts=torch.zeros_like(returns)
        )

    def _compute_returns(self) -> np.ndarray:
        """The weights have not changed during the rollout, so these are the values acted on."""
        parts = []
        for slots in np.arange(self._size).reshape(-1, self._batch_size):
            batch = self.transitions(self.stored.start + slots)
            next_q = torch.from_numpy(self._q_values(batch.next_observations.numpy()))
            next_values = legal(next_q, batch.next_action_masks).amax(1)
            parts.append(torch.stack([batch.rewards, batch.discounts, next_values]))
        rewards, discounts, next_values = torch.cat(parts, 1).view(3, *self._shape)
        # After a time limit, the next row belongs to another episode.
        decay = self.config.replay.trace_decay * torch.from_numpy(~self._cut_off).view(self._shape)
        return lambda_returns(rewards, discounts, next_values, decay).flatten().numpy()

    def state_dict(self) -> dict[str, Any]:
        counts = {"stored": self._stored, "sampled": self._sampled}
        return super().state_dict() | counts | {"cut_off": self._cut_off, "returns": self._returns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._stored, self._sampled = state["stored"], state["sampled"]
        self._cut_off, self._returns = state["cut_off"].copy(), state["returns"].copy()
