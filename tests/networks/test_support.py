"""Without a range, a categorical head fits returns of any scale."""

import pytest
import torch
from helpers import cartpole

from dqn_pl import Batch, DQNModule

HEADS = "categorical", "hl_gauss"


def network(head, *keys):
    return DQNModule(cartpole({"model.head": head}, *keys)).online


def terminal_rewards(rewards):
    """One state, in which action i pays rewards[i] and ends the episode."""
    count = len(rewards)
    states = torch.ones(count, 4)
    return Batch(
        states, torch.arange(count), rewards, torch.zeros(count), states, torch.ones(count)
    )


@pytest.mark.parametrize("head", HEADS)
def test_clipped_rewards_or_a_given_end_keep_even_atoms(head):
    clipped = network(head, {"env.clip_rewards": True}).head.support
    assert torch.equal(clipped, torch.linspace(-10, 10, 51))
    assert network(head, {"model.value_max": 90}).head.support[:2].tolist() == [-10, -8]


@pytest.mark.parametrize("head", HEADS)
def test_the_first_values_are_near_zero(head):
    assert network(head)(torch.randn(20, 4, generator=torch.manual_seed(0))).abs().max() < 0.2


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("scale", [1e-3, 1, -40, 1e4])
def test_the_distribution_that_is_learned_has_the_target_as_its_mean(head, scale):
    """A bias here would be applied again at each backup."""
    head, batch = network(head).head, terminal_rewards(scale * torch.tensor([15.0, 12.0]))
    logits = torch.zeros(2, 2, 51, requires_grad=True)
    head.loss(logits, logits.detach(), batch.actions, batch).losses.sum().backward()
    masses = 1 / 51 - logits.grad[[0, 1], [0, 1]]  # the gradient of a cross-entropy
    means = (masses * (masses > 1e-7)) @ head.support
    torch.testing.assert_close(means, batch.rewards, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_a_reward_of_15_is_told_from_one_of_12(head):
    online, batch = network(head), terminal_rewards(torch.tensor([15.0, 12.0]))
    optimizer = torch.optim.Adam(online.parameters(), 3e-2)
    for _ in range(200):
        optimizer.zero_grad()
        outputs = online.outputs(batch.observations)
        online.head.loss(outputs, outputs.detach(), batch.actions, batch).losses.sum().backward()
        optimizer.step()
    assert online(batch.observations)[0].tolist() == pytest.approx([15, 12], abs=0.3)
