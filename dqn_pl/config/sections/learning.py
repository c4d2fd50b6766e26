"""How experience becomes updates: the optimiser, replay and exploration."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, model_validator

from dqn_pl.config.values import (
    Arguments,
    ClassSpec,
    Positive,
    PositiveCount,
    PositiveSteps,
    Probability,
    Real,
    Section,
    Steps,
    Text,
    refuse,
)


class OptimizerConfig(Section):
    name: Text = "rmsprop"
    """rmsprop (DeepMind's), adam, or a class path such as torch.optim.SGD."""
    lr: Positive = Field(default=2.5e-4, le=1e30)
    """Learning rate."""
    lr_anneal_steps: PositiveSteps | None = None
    """Steps, from the end of warm-up, over which the rate falls linearly. null: it stays."""
    lr_end_factor: Probability = 0.1
    """The share of lr that is left after that."""
    max_grad_norm: Positive | None = None
    """Scale the gradient down to this norm."""
    weight_decay: Real = Field(default=0.0, ge=0)
    """Each update shrinks the weights by lr times this (Loshchilov and Hutter 2019)."""
    rmsprop_decay: Probability = Field(default=0.95, lt=1)
    """Decay of RMSProp's averages."""
    rmsprop_eps: Positive = 0.01
    """Added inside RMSProp's root. 0.01 with a summed loss equals 0.01/32^2 with a mean."""
    rmsprop_centered: bool = True
    """Subtract the squared mean gradient inside the root."""
    rmsprop_initial_square: Probability = 0.0
    """Where the average of squared gradients starts: 0 in DeepMind's code, 1 in TensorFlow."""
    adam_eps: Positive = 1e-8
    """Adam's epsilon."""
    init_args: Arguments = {}
    """Further arguments, for an optimiser given by class path."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        built_in = self.name in ("rmsprop", "adam")
        refuse(
            not built_in and "." not in self.name,
            f"optimizer.name must be rmsprop, adam or a class path, not {self.name!r}",
        )
        refuse(
            built_in and self.init_args,
            "optimizer.init_args needs a class path, such as torch.optim.Adam, in optimizer.name",
        )
        refuse("lr" in self.init_args, "Set optimizer.lr, not optimizer.init_args.lr")
        return self


class ReplayConfig(Section):
    enabled: bool = True
    """Sample from replay. false: each update takes the batch_size newest transitions."""
    capacity: PositiveCount = Field(default=1_000_000, le=10**9)
    """Transitions that can be sampled, over all environments."""
    warmup_steps: Steps = 50_000
    """Steps before learning starts. It also waits until one whole batch is stored."""
    batch_size: PositiveCount = Field(default=32, le=65_536)
    """Transitions in one update."""
    update_every_steps: Real = Field(default=4.0, ge=0.001, le=10**12)
    """Steps between updates; 0.5 is two updates a step."""
    n_step: PositiveCount = Field(default=1, le=1000)
    """Rewards summed before bootstrapping."""
    prioritized: bool = False
    """Sample in proportion to error, with importance weights (Schaul et al. 2016)."""
    sampler: ClassSpec | None = None
    """Your own subclass of Sampler, which is built as Class(config, **init_args)."""
    priority: Literal["error", "loss"] = "error"
    """What a priority measures: the TD error (KL divergence, if categorical), or the loss."""
    priority_exponent: Probability = 0.6
    """Alpha: priority is error to this power."""
    importance_start: Probability = 0.4
    """Beta, the importance weights' exponent, at the end of warm-up."""
    importance_anneal_steps: Steps | None = 50_000_000
    """Steps over which beta rises to 1. null: it stays."""
    augment: bool = False
    """Shift each sampled screen by up to 4 pixels and vary its intensity, as DrQ does."""
    sequence_steps: PositiveCount | None = Field(default=None, le=10_000)
    """Learn from windows of this many steps. batch_size then counts windows."""
    burn_in_steps: Steps = Field(default=0, le=10_000)
    """Steps before those, which only warm the memory up (Kapturowski et al. 2019)."""
    dataset: Text | None = None
    """A Minari dataset's id or folder. It is put into replay before the first step."""
    allow_other_env: bool = False
    """Learn from a dataset of another game, or of other arguments or frame skip."""
    offline: bool = False
    """Learn from that dataset alone, without acting. A step is then an update."""
    rollout_steps: PositiveCount | None = Field(default=None, le=100_000)
    """Learn as PQN does, from rollouts of this many steps in each environment, not from replay."""
    trace_decay: Probability = 0.65
    """The λ of those rollouts' Q(λ) returns. 0 gives one-step targets."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        refuse(
            self.sampler and self.prioritized,
            "replay.sampler cannot be used with replay.prioritized, which is another sampler",
        )
        refuse(self.dataset and not self.enabled, "replay.dataset needs replay.enabled")
        refuse(
            self.capacity < self.batch_size and not self.offline,
            f"replay.capacity ({self.capacity}) must be at least replay.batch_size"
            f" ({self.batch_size})",
        )
        return self

    @property
    def slots(self) -> int:
        return self.capacity if self.enabled else self.batch_size

    @property
    def window_length(self) -> int:
        return self.burn_in_steps + (self.sequence_steps or 0) + self.n_step

    def steps_held_back(self, num_envs: int) -> int:
        """The newest transitions, at which no whole window starts yet."""
        return num_envs * (self.window_length + 2 * self.n_step) if self.sequence_steps else 0

    def transitions_held(self, num_envs: int) -> int:
        """A whole rollout, or else a full replay."""
        return self.rollout_steps * num_envs if self.rollout_steps else self.slots


class EpsilonConfig(Section):
    schedule: Literal["linear", "exponential", "piecewise"] = "linear"
    """linear, exponential or piecewise. Each counts from the end of warm-up."""
    start: Probability = 1.0
    """Epsilon in warm-up and at its end."""
    end: Probability = 0.1
    """Its floor."""
    anneal_steps: Steps = 1_000_000
    """linear: steps from start to end."""
    decay_per_step: Probability = 0.99999
    """exponential: the factor for each step."""
    points: list[tuple[Steps, Probability]] = []
    """piecewise: [[step, epsilon], ...], joined by straight lines, in place of start and end."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        refuse(
            bool(self.points) != (self.schedule == "piecewise"),
            "epsilon.points and epsilon.schedule piecewise go together",
        )
        refuse(
            any(a[0] >= b[0] for a, b in pairwise(self.points)),
            "epsilon.points must be in rising order of steps",
        )
        refuse(
            self.end > self.start and not self.points,
            f"epsilon.end ({self.end}) is above epsilon.start ({self.start})",
        )
        return self
