"""The environments and the experience of a run, joined to its module."""

from collections.abc import Callable
from typing import Any

import lightning
import numpy as np
from lightning.pytorch.utilities import rank_zero_only

from dqn_pl.algorithm.actor import Actor
from dqn_pl.algorithm.loop import TrainingLoop
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.annealing import Annealing
from dqn_pl.callbacks.diagnosis import Diagnosis
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.callbacks.metrics import TrainingMetrics
from dqn_pl.callbacks.validation import EvaluationAsValidation
from dqn_pl.config import Config
from dqn_pl.envs import Env, make_envs
from dqn_pl.replay import Experience
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError
from dqn_pl.training.filling import fill
from dqn_pl.training.loggers import use_agent_steps


def act_as_rank_zero() -> None:
    """Lightning takes a Slurm task's number for a rank, and silences the loggers of all but 0."""
    rank_zero_only.rank = 0  # type: ignore[attr-defined]


def _never() -> bool:
    return False


def _actor_of(module: DQNModule, envs: list[Env]) -> Actor:
    (policy := module.build_policy()).training = True
    must_see_all = module.has_own_policy or module.online.memory is not None
    return Actor(envs, policy, module.config.seed, module.noise, must_see_all)


class DQNData(lightning.LightningDataModule):
    """Owns the environments, the actor and the experience that it gathers.

    `emulator_processes` is how many processes share the Atari emulators with this one, or True for
    one each. It changes nothing but the speed.
    """

    experience: Experience
    _first_frames: dict[int, np.ndarray] | None

    def __init__(self, config: Config, *, emulator_processes: int = False) -> None:
        super().__init__()
        if emulator_processes < 0:
            raise InputError(f"emulator_processes should be 0 or more, not {emulator_processes}.")
        act_as_rank_zero()
        count = 0 if config.replay.offline else config.env.num_envs
        emulators = [seeds.derive(config.seed, "emulator", i) for i in range(count)]
        processes = len(emulators) if emulator_processes is True else emulator_processes
        with seeds.seeded(seeds.derive(config.seed, "environments")):
            self.envs = make_envs(config.env, emulators, processes) if count else []
            self._config, self._open = config, list(self.envs)
            for env in self.envs:
                env.note_constants()
            self._first_frames = {index: env.reset() for index, env in enumerate(self.envs)}

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        module = trainer and trainer.lightning_module
        if not isinstance(module, DQNModule) or module.config != self._config:
            raise InputError("DQNData needs a DQNModule made from the same config.")
        if not isinstance(module, DQNModule.named_by(named := self._config.model.class_path)):
            raise InputError(f"model.class_path is {named}, so give the Trainer one of those.")
        module.finish_building()
        self.join(module)
        for logger in trainer.loggers:
            use_agent_steps(logger, module.clock)

        # A user's own Trainer gets the callbacks that every run needs.
        def missing(*kinds: type) -> list[lightning.Callback]:
            return [k() for k in kinds if not any(isinstance(c, k) for c in trainer.callbacks)]

        trainer.callbacks[:0] = missing(
            Annealing, TrainingMetrics, Diagnosis, Evaluator, EvaluationAsValidation
        )

    def join(self, module: DQNModule) -> None:
        if not hasattr(self, "experience"):
            self.experience, self.actor = module.build_experience(), _actor_of(module, self.envs)
        module.wrapper_states = self.actor.wrapper_states

    def begin(self, module: DQNModule, interrupted: Callable[[], bool] = _never) -> None:
        """Stores what comes before the first step, unless a save has been loaded."""
        self.join(module)
        if self._first_frames is not None:
            learned = module.inherited_wrappers
            if self._config.replay.dataset or self._config.replay.offline:
                learned = fill(self.experience, self._config, module.spec, interrupted, learned)
            self._begin_episodes(self._first_frames | self.actor.teach_wrappers(learned))

    def _begin_episodes(self, first_frames: dict[int, np.ndarray]) -> None:
        for index, frame in first_frames.items():
            self.experience.begin_episode(index, frame)
        self._first_frames = None

    def train_dataloader(self) -> TrainingLoop:
        # Bare: a DataLoader would draw from torch's generator, and its workers copy the emulators.
        trainer: Any = self.trainer
        self.begin(trainer.lightning_module)
        hooks = [c.on_agent_step for c in trainer.callbacks if hasattr(c, "on_agent_step")]
        return TrainingLoop(trainer.lightning_module, self.actor, self.experience, hooks)

    def teardown(self, stage: str) -> None:
        while self._open:
            self._open.pop().close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")  # Lightning would skip it

    def state_dict(self) -> dict[str, Any]:
        return {"replay": self.experience.state_dict(), "actor": self.actor.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.experience.load_state_dict(state_dict["replay"])
        self._begin_episodes(self.actor.load_state_dict(state_dict["actor"]))
