"""Heads. Each owns its outputs, the Q-values that they stand for, and their loss."""

from collections.abc import Callable

from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.networks.fully_connected import LayerPlan
from dqn_pl.networks.heads.base import Backup, Head
from dqn_pl.networks.heads.categorical import CategoricalHead
from dqn_pl.networks.heads.hl_gauss import HLGaussHead
from dqn_pl.networks.heads.implicit_quantile import ImplicitQuantileHead
from dqn_pl.networks.heads.quantile import QuantileHead
from dqn_pl.networks.heads.scalar import ScalarHead

__all__ = ["HEADS", "Backup", "CategoricalHead", "Head", "ScalarHead"]

HEADS: dict[str, Callable[[LayerPlan, ModelConfig], Head]] = {
    "scalar": lambda plan, model: ScalarHead(plan.build(None), squared=model.loss == "squared"),
    "categorical": lambda plan, model: CategoricalHead(
        plan, model.atoms, model.value_min, model.value_max
    ),
    "hl_gauss": lambda plan, model: HLGaussHead(
        plan, model.atoms, model.value_min, model.value_max
    ),
    "quantile": lambda plan, model: QuantileHead(
        plan.build(count := model.quantiles or 201), count, model.quantile_huber_threshold
    ),
    "implicit_quantile": lambda plan, model: ImplicitQuantileHead(
        plan, model.quantiles or 64, model.quantile_huber_threshold, model.cosines
    ),
}
