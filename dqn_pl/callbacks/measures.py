"""Measurements of the learner. Taking one changes nothing that is learned."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dqn_pl.algorithm.module import DQNModule
from dqn_pl.algorithm.objectives.over_windows import as_transitions
from dqn_pl.algorithm.objectives.q_learning import legal
from dqn_pl.algorithm.parts import build_q_learning
from dqn_pl.networks.heads import Backup, CategoricalHead, Head
from dqn_pl.networks.losses import select, td_errors
from dqn_pl.replay import Batch, Windows
from dqn_pl.support import seeds

_MOST_STATES = 64  # each save holds them


class States(NamedTuple):
    """Some states of a minibatch, on which to look at the network."""

    observations: Tensor
    action_masks: Tensor | None
    memory: Tensor | None  # as it was while acting


def states_of(batch: Batch | Windows) -> States:
    if isinstance(batch, Windows):
        batch = batch.at(0)
    parts = batch.observations, batch.action_masks, batch.extras.get("memory")
    return States._make(None if part is None else part[:_MOST_STATES].clone() for part in parts)


@contextmanager
def _only_looking(module: DQNModule) -> Iterator[None]:
    """No running average moves, and every generator is put back."""
    noise, was_training = module.noise.get_state(), module.online.training
    module.online.eval()
    with torch.no_grad(), seeds.forked():
        yield
    module.online.train(was_training)
    module.noise.set_state(noise)


def health(module: DQNModule, states: States) -> dict[str, Tensor]:
    """The health metrics that need a pass of the network, each as values to be averaged."""
    network, (observations, masks, memory) = module.online, states
    with _only_looking(module):
        network.resample_noise(None)  # every decision and every update draws its own
        if network.memory is None:
            q = network(observations)
        else:
            if memory is None:
                width = network.memory.state_width
                memory = torch.zeros(len(observations), width, device=observations.device)
            q, _ = network.step(observations, memory)
        with torch.enable_grad():
            hidden = network.features(observations, memory)
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        measured = {"train/weight_norm": _norm(weights)}

    q = legal(q, masks)
    measured["train/top_action_share"] = q.argmax(1).bincount().max() / len(q)
    if q.shape[1] > 1:
        best, second = q.topk(2).values.unbind(1)
        measured["train/action_gap"] = (best - second)[second.isfinite()]  # if there is a choice
    # Features that no trained weight shapes are no hidden layer. Most of a one-hot input is zero.
    if torch.is_tensor(hidden) and hidden.requires_grad:
        measured["train/dormant_share"] = (hidden == 0).all(0)
    return measured


def outside_support(head: Head, targets: Tensor) -> Tensor:
    """Whether the head has to clip each target. One without atoms never does."""
    if not isinstance(head, CategoricalHead):
        return torch.zeros_like(targets, dtype=torch.bool)
    lowest, highest = head.support[0].item(), head.support[-1].item()
    slack = (highest - lowest) / 1000  # a target may lie on an end, give or take its rounding
    return (targets < lowest - slack) | (targets > highest + slack)


def gradient_norm(module: DQNModule) -> Tensor:
    return _norm(weight.grad for weight in module.online.parameters() if weight.grad is not None)


def _norm(tensors: Iterable[Tensor]) -> Tensor:
    """As torch's `get_total_norm`, which spends longer on sorting them by device."""
    norms = [torch.linalg.vector_norm(tensor) for tensor in tensors]
    norm: Tensor = torch.linalg.vector_norm(torch.stack(norms)) if norms else torch.zeros(())
    return norm


def plain_backup(module: DQNModule, batch: Batch | Windows) -> Backup:
    """By a pass of its own, for a user's loss or update, which leaves no backup on the head."""
    head, replay = module.online.head, module.config.replay
    backups = []

    def note(outputs: Any, next_outputs: Any, next_actions: Tensor, batch: Batch) -> Any:
        q = select(head.q_values(outputs), batch.actions)
        if replay.rollout_steps:  # its rewards are whole returns
            next_q = torch.zeros_like(q)
        else:
            next_q = select(head.q_values(next_outputs), next_actions)
        errors = td_errors(q, batch.rewards, batch.discounts, next_q)
        backups.append(Backup(q, errors, batch.rewards))
        return errors, errors

    rule = build_q_learning(module.config, note)
    networks = module.online, module.target or module.online
    with _only_looking(module):
        if isinstance(batch, Windows):
            rule(*as_transitions(*networks, batch, replay.burn_in_steps))
        else:
            rule(*networks, batch)
    return backups[0]
