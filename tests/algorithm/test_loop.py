"""The Trainer against a plain loop written from the equations."""

import copy
import json

import numpy as np
import pytest
import torch
from helpers import RAINBOW, atari, cartpole, checkpoint, same_weights, summary, untimed

from dqn_pl import DQNModule, fit, read_metrics
from dqn_pl.algorithm.clock import Clock
from dqn_pl.envs import make_env
from dqn_pl.replay.batch import Batch
from dqn_pl.support import seeds

PLAIN = {
    "total_steps": 120,
    "optimizer": {"name": "rmsprop", "lr": 2.5e-4, "lr_anneal_steps": None},
    "model": {"loss_reduction": "sum", "target_sync_steps": 7, "gamma": 0.99},
    "replay": {"n_step": 1, "update_every_steps": 4},
    "epsilon.end": 0.1,
    "eval": {"every_steps": None, "final_games": 0},
}


def plain_loop(config):
    """Algorithm 1 of Mnih et al. 2015. It shares only the network, the emulator and the seeds."""
    net, count = DQNModule(config).online, config.env.num_envs
    frozen = copy.deepcopy(net)
    envs = [make_env(config.env, seeds.derive(config.seed, "emulator", i)) for i in range(count)]
    explore, sample = (seeds.generator(config.seed, name) for name in ("exploration", "sampling"))
    m, v = ([torch.zeros_like(p) for p in net.parameters()] for _ in range(2))
    memory, ring = [], {}
    for env in envs:
        env.reset()
    for before in range(0, 120, count):
        epsilon = max(0.1, 1 - 0.9 * max(0, before - 40) / 100)
        coins, guesses = (
            explore.random(count),
            explore.integers(envs[0].spec.num_actions, size=count),
        )
        for env, coin, guess in zip(envs, coins, guesses, strict=True):
            s = torch.tensor(env.observation)
            a = int(guess if coin < epsilon else net(s[None]).argmax())
            step = env.step(a)
            done = step.game_over or step.life_lost
            memory.append(
                (s, a, float(np.clip(step.reward, -1, 1)), done, torch.tensor(env.observation))
            )
            ring[(len(memory) - 1) % 50] = memory[-1]
            if step.ends_game:
                env.reset()
        steps = range(before + 1, before + count + 1)
        for _ in (t for t in steps if t > 40 and t % 4 == 0):
            batch = (
                [ring[i] for i in sample.integers(len(ring), size=8)]
                if config.replay.enabled
                else memory[-8:]
            )
            net.zero_grad()
            for s, a, r, done, s2 in batch:
                ahead = (frozen if config.model.target_network else net)(s2[None])[0].detach()
                best = net(s2[None]).argmax() if config.model.double else ahead.argmax()
                q = net(s[None])[0, a]
                q.backward(-(r + (0 if done else 0.99 * ahead[best]) - q.detach()).clamp(-1, 1))
            for i, p in enumerate(net.parameters()):
                m[i], v[i] = 0.95 * m[i] + 0.05 * p.grad, 0.95 * v[i] + 0.05 * p.grad**2
                p.data -= config.optimizer.lr * p.grad / (v[i] - m[i] ** 2 + 0.01).sqrt()
        if any(t % 7 == 0 for t in steps):
            frozen = copy.deepcopy(net)
    return net, frozen


def assert_equals_the_plain_loop(config):
    trained, initial = checkpoint(fit(config))["state_dict"], DQNModule(config).state_dict()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DQN_PL_KERNELS", "0")
        online, target = plain_loop(config)
    expected = online.state_dict(prefix="online.")
    expected |= target.state_dict(prefix="target.") if config.model.target_network else {}
    assert trained.keys() == expected.keys()
    for name, weights in expected.items():
        assert (trained[name] - weights).abs().max() < 1e-3 * (initial[name] - weights).abs().max()


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize("target", [True, False])
@pytest.mark.parametrize("replay", [True, False])
def test_all_four_cells_equal_the_plain_loop(replay, target, num_envs):
    keys = {"replay.enabled": replay, "model.target_network": target, "env.num_envs": num_envs}
    assert_equals_the_plain_loop(cartpole(PLAIN, keys, {"optimizer.lr": 0.01}))


def test_double_equals_the_plain_loop():
    assert_equals_the_plain_loop(cartpole(PLAIN, {"model.double": True, "optimizer.lr": 0.05}))


def test_the_kernels_on_atari_equal_the_plain_loop():
    model = {"network": "nature", "dueling": False, "layer_norm": False}
    assert_equals_the_plain_loop(atari(PLAIN, {"model": model, "optimizer.lr": 2e-3}))


@pytest.mark.parametrize(("period", "updates"), [(0.5, 400), (4, 50), (2.5, 80), (1000, 0)])
def test_updates_follow_the_step_clock(period, updates):
    result = summary(fit(cartpole({"replay.update_every_steps": period})))
    assert (result["agent_steps"], result["frames"], result["updates"]) == (240, 240, updates)


