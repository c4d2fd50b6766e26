"""The whole config. Its defaults are the Nature recipe's."""

import os
from typing import Self

from pydantic import Field, field_validator, model_validator

from dqn_pl.config.combinations import check_rollouts, check_windows
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.config.sections.learning import EpsilonConfig, OptimizerConfig, ReplayConfig
from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.config.sections.monitoring import CheckpointConfig, EvalConfig, LogConfig
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.config.sections.trainer import TrainerConfig
from dqn_pl.config.values import (
    PositiveCount,
    PositiveSteps,
    Section,
    Seed,
    Text,
    refuse,
)


class Config(Section):
    """One run. An interval of null means never."""

    recipe: Text = "default"
    """Only a label, for the run's folder and W&B name. By default, the names given to --config."""
    variant: Text | None = None
    """A label for this setting in W&B and reports. A sweep sets it."""
    seed: Seed = 0
    """Seeds initialisation, each emulator, exploration, sampling and evaluation, separately."""
    run_dir: Text | None = None
    """null: under runs/, named from recipe, game, seed and the keys that define the experiment."""
    init_from: Text | None = None
    """An agent to fine-tune. It also brings its game and network, unless you name others."""
    branch_from: Text | None = None
    """A run. A new one goes on from its last save, replay included, under this config."""
    allow_code_change: bool = False
    """Go on although your code or data was edited since the run began. It holds for one command."""
    trust_code: bool = False
    """Import the classes and modules that init_from's agent names. It holds for one command."""
    total_steps: PositiveSteps = 50_000_000
    """The budget, rounded up to a multiple of env.num_envs. Raise it to extend a finished run."""
    threads: PositiveCount | None = Field(default=None, le=1024)
    """CPU threads. null: as many as the run used before, or torch's default."""
    compile: bool = False
    """Run the update's forward and backward passes through torch.compile. Meant for GPUs."""
    env: EnvConfig = EnvConfig()
    model: ModelConfig = ModelConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    replay: ReplayConfig = ReplayConfig()
    epsilon: EpsilonConfig = EpsilonConfig()
    eval: EvalConfig = EvalConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    log: LogConfig = LogConfig()
    wandb: WandbConfig = WandbConfig()
    trainer: TrainerConfig = TrainerConfig()

    @property
    def needs_environment(self) -> bool:
        """Learning offline does not, unless the agent is to be scored or filmed."""
        looks = self.eval.every_steps, self.eval.final_games, self.log.video_every_steps
        return not self.replay.offline or any(looks)

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The lowest and highest atom, or None if the atoms must fit returns of any scale."""
        model = self.model
        has_atoms = model.head in ("categorical", "hl_gauss")
        has_no_bound = model.value_min is None and model.value_max is None
        if has_atoms and has_no_bound and not self.env.clip_rewards:
            return None
        return model.bounds

    @property
    def resolved_model(self) -> ModelConfig:
        """The model section with `value_range` written in. Networks are built from this."""
        low, high = self.value_range or (None, None)
        return self.model.model_copy(update={"value_min": low, "value_max": high})

    @field_validator("init_from", "branch_from")
    @classmethod
    def _one_spelling(cls, path: str | None) -> str | None:
        """A trailing slash makes no other experiment."""
        return os.path.normpath(path) if path and "://" not in path else path

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for section, cap in ("env", self.env.max_game_frames), ("eval", self.eval.max_game_frames):
            refuse(
                cap is not None and cap <= self.env.noop_max,
                f"{section}.max_game_frames ({cap}) must be above env.noop_max",
            )
        check_rollouts(self.replay, self.model, self.env.num_envs)
        check_windows(self.replay, self.model, self.env.num_envs)
        return self
