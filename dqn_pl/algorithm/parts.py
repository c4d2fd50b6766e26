"""Which objective and which source of batches a config asks for."""

from collections.abc import Callable

import numpy as np
import torch

from dqn_pl.algorithm.objectives import Loss, Objective, QLearning
from dqn_pl.algorithm.objectives.augmented import SMALLEST_SIDE, Augmented
from dqn_pl.algorithm.objectives.conservative import Conservative
from dqn_pl.algorithm.objectives.double import DoubleQLearning
from dqn_pl.algorithm.objectives.given_returns import GivenReturns
from dqn_pl.algorithm.objectives.munchausen import Munchausen
from dqn_pl.algorithm.objectives.over_windows import OverWindows
from dqn_pl.algorithm.rollouts import Rollouts
from dqn_pl.config import Config
from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.config.values import ClassSpec
from dqn_pl.envs.spec import Spec
from dqn_pl.replay import Experience, Replay, WindowReplay
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import instantiate


def own_loss(model: ModelConfig) -> Loss | None:
    """The user's loss class, which takes the place of the head's."""
    if not isinstance(model.loss, ClassSpec):
        return None
    loss: Loss = instantiate(model.loss.class_path, **model.loss.init_args)
    return loss


def build_q_learning(config: Config, loss: Loss | None) -> QLearning:
    """The rule for the target."""
    model = config.model
    if model.double:
        return DoubleQLearning(loss)
    if model.munchausen:
        settings = model.munchausen_temperature, model.munchausen_scale, model.munchausen_floor
        return Munchausen(loss, *settings, model.munchausen_online)
    return GivenReturns(loss) if config.replay.rollout_steps else QLearning(loss)


def build_objective(
    config: Config, spec: Spec, loss: Loss | None, noise: torch.Generator
) -> Objective:
    rule, weight = build_q_learning(config, loss), config.model.cql_weight
    objective: Objective = Conservative(rule, weight) if weight else rule
    if steps := config.replay.sequence_steps:
        objective = OverWindows(objective, config.replay.burn_in_steps, steps)
    if not config.replay.augment:
        return objective
    if not spec.is_image or min(spec.frame_shape[-2:]) < SMALLEST_SIDE:
        raise InputError(
            f"replay.augment shifts and brightens screens of at least {SMALLEST_SIDE} pixels a"
            f" side, and these observations have the shape {spec.frame_shape}."
        )
    return Augmented(objective, noise)


def build_experience(
    config: Config, spec: Spec, q_values: Callable[[np.ndarray], np.ndarray]
) -> Experience:
    if config.replay.rollout_steps:
        return Rollouts(config, spec, q_values)
    return WindowReplay(config, spec) if config.replay.sequence_steps else Replay(config, spec)
