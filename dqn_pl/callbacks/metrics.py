"""Logs each training episode, and the learner's statistics as means over an interval."""

import math
from collections import defaultdict, deque
from typing import Any

import torch
from torch import Tensor

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks import measures
from dqn_pl.callbacks.base import Periodic, record
from dqn_pl.replay import Batch, Episode, Windows
from dqn_pl.replay.batch import send

MEASURE_EVERY_UPDATES = 250  # and before each row
_JOIN_EVERY_UPDATES = 16
_FINITE_CHECK_STEPS = 1000
# What an update does not compute for itself is taken after this share of the updates,
_GRADIENT_NORM_SHARE, _BACKUP_SHARE = 1 / 10, 1 / 50
_SAMPLES_A_ROW = 10  # or after more, so that a row has about this many
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def _is_sampled(module: DQNModule, share: float) -> bool:
    """Multiples of the golden ratio keep step with no period, such as that of the target's copy."""
    config = module.config
    updates_a_row = (config.log.every_steps or math.inf) / config.replay.update_every_steps
    share = max(share, _SAMPLES_A_ROW / updates_a_row)
    return (module.clock.updates - 1) * _GOLDEN_RATIO % 1 < share


class Means:
    """The sum and the count of each name's values."""

    def __init__(self) -> None:
        self.totals: dict[str, tuple[float, int]] = {}

    def add(self, name: str, total: float, count: int) -> None:
        earlier_total, earlier_count = self.totals.get(name, (0.0, 0))
        self.totals[name] = earlier_total + total, earlier_count + count

    def take(self) -> dict[str, float]:
        """The means so far. It then starts anew."""
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items() if count}


class TrainingMetrics(Periodic):
    """An update only leaves its tensors here. They are summed later, so none waits for a GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.recent_scores: deque[float] = deque(maxlen=20)
        self._for_the_row = Means()
        self._waiting: dict[str, list[Tensor]] = defaultdict(list)
        self._newest: Batch | Windows | measures.States | None = None
        self._measured_at = 0  # in updates
        # The rest is what the findings go by.
        self.since_last_check = Means()
        self.dormant_share = 0.0  # at the newest measurement
        self.first_q: float | None = None  # the largest in size, at the first update
        self.reward_range = 0.0, 0.0  # as the loss got them: over n steps, and with any bonus

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        for tensors in self._waiting.values():  # a checkpoint is loaded on the CPU
            tensors[:] = [tensor.to(pl_module.device) for tensor in tensors]

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, *_: Any
    ) -> None:
        waiting, update = self._waiting, pl_module.last_update
        if update is None:  # the user's own training_step
            loss = outputs.get("loss") if isinstance(outputs, dict) else None
            if loss is not None:
                waiting["train/loss"].append(loss.detach().mean())
            norm, backup = None, pl_module.online.head.take_backup()
        else:
            loss, norm, backup = update.loss, update.unclipped_norm, update.backup
            if pl_module.config.model.loss_reduction == "sum":
                loss = loss / len(update.transitions.losses)
            waiting["train/loss"].append(loss)

        if norm is None and _is_sampled(pl_module, _GRADIENT_NORM_SHARE):
            norm = measures.gradient_norm(pl_module).to(pl_module.device)
        if norm is not None:
            waiting["train/grad_norm"].append(norm)

        if isinstance(batch, Batch | Windows):  # a user's Experience may give anything
            self._newest = batch
            if backup is None and _is_sampled(pl_module, _BACKUP_SHARE):
                backup = measures.plain_backup(pl_module, batch)
        if backup is not None:
            waiting["q"].append(backup.q)
            waiting["td_errors"].append(backup.td_errors)
            waiting["rewards"].append(backup.rewards)
            if self.first_q is None and len(backup.q):
                self.first_q = backup.q.abs().max().item()
        # Each small tensor that is kept can pin the memory that a large one has freed.
        if pl_module.clock.updates % _JOIN_EVERY_UPDATES == 0:
            waiting.update({name: [tensor] for name, tensor in self._joined().items()})

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        for episode in episodes:
            self.recent_scores.append(episode.score)
            row = {"train/score": episode.score, "train/game_steps": episode.steps}
            if episode.success is not None:
                row["train/success"] = episode.success
            record(module, row)
        clock = module.clock
        if clock.passed_multiple_of(_FINITE_CHECK_STEPS):
            module.check_finite()
        if clock.updates // MEASURE_EVERY_UPDATES > self._measured_at // MEASURE_EVERY_UPDATES:
            self.measure(module)
        if self.is_due(module, module.config.log.every_steps):
            self._log_row(module)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        # This comes after the last save, so an extended run drops these short intervals again.
        pl_module.logged.end_training(trainer)
        if pl_module.config.log.every_steps is not None:
            self._log_row(pl_module)

    def measure(self, module: DQNModule) -> None:
        """Sums what the updates have left, and looks at the network, unless nothing is new."""
        if self._measured_at == module.clock.updates:
            return
        self._measured_at = module.clock.updates
        values = {name: tensor.cpu() for name, tensor in self._joined().items()}
        self._waiting.clear()
        if "q" in values:
            q, errors, rewards = values.pop("q"), values.pop("td_errors"), values.pop("rewards")
            clipped = measures.outside_support(module.online.head, q + errors)
            values["train/q_mean"], values["train/td_error"] = q, errors.abs()
            values["train/clipped_target_share"] = clipped
            lowest, highest = self.reward_range
            self.reward_range = (
                float(rewards.numpy().min(initial=lowest)),
                float(rewards.numpy().max(initial=highest)),
            )
        if states := self._states():
            on_device = measures.States._make(send(part, module.device) for part in states)
            values |= measures.health(module, on_device)
        if "train/dormant_share" in values:
            self.dormant_share = values["train/dormant_share"].float().mean().item()
        for name, tensor in values.items():
            total = float(tensor.cpu().double().numpy().sum())  # torch's sum varies with threads
            for means in self._for_the_row, self.since_last_check:
                means.add(name, total, tensor.numel())

    def _joined(self) -> dict[str, Tensor]:
        return {name: torch.hstack(tensors).float() for name, tensors in self._waiting.items()}

    def _states(self) -> measures.States | None:
        if isinstance(self._newest, Batch | Windows):
            return measures.states_of(self._newest)
        return self._newest

    def _log_row(self, module: DQNModule) -> None:
        self.measure(module)
        if row := self._for_the_row.take():
            module.check_finite()
            if not module.config.replay.offline:
                row["train/epsilon"] = module.epsilon
            record(module, dict(sorted(row.items())))
        self.done_at = module.clock.steps

    def state_dict(self) -> dict[str, Any]:
        states = self._states()
        return super().state_dict() | {
            "scores": list(self.recent_scores),
            "for_the_row": dict(self._for_the_row.totals),
            "waiting": self._joined(),
            "states": list(states) if states else None,
            "measured_at": self._measured_at,
            "since_last_check": dict(self.since_last_check.totals),
            "dormant_share": self.dormant_share,
            "first_q": self.first_q,
            "reward_range": self.reward_range,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.recent_scores.extend(state_dict["scores"])
        self._for_the_row.totals = dict(state_dict["for_the_row"])
        self._waiting.update({name: [tensor] for name, tensor in state_dict["waiting"].items()})
        if state_dict["states"]:
            self._newest = measures.States(*state_dict["states"])
        self._measured_at = state_dict["measured_at"]
        self.since_last_check.totals = dict(state_dict["since_last_check"])
        self.dormant_share, self.first_q = state_dict["dormant_share"], state_dict["first_q"]
        self.reward_range = tuple(state_dict["reward_range"])