def test_a_seed_repeats_and_zero_is_a_seed():
    runs = [
        fit(cartpole({"seed": seed, "run_dir": name}))
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    ]
    assert same_weights(runs[0], runs[1]) and not same_weights(runs[0], runs[2])


def test_a_larger_budget_has_the_same_beginning():
    short, long = (
        read_metrics(fit(cartpole({"total_steps": n, "run_dir": n}))) for n in (240, 480)
    )
    assert [*map(untimed, short)] == [*map(untimed, long[: len(short)])]
    assert [row["train/epsilon"] for row in short if "train/loss" in row][:2] == pytest.approx(
        [0.81, 0.525]
    )


@pytest.mark.parametrize(
    "keys",
    [RAINBOW, {"model": {"network": {"class_path": "toys.WholeNetwork"}, "layer_norm": False}}],
)
def test_evaluating_and_logging_never_change_what_is_learned(keys):
    never = {"eval.every_steps": None, "log.every_steps": None, "run_dir": "never"}
    often = {"eval.every_steps": 10, "log.every_steps": 1, "checkpoint.every_steps": 50}
    assert same_weights(fit(cartpole(keys, never)), fit(cartpole(keys, often)))


def test_large_counters_stay_exact():
    clock = Clock(num_envs=8, frame_skip=4)
    clock.restore({"agent_steps": 200_000_001, "updates": 50_000_001, "wall_seconds": 0})
    row = json.loads(json.dumps(untimed(clock.counters())))
    assert row == {"agent_steps": 200_000_001, "frames": 800_000_004, "updates": 50_000_001}


def test_the_gradient_norm_is_clipped_and_logged_unclipped():
    keys = {"name": "torch.optim.SGD", "lr": 1, "max_grad_norm": 0.01}
    config = cartpole({"optimizer": keys, "total_steps": 44})
    run, initial = fit(config), DQNModule(config).state_dict()
    moves = [w - initial[k] for k, w in checkpoint(run)["state_dict"].items() if "online" in k]
    assert torch.nn.utils.get_total_norm(moves).item() == pytest.approx(0.01, rel=1e-3)
    assert read_metrics(run)[-1]["train/grad_norm"] > 0.1


def without_a_trainer(module):
    optimizer = module.configure_optimizers()
    module.optimizers, module.manual_backward = lambda: optimizer, torch.Tensor.backward
    return module


def test_importance_weights_scale_each_transitions_loss():
    module = DQNModule(cartpole({"replay.prioritized": True, "model.loss": "squared"}))
    states, zeros = torch.randn(2, 4), torch.zeros(2)
    batch = Batch(states, zeros.long(), zeros + 5, zeros, states, torch.tensor([1.0, 0.25]))
    errors = 5 - module(states)[:, 0]
    loss = without_a_trainer(module).training_step(batch, 0)
    torch.testing.assert_close(loss, (errors[0] ** 2 + errors[1] ** 2 / 4) / 2)


@pytest.mark.parametrize("keys", [{"model.network": "nature"}, RAINBOW])
def test_the_update_is_one_static_graph_with_the_same_numbers(keys):
    module = DQNModule(atari(keys))
    torch.compiler.reset()
    compiled = torch.compile(module.objective, fullgraph=True, dynamic=False, backend="aot_eager")
    screens, half = torch.randint(256, (2, 8, 4, 84, 84), dtype=torch.uint8), torch.full((8,), 0.5)
    batch = Batch(screens[0], half.long(), half, half, screens[1], half)
    weights = list(module.online.parameters())
    ours, graphs = (
        torch.autograd.grad(f(module.online, module.target, batch).losses.mean(), weights)
        for f in (module.objective, compiled)
    )
    torch.testing.assert_close(ours, graphs, atol=1e-5, rtol=1e-3)


def test_an_update_never_reads_from_the_device():
    """A meta tensor has no values, so any `.item()` or branch on one raises."""
    module = DQNModule(atari(RAINBOW, {"optimizer": {"name": "rmsprop", "max_grad_norm": 10}})).to(
        "meta"
    )
    without_a_trainer(module)
    screens, ones = torch.zeros(8, 4, 84, 84, dtype=torch.uint8), torch.ones(8)
    batch = Batch(screens, ones.long(), ones, ones, screens, ones)
    assert module.training_step(module.transfer_batch_to_device(batch, module.device, 0), 0).is_meta


def test_bfloat16_trains_near_float32_and_auto_looks_first(monkeypatch):
    monkeypatch.setenv("DQN_PL_KERNELS", "0")  # they compute in float32
    runs = {}
    for native in False, True:
        monkeypatch.setattr("dqn_pl.training.hardware.native_bfloat16", lambda _, has=native: has)
        run = fit(atari({"trainer.precision": "auto", "total_steps": 60, "run_dir": str(native)}))
        assert "precision: auto" in (run / "config.yaml").read_text()
        runs[summary(run)["precision"]] = read_metrics(run)[-1]["train/q_mean"]
    assert runs["bf16-mixed"] != runs["32-true"] == pytest.approx(runs["bf16-mixed"], abs=0.03)
