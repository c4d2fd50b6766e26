import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from dqn_pl import load_config
from dqn_pl.envs.observations import Encoder
from dqn_pl.networks import build_network
from dqn_pl.networks.torsos import CONVOLUTIONAL


def built(space, **keys):
    config = load_config({"env.id": "CartPole-v1", **keys})
    encoder = Encoder(space, config.env)
    return build_network(config.model, encoder.spec(("0", "1"))), encoder


@pytest.mark.parametrize("name", ["auto", *CONVOLUTIONAL])
@pytest.mark.parametrize("sides", [(5, 7), (50, 41)])
def test_every_pixel_of_any_image_reaches_the_features(name, sides):
    network, _ = built(Box(0, 255, sides, np.uint8), **{"model.network": name})
    torch.manual_seed(0)
    images = torch.rand(8, 1, *sides, requires_grad=True)
    network.torso(images).square().sum().backward()
    assert images.grad.abs().sum((0, 1)).all()


def test_a_large_image_gets_a_network_of_ordinary_size():
    network, _ = built(Box(0, 255, (400, 600, 3), np.uint8))
    assert sum(weight.numel() for weight in network.parameters()) < 14e6


def test_minatars_network_has_the_papers_size():
    network, _ = built(Box(0, 1, (10, 10, 4), bool))
    sizes = [weight.numel() for weight in network.parameters()]
    assert sizes[:4] == [16 * 4 * 3 * 3, 16, 16 * 8 * 8 * 128, 128]


def test_each_channel_is_scaled_by_its_own_bounds_in_every_frame():
    low, high = np.full((3, 3, 2), [-4, 100]), np.full((3, 3, 2), [2, 110])
    space = Dict(grid=Box(low, high, dtype=int), side=Discrete(2), speed=Box(-9, 9, (1,)))
    network, encode = built(space, **{"env.frame_stack": 2})
    frames = [encode({"grid": grid, "side": 1, "speed": [7]}) for grid in (low, high)]
    seen = network.scaling(torch.from_numpy(np.concatenate(frames))[None])[0]
    expected = [-1] * 9 + [0] * 9 + [0, 1, 7] + [0.5] * 9 + [1] * 9 + [0, 1, 7]
    assert seen.tolist() == pytest.approx(expected)
