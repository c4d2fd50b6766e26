"""The network, and what it is trained towards."""

from typing import Annotated, Literal, Self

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
    Text,
    refuse,
)

NetworkName = Literal[
    "auto", "nature", "nips2013", "dopamine", "pqn", "impala", "minatar", "linear", "mlp"
]


class ModelConfig(Section):
    class_path: Text | None = None
    """Your own subclass of DQNModule, which is built as Class(config, **init_args)."""
    init_args: Arguments = {}
    """The arguments of that class."""
    network: NetworkName | ClassSpec = "nature"
    """auto, nature, nips2013, dopamine, pqn, impala, minatar, linear, mlp, or a class."""
    mlp_hidden: list[Annotated[PositiveCount, Field(le=65_536)]] = Field(
        default=[256, 256], min_length=1, max_length=100
    )
    """Widths of the mlp's hidden layers."""
    memory: Literal["lstm", "gru"] | ClassSpec | None = None
    """lstm, gru or a class: a recurrent layer between torso and head. It needs sequence_steps."""
    memory_width: PositiveCount = Field(default=256, le=65_536)
    """Its units."""
    init: Literal["fan_in", "glorot"] = "fan_in"
    """First weights. fan_in: the papers', and torch's. glorot: TensorFlow's, with zero biases."""
    center_input: bool = False
    """Subtract the median of 500 random-play frames, and scale pixels by 4/255, not 1/255."""
    layer_norm: bool = False
    """LayerNorm before the ReLU of each fully connected hidden layer."""
    gamma: Probability = 0.99
    """Discount per step."""
    loss: Literal["huber", "squared"] | ClassSpec = "huber"
    """huber, squared, or {class_path: ..., init_args: ...}. A categorical head has its own."""
    loss_reduction: Literal["sum", "mean"] = "sum"
    """sum or mean, over the batch."""
    target_network: bool = True
    """Bootstrap from a frozen copy. false: from the live weights, with no gradient."""
    target_sync_steps: PositiveSteps | None = 10_000
    """Steps between copies to the target network."""
    target_tau: Positive | None = Field(default=None, le=1)
    """In place of those copies, move the target network this far after each update."""
    double: bool = False
    """The online network picks the next action (van Hasselt et al. 2016)."""
    munchausen: bool = False
    """Add the scaled log-policy to the reward, and bootstrap softly (Vieillard et al. 2020)."""
    munchausen_temperature: Positive = 0.03
    """The temperature τ of that policy, a softmax over the target network's values."""
    munchausen_scale: Probability = 0.9
    """The weight α of the added term."""
    munchausen_floor: Real = Field(default=-1.0, le=0)
    """τ ln π is clipped here from below."""
    munchausen_online: bool = False
    """Take the added term from the online network's own pass, which saves a pass."""
    cql_weight: Real = Field(default=0.0, ge=0)
    """The weight of conservative Q-learning's penalty, for fixed data (Kumar et al. 2020)."""
    dueling: bool = False
    """Separate value and advantage streams (Wang et al. 2016)."""
    dueling_shares_hidden: bool = False
    """The two streams share one hidden layer, which halves its cost. The paper's do not."""
    noisy: bool = False
    """Factorised weight noise (Fortunato et al. 2018). Evaluation uses the mean weights."""
    noisy_sigma: Positive = 0.5
    """Initial scale of that noise."""
    head: Literal["scalar", "hl_gauss", "categorical", "quantile", "implicit_quantile"] = "scalar"
    """scalar, hl_gauss, categorical (C51), quantile (QR-DQN) or implicit_quantile (IQN)."""
    atoms: PositiveCount = Field(default=51, ge=2, le=1000)
    """Atoms of the categorical head, or the centres of hl_gauss's bins."""
    value_min: Real | None = None
    """Its lowest atom. null: -10, but with no bound and unclipped rewards, atoms fit any scale."""
    value_max: Real | None = None
    """Its highest atom. null: 10, with the same exception."""
    quantiles: PositiveCount | None = Field(default=None, le=1000)
    """Quantiles of a quantile head. null: 201, or 64 for implicit_quantile."""
    quantile_huber_threshold: Real = Field(default=1.0, ge=0)
    """The κ of the quantile Huber loss. 0 is plain quantile regression."""
    cosines: PositiveCount = Field(default=64, le=1000)
    """Cosines in the implicit quantile head's embedding of a level."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        refuse(
            self.double and not self.target_network,
            "model.double needs model.target_network: with one network it is plain Q-learning",
        )
        refuse(
            self.target_tau and not self.target_network,
            "model.target_tau needs model.target_network",
        )
        refuse(
            self.double and self.munchausen,
            "model.double cannot be used with model.munchausen, whose target picks no next action",
        )
        refuse(
            "quantile" in self.head and self.loss == "squared",
            "model.loss squared cannot train quantiles: it would make each of them the mean",
        )
        refuse(self.init_args and not self.class_path, "model.init_args needs model.class_path")
        refuse(
            self.layer_norm and self.network == "linear",
            "model.layer_norm needs a hidden layer, and model.network linear has none",
        )
        low, high = self.bounds
        refuse(low >= high, f"model.value_min ({low}) must be below model.value_max ({high})")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest atom, with C51's in place of any that is not given."""
        low = -10.0 if self.value_min is None else self.value_min
        high = 10.0 if self.value_max is None else self.value_max
        return low, high
