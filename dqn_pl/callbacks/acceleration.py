"""Installs the acceleration, once the user's callbacks have had their turn at the networks."""

from typing import Any

from dqn_pl.accelerate.install import accelerate
from dqn_pl.callbacks.base import StepCallback
from dqn_pl.runs.checkpoint import MAKE_IT_IN_A_MODULE
from dqn_pl.support.errors import InputError


class Acceleration(StepCallback):
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if pl_module.network_origin == "changed" and not pl_module.clock.steps:
            raise InputError(
                "The network's layers were changed after its module was built, so its agent could"
                f" not be loaded. {MAKE_IT_IN_A_MODULE}"
            )
        data = trainer.datamodule
        accelerate(pl_module, data.actor.player, data.experience, trainer.callbacks)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        pl_module.graphs = None
