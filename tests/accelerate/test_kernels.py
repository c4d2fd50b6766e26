"""Each C kernel against the plain path."""

import copy
import pickle

import numpy as np
import pytest
import torch
import toys
from helpers import fitted, outputs_and_gradients, uses_kernels

from dqn_pl import load_config
from dqn_pl.accelerate.frames import use_fast_unpacking
from dqn_pl.accelerate.kernels import compiler
from dqn_pl.envs import random_observations, spec_of
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import build_network
from dqn_pl.replay import frames as frame_log
from dqn_pl.training.platform import using_threads

needs_compiler = pytest.mark.skipif(compiler.load("optimizers") is None, reason="no C compiler")


@needs_compiler
@pytest.mark.parametrize(
    ("game", "model", "stack", "batch", "threads"),
    [
        ("breakout", {"network": "nature"}, 4, 32, 2),
        ("pong", {"network": "nips2013", "center_input": True, "layer_norm": True}, 4, 32, 1),
        ("enduro", {"network": "nature", "center_input": True}, 4, 37, 3),
        ("seaquest", {"network": "nips2013", "noisy": True, "dueling": True}, 4, 5, 2),
        ("qbert", {"network": "nature"}, 4, 1, 2),
        ("noise", {"network": "nature"}, 4, 2, 1),
        ("noise", {"network": "dopamine"}, 4, 3, 1),
        ("enduro", {"network": "dopamine", "center_input": True}, 4, 9, 2),
    ],
)
def test_sparse_layers_give_torchs_outputs_and_gradients(
    monkeypatch, game, model, stack, batch, threads
):
    torch.manual_seed(0)
    env = {"id": game.replace("noise", "pong"), "frame_stack": stack}
    config = load_config({"env": env, "model": model})
    frames = torch.from_numpy(random_observations(config.env, 0, batch, stride=7))
    if game == "noise":
        frames = torch.randint_like(frames, 256)
    network = fitted(config)
    network.resample_noise(torch.Generator())
    if config.model.center_input:
        network.scaling.background.copy_(frames.median(0).values)
    with using_threads(threads):
        fast = outputs_and_gradients(network, frames)
        assert all(map(torch.equal, fast, outputs_and_gradients(network, frames)))
        with torch.no_grad():
            assert torch.equal(network.outputs(frames), fast[0])
    assert uses_kernels(network.outputs(frames))
    monkeypatch.setenv("DQN_PL_KERNELS", "0")
    assert not uses_kernels(network.outputs(frames))
    for ours, plain in zip(fast, outputs_and_gradients(network, frames), strict=True):
        assert (ours - plain).abs().max() <= 2e-5 * plain.abs().max()


def test_without_a_compiler_the_plain_path_runs(monkeypatch):
    config = load_config("nips2013")
    network = fitted(config)
    frames = torch.from_numpy(random_observations(config.env, 0, 4))
    expected = network(frames)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert compiler.load("optimizers") is None
    torch.testing.assert_close(network(frames), expected)


def test_a_nan_weight_reaches_the_output():
    config = load_config("nature2015")
    network = fitted(config)
    network.torso[0].bias.data[3] = torch.nan
    assert network(torch.zeros(4, 4, 84, 84, dtype=torch.uint8)).isnan().all()


@needs_compiler
def test_a_users_stack_keeps_its_class_and_its_weights_stay_plain_tensors():
    model = {"network": {"class_path": "toys.Convolutions"}}
    config = load_config("nature2015", {"model": model})
    network = fitted(config)
    frames = torch.from_numpy(random_observations(config.env, 0, 5, stride=9))
    for weight in network.parameters():
        assert weight.is_contiguous()
        if weight.dim() > 1:
            torch.nn.init.orthogonal_(weight)
    twin = pickle.loads(pickle.dumps(network))
    assert isinstance(twin.torso, toys.Convolutions) and "FastLinear" in repr(twin)
    assert uses_kernels(twin(frames)) and uses_kernels(twin.features(frames))
    plain = build_network(config.model, spec_of(config.env))
    plain.load_state_dict(twin.state_dict())
    for ours, theirs in zip(
        *(outputs_and_gradients(n, frames) for n in (twin, plain)), strict=True
    ):
        assert (ours - theirs).abs().max() <= 2e-5 * theirs.abs().max()


@pytest.fixture(params=[pytest.param("C", marks=needs_compiler), "Python"])
def unpacked_by(request, monkeypatch):
    monkeypatch.setattr(frame_log, "CHUNK_FRAMES", 4)
    if request.param == "C":
        monkeypatch.delattr(frame_log.FrameStore, "_unpack")  # or it would hide a failing kernel
    else:
        monkeypatch.setenv("DQN_PL_KERNELS", "0")


@pytest.mark.parametrize("spec", [Spec((84, 84), 4, ("NOOP",)), Spec((5,), 3, ("NOOP",))])
def test_stacks_are_right_as_the_log_grows_is_cut_and_moves(unpacked_by, spec):
    rng, store, stacks = np.random.default_rng(0), frame_log.FrameStore(spec), []
    use_fast_unpacking(store)
    for number in range(60):
        frame = rng.integers(3, size=spec.frame_shape).astype(spec.dtype)
        previous = number - 2 if number % 14 > 1 else None  # two games at a time
        store.add(frame, previous)
        stacks.append(
            [frame] * spec.frame_stack if previous is None else [*stacks[previous][1:], frame]
        )
        if number % 5 == 0:
            store.discard_before(number - 20)
        if number == 30:
            store = copy.deepcopy(store)
        if number in (41, 47):
            store.load_state_dict(copy.deepcopy(store.state_dict()))
        newest = rng.integers(max(0, number - 12), number + 1, size=9).tolist()
        with using_threads(1 + number % 2):
            found = store.stacks(newest)
        assert found.dtype == spec.dtype and found.shape == (9, *spec.observation_shape)
        assert found.tobytes() == np.array([stacks[n] for n in newest]).tobytes()


@pytest.mark.parametrize("number", [-1, 3, 10, 12, 2**40])
def test_a_frame_that_is_not_in_the_log_is_an_error(monkeypatch, number):
    monkeypatch.setattr(frame_log, "CHUNK_FRAMES", 4)
    store = frame_log.FrameStore(Spec((5,), 1, ("NOOP",)))
    use_fast_unpacking(store)
    for _ in range(10):
        store.add(np.zeros(5, np.float32), None)
    store.discard_before(4)
    with pytest.raises(LookupError):
        store.stacks([number])
