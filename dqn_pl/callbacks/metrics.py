"""Logs training episodes and the learner's statistics, and watches for divergence."""

import math
from collections import deque
from typing import Any

import torch
from torch.nn.utils import get_total_norm

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.algorithm.objectives.over_windows import as_transitions
from dqn_pl.algorithm.parts import build_q_learning
from dqn_pl.callbacks.base import Periodic, record
from dqn_pl.networks.losses import select, td_errors
from dqn_pl.replay import Batch, Episode, Windows
from dqn_pl.support import seeds

_NAMES = ("train/loss", "train/q_mean", "train/td_error", "train/grad_norm")
_FINITE_CHECK_STEPS = 1000
# In updates. Measuring each one would cost a twentieth of the run, and the values half of it.
_LOSS_EVERY, _VALUES_EVERY = 10, 50


def _loss_and_norm(module: DQNModule, returned: Any) -> list[torch.Tensor]:
    """The loss is NaN if a user's own update does not return it."""
    grads = [weight.grad for weight in module.online.parameters() if weight.grad is not None]
    if (update := module.last_update) is None:
        loss = returned.get("loss") if isinstance(returned, dict) else None
        return [
            torch.tensor(torch.nan) if loss is None else loss.detach().mean(),
            get_total_norm(grads),
        ]
    count = len(update.transitions.losses) if module.config.model.loss_reduction == "sum" else 1
    norm = get_total_norm(grads) if update.unclipped_norm is None else update.unclipped_norm
    return [update.loss / count, norm]


@torch.no_grad()
def _value_and_error(module: DQNModule, batch: Batch | Windows) -> list[torch.Tensor]:
    """The mean Q of the actions taken, and the mean size of their TD errors, under any loss."""
    online, target = module.online, module.target or module.online

    def values_and_errors(outputs: Any, next_outputs: Any, next_actions: Any, batch: Batch) -> Any:
        q = select(online.head.q_values(outputs), batch.actions)
        given = module.config.replay.rollout_steps  # its rewards are whole returns
        ahead = 0 * q if given else select(online.head.q_values(next_outputs), next_actions)
        return q, td_errors(q, batch.rewards, batch.discounts, ahead).abs()

    noise, was_training = module.noise.get_state(), online.training
    online.eval()  # so that looking changes no running average, and draws nothing
    given: Any = online, target, batch
    if isinstance(batch, Windows):
        given = as_transitions(online, target, batch, module.config.replay.burn_in_steps)
    measured = build_q_learning(module.config, values_and_errors)(*given)
    online.train(was_training)
    module.noise.set_state(noise)
    return [part.float().mean() for part in measured]


class TrainingMetrics(Periodic):
    def __init__(self) -> None:
        super().__init__()
        self.recent_scores: deque[float] = deque(maxlen=20)
        self._sums = torch.zeros(len(_NAMES))  # on the device, so that no update waits for it
        self._counts = torch.zeros(len(_NAMES))
        self._updates = 0

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._sums = self._sums.to(pl_module.device)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, *_: Any
    ) -> None:
        if self._updates % _LOSS_EVERY == 0:
            self._add((0, 3), _loss_and_norm(pl_module, outputs))
        if self._updates % _VALUES_EVERY == 0 and isinstance(batch, Batch | Windows):
            with seeds.forked():
                self._add((1, 2), _value_and_error(pl_module, batch))
        self._updates += 1

    def _add(self, places: tuple[int, int], values: list[torch.Tensor]) -> None:
        for place, value in zip(places, values, strict=True):
            self._sums[place] += value
            self._counts[place] += 1

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        for episode in episodes:
            self.recent_scores.append(episode.score)
            row = {"train/score": episode.score, "train/game_steps": episode.steps}
            record(
                module,
                row | ({} if episode.success is None else {"train/success": episode.success}),
            )
        if module.clock.passed_multiple_of(_FINITE_CHECK_STEPS):
            module.check_finite()
        if self.is_due(module, module.config.log.every_steps):
            self._log_interval(module)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        pl_module.logged.end_update(trainer)  # Lightning may have left the loop within one
        # After the last save, so that an extended run drops this short interval again.
        if pl_module.config.log.every_steps is not None:
            self._log_interval(pl_module)

    def _log_interval(self, module: DQNModule) -> None:
        if self._updates:
            module.check_finite()
            values = (self._sums.cpu() / self._counts).tolist()
            means = {k: v for k, v in zip(_NAMES, values, strict=True) if not math.isnan(v)}
            record(
                module,
                means | ({} if module.config.replay.offline else {"train/epsilon": module.epsilon}),
            )
        self._sums, self._counts = torch.zeros_like(self._sums), torch.zeros_like(self._counts)
        self._updates = 0
        self.done_at = module.clock.steps

    def state_dict(self) -> dict[str, Any]:
        own = {"sums": self._sums, "updates": self._updates, "scores": list(self.recent_scores)}
        return super().state_dict() | own | {"counts": self._counts}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._sums, self._updates = state_dict["sums"], state_dict["updates"]
        self._counts = state_dict["counts"].cpu()
        self.recent_scores.extend(state_dict["scores"])
