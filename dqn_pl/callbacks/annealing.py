"""Anneals exploration and, if asked, the learning rate."""

from typing import Any

from dqn_pl.algorithm import schedules
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.algorithm.optimizers import check_schedulers
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.replay import Episode
from dqn_pl.support.errors import InputError


def _groups(trainer: Any) -> list[dict[str, Any]]:
    return [group for optimizer in trainer.optimizers for group in optimizer.param_groups]


class Annealing(StepCallback):
    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._module = pl_module

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        # These are the rates as built, because a resume restores the optimisers after this hook.
        self._first_rates = [group["lr"] for group in _groups(trainer)]
        check_schedulers(trainer.lr_scheduler_configs, pl_module.config.optimizer)
        trained = {weight for group in _groups(trainer) for weight in group["params"]}
        for name, weight in pl_module.named_parameters():
            if name.startswith("_loss.") and weight.requires_grad and weight not in trained:
                raise InputError(
                    "model.loss has parameters that no optimiser trains. In configure_optimizers,"
                    " self.trained_parameters() gives them all."
                )

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        config = module.config
        step = max(0, module.clock.steps - config.replay.warmup_steps)
        module.scheduled_epsilon = schedules.epsilon(config.epsilon, step)
        if config.optimizer.lr_anneal_steps is not None:
            factor = schedules.rate_factor(config.optimizer, step)
            for group, rate in zip(_groups(module.trainer), self._first_rates, strict=False):
                group["lr"] = rate * factor

    def state_dict(self) -> dict[str, Any]:
        return {"chosen_epsilon": self._module.chosen_epsilon}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["chosen_epsilon"] is not None:  # a branch's new class may choose its own
            self._module.epsilon = state_dict["chosen_epsilon"]
