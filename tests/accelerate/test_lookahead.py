"""Convolutions that are begun ahead of their update change no number."""

import os

import pytest
import torch
from helpers import assert_same_run, atari, fitted, outputs_and_gradients

from dqn_pl import fit, load_config
from dqn_pl.accelerate.kernels import compiler, deferred
from dqn_pl.accelerate.network import begin_pass
from dqn_pl.envs import random_observations
from dqn_pl.training.platform import using_threads

pytestmark = pytest.mark.skipif(compiler.load("pool") is None, reason="no C compiler")


@pytest.fixture
def claims(monkeypatch):
    """The results that were found ready."""
    found, claim = [], deferred.claim

    def counted(inputs):
        if (result := claim(inputs)) is not None:
            found.append(result.features.shape)
        return result

    monkeypatch.setattr(deferred, "claim", counted)
    yield found
    deferred.drop_unclaimed()


@pytest.fixture
def network_and_frames():
    config = load_config("nature2015", {"env.id": "seaquest", "model.center_input": True})
    return fitted(config), torch.from_numpy(random_observations(config.env, 0, 13, stride=7))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_passes_begun_ahead_give_the_same_bits(claims, network_and_frames, threads):
    network, frames = network_and_frames
    batches = frames, frames[:1], frames[4:]  # more than the pool holds at once
    with using_threads(threads):
        expected = [outputs_and_gradients(network, batch) for batch in batches]
        for _ in range(5):
            for batch in batches:
                begin_pass(network, batch.clone())
            actual = [outputs_and_gradients(network, batch) for batch in batches]
            torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert len(claims) == 15


@pytest.mark.parametrize(
    "change",
    [
        lambda network, frames: network.torso[2].weight.data[-1, -1, -1, -1].add_(1),
        lambda network, frames: network.torso[0].bias.data.add_(1),
        lambda network, frames: network.scaling.background.add_(1),
        lambda network, frames: setattr(network.scaling, "scale", 0.5),
        lambda network, frames: frames[-1, -1, -1, -1].add_(1),
    ],
)
def test_a_pass_is_made_again_after_any_change(claims, network_and_frames, change):
    network, frames = network_and_frames
    with using_threads(2):
        begin_pass(network, frames.clone())
        change(network, frames)
        network(frames)
    assert not claims


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_finds_the_pass_finished(claims, network_and_frames):
    network, frames = network_and_frames
    with using_threads(1), torch.no_grad():
        expected = network(frames)
        begin_pass(network, frames)
        if not (child := os.fork()):
            os._exit(0 if torch.equal(network(frames), expected) and claims else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("keys", [{}, {"env.num_envs": 1, "model.target_network": False}])
def test_a_run_is_the_same_without_it(claims, monkeypatch, keys):
    config = atari({"threads": 2, "replay": {"capacity": 150, "n_step": 1}}, keys)
    ahead = fit(config, {"run_dir": "ahead"})
    assert len(claims) > 50  # of the 100 passes of 50 updates
    claims.clear()
    monkeypatch.setattr("dqn_pl.callbacks.acceleration.fit_lookahead", lambda *_: None)
    assert_same_run(ahead, fit(config, {"run_dir": "plain"}))
    assert not claims
