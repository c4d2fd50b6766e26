"""The agents after Rainbow, against worked numbers and plain loops written from their papers."""

import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from helpers import assert_same_run, atari, cartpole, checkpoint, random_actor, summary
from torch import tensor
from toys import callback

from dqn_pl import DQNModule, fit, load_agent, load_config
from dqn_pl.algorithm.objectives.augmented import Augmented, augment, shift
from dqn_pl.algorithm.parts import build_objective
from dqn_pl.algorithm.rollouts import lambda_returns
from dqn_pl.envs import make_env
from dqn_pl.envs.spec import Spec
from dqn_pl.networks.losses import quantile_regression
from dqn_pl.replay import Batch
from dqn_pl.support.errors import InputError
from dqn_pl.training import resources

QUANTILE = {"model": {"head": "quantile", "quantiles": 5}}
IMPLICIT = {"model": {"head": "implicit_quantile", "quantiles": 5, "cosines": 8}}
MUNCHAUSEN = {"model.munchausen": True}
ROLLOUTS = {
    "model.target_network": False,
    "replay": {"enabled": False, "warmup_steps": 0, "n_step": 1, "rollout_steps": 8},
}


def random_batch(masks=None):
    generator = torch.Generator().manual_seed(0)
    states, rewards = torch.randn(2, 4, 4, generator=generator), tensor([1.0, 0, -1, 3])
    discounts, actions = tensor([0.9, 0, 0.9, 0.5]), tensor([0, 1, 1, 0])
    return Batch(states[0], actions, rewards, discounts, states[1], torch.ones(4), masks, masks)


def module_with_another_target(*keys):
    module, generator = DQNModule(cartpole(*keys)), torch.Generator().manual_seed(1)
    for weight in module.target.parameters():
        weight.add_(0.1 * torch.randn(weight.shape, generator=generator))
    return module


def huber(error):
    return error**2 / 2 if abs(error) <= 1 else abs(error) - 0.5


@pytest.mark.parametrize(("threshold", "expected"), [(0, 2.0), (2, 2.5)])
def test_the_quantile_loss_on_worked_numbers(threshold, expected):
    arguments = tensor([[-1.0, 3]]), tensor([[0.2, 0.7]]), tensor([[-3.0, 4, 2]])
    assert quantile_regression(*arguments, threshold).item() == pytest.approx(expected)


@pytest.mark.parametrize("keys", [QUANTILE, IMPLICIT])
def test_quantile_objectives_equal_a_plain_loop(keys):
    module, batch = module_with_another_target(keys), random_batch()
    module.begin_update()
    before = module.noise.get_state()
    losses = module.objective(module.online, module.target, batch).losses
    module.noise.set_state(before)
    ahead = module.target.outputs(batch.next_observations).values
    values, levels = module.online.outputs(batch.observations)
    if keys is QUANTILE:
        assert levels[0].tolist() == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9])
    else:
        assert len(levels.unique()) == 20
    for b, (a, r, discount) in enumerate(zip(*batch[1:4], strict=True)):
        targets = r + discount * ahead[b, ahead[b].mean(1).argmax()]
        expected = sum(
            abs(level - float(y < theta)) * huber(y - theta) / 5
            for theta, level in zip(values[b, a], levels[b], strict=True)
            for y in targets
        )
        assert losses[b].item() == pytest.approx(expected.item(), rel=1e-5)


def test_an_implicit_quantile_is_the_head_of_features_times_embedded_cosines():
    network, states = DQNModule(cartpole(IMPLICIT)).online, random_batch().observations
    network.resample_noise(torch.Generator())
    values, levels = network.outputs(states)
    cosines = tensor([math.cos(math.pi * i * levels[2, 3]) for i in range(1, 9)])
    expected = network.head.layers((states[2] * network.head.embedding(cosines))[None])
    torch.testing.assert_close(values[2, :, 3], expected.flatten())


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("from_online", [False, True])
def test_munchausen_equals_a_plain_loop(masked, from_online):
    masks = tensor([[True, False], [True, True], [False, True], [True, True]]) if masked else None
    module = module_with_another_target(
        MUNCHAUSEN, {"model.munchausen_floor": -0.1, "model.munchausen_online": from_online}
    )
    batch, bonuses = random_batch(masks), []
    errors = module.objective(module.online, module.target, batch).errors
    for b, (s, a, r, discount, s2) in enumerate(zip(*batch[:5], strict=True)):
        allowed = [i for i in range(2) if not masked or masks[b, i]]
        q, q2 = (
            (module.online if from_online else module.target)(s[None])[0].tolist(),
            module.target(s2[None])[0].tolist(),
        )
        pi, pi2 = (
            {
                i: math.exp(v[i] / 0.03) / sum(math.exp(v[j] / 0.03) for j in allowed)
                for i in allowed
            }
            for v in (q, q2)
        )
        bonuses.append(max(-0.1, 0.03 * math.log(pi[int(a)])))
        soft = sum(p * (q2[i] - 0.03 * math.log(p)) for i, p in pi2.items())
        expected = r + 0.9 * bonuses[-1] + discount * soft - module(s[None])[0, a]
        assert errors[b].item() == pytest.approx(expected.item(), abs=1e-5)
    assert masked or from_online or min(bonuses) == -0.1 < max(bonuses)


@pytest.mark.parametrize("keys", [{}, {"model.head": "categorical"}, QUANTILE, IMPLICIT])
def test_a_heads_value_under_a_policy_is_the_mean_of_its_q_values(keys):
    network, policy = DQNModule(cartpole(keys)).online, tensor([[0.25, 0.75], [1, 0]] * 2)
    outputs, head = network.outputs(random_batch().observations), network.head
    expected = (policy * head.q_values(outputs)).sum(1, keepdim=True)
    torch.testing.assert_close(head.q_values(head.under_policy(outputs, policy)), expected)


@pytest.mark.parametrize("double", [False, True])
def test_an_illegal_action_is_never_the_next_one(double):
    module = module_with_another_target({"model.double": double})
    for action in 0, 1:
        batch = random_batch(torch.eye(2, dtype=bool)[[action] * 4])
        result = module.objective(module.online, module.target, batch)
        ahead = module.target(batch.next_observations)[:, action]
        q = module.online(batch.observations)[range(4), batch.actions].detach()
        expected = batch.rewards + batch.discounts * ahead - q
        torch.testing.assert_close(result.errors.detach(), expected)


def test_lambda_returns_on_worked_numbers():
    rewards, discounts = tensor([-1.3, -1.3, 2.3]), tensor([0, 0.89, 0.85])
    returns = lambda_returns(rewards, discounts, tensor([2.2, 0.2, 2.2]), torch.full((3,), 0.75))
    assert (returns - tensor([1.1, 1.1, 3.1])).tolist() == pytest.approx([-2.4, 0.427975, 1.07])


@pytest.mark.parametrize("frames", [5, 500])  # episodes end by a time limit, or by falling
def test_rollouts_equal_a_plain_loop_and_each_epoch_holds_every_step_once(frames):
    config = cartpole(ROLLOUTS, {"env.max_game_frames": frames, "replay.rollout_steps": 24})
    module = DQNModule(config)
    rollouts = module.build_experience()
    actor = random_actor([make_env(config.env, seed) for seed in (0, 1)], rollouts)
    for steps in 48, 96:
        played = []
        for _ in range(24):
            states = [env.observation for env in actor.envs]
            rollouts.store(moves := actor.act(epsilon=1.0))
            played.append([(state, move.step) for state, move in zip(states, moves, strict=True)])
        assert any(step.ends_game for row in played for _, step in row)
        expected = {}
        for trajectory in zip(*played, strict=True):
            following = None
            for state, step in reversed(trajectory):
                value = module.policy(step.frame[None]).max()
                if following is not None and not step.truncated:
                    value = 0.35 * value + 0.65 * following
                following = expected[state.tobytes()] = 1 + 0.99 * value * (not step.game_over)
        assert (rollouts.updates_due(steps - 1), rollouts.updates_due(steps)) == (
            steps / 4 - 12,
            steps / 4,
        )
        epochs = [[rollouts.sample(steps) for _ in range(6)] for _ in range(2)]
        for batches in epochs:
            pairs = [pair for b in batches for pair in zip(b.observations, b.rewards, strict=True)]
            assert {s.numpy().tobytes(): g.item() for s, g in pairs} == pytest.approx(expected)
            assert not any(batch.discounts.any() for batch in batches)
        assert not torch.equal(epochs[0][0].rewards, epochs[1][0].rewards)


def test_a_shift_is_a_crop_of_the_screen_padded_with_its_edge():
    screens = torch.arange(2 * 3 * 10 * 12.0).view(2, 3, 10, 12)
    padded = tensor(np.pad(screens, [(0, 0), (0, 0), (4, 4), (4, 4)], "edge"))
    expected = torch.stack([padded[0, :, 0:10, 7:19], padded[1, :, 8:18, 4:16]])
    assert torch.equal(shift(screens, tensor([[-4, 3], [4, 0]])), expected)


def test_augmentation_takes_every_shift_and_at_most_a_tenth_of_the_intensity():
    dots = torch.zeros(2000, 2, 9, 9, dtype=torch.uint8)
    dots[:, :, 4, 4] = 100
    brightness, places = augment(dots, torch.Generator()).flatten(2).max(2)
    assert len(places.unique()) == 81 and torch.equal(*places.T) and torch.equal(*brightness.T)
    assert (brightness.min().item(), brightness.max().item()) == pytest.approx((90, 110))
    assert brightness.std().item() == pytest.approx(4.8, abs=0.3)


def test_augmentation_leaves_a_subtracted_background_in_place():
    network = DQNModule(atari({"model.center_input": True})).online
    screens = network.scaling.background.repeat(4, 1, 1, 1)
    screens[:, :, 10, 40] += 50
    batch = random_batch()._replace(observations=screens, next_observations=screens)
    seen = Augmented(lambda online, target, batch: batch, torch.Generator())(network, None, batch)
    for observations in seen.observations, seen.next_observations:
        assert network.scaling(observations).count_nonzero() == 4 * 4
        assert not network.scaling(observations)[:, :, 10, 40].all()


def test_a_small_grid_is_not_augmented():
    config = atari({"replay.augment": True})
    with pytest.raises(InputError, match=r"shape \(10, 10\)"):
        build_objective(config, Spec((10, 10), 4, ("NOOP",)), None, torch.Generator())


def test_every_update_from_a_rollout_is_in_training_mode(monkeypatch):
    modes, objective = [], DQNModule.objective

    def watched(module, *arguments):
        modes.append(module.online.training)
        return objective(module, *arguments)

    monkeypatch.setattr(DQNModule, "objective", watched)
    fit(cartpole(ROLLOUTS, {"total_steps": 32}))
    assert modes and all(modes)


def test_a_rollout_that_memory_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 400e6)
    with pytest.raises(InputError, match="A rollout of 800,000 steps needs"):
        fit("pqn", {"env.num_envs": 8, "replay.rollout_steps": 100_000})


def test_drqs_target_is_always_its_online_network():
    short = {
        "total_steps": 26,
        "replay": {"warmup_steps": 20, "capacity": 50, "batch_size": 4},
        "eval.final_games": 0,
        "wandb.mode": "disabled",
    }
    without = {"model": {"double": False, "target_network": False}}
    recipe, shorter = (checkpoint(fit("drq", short, keys))["state_dict"] for keys in ({}, without))
    assert shorter and all(torch.equal(weight, recipe[name]) for name, weight in shorter.items())


class Lottery(gymnasium.Env):
    """One draw an episode, uniform from 0 to 1."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.random(), True, False, {}


gymnasium.register("Lottery-v0", Lottery)


@pytest.mark.parametrize("head", ["quantile", "implicit_quantile"])
def test_quantile_heads_recover_a_known_distribution(head):
    keys = {
        "total_steps": 1200,
        "env.id": "Lottery-v0",
        "model": {"head": head, "quantiles": 5, "quantile_huber_threshold": 0},
        "optimizer": {"lr": 0.01, "lr_anneal_steps": 1200},
        "replay": {"capacity": 1200, "batch_size": 128},
        "eval": {"every_steps": None, "final_games": 0},
    }
    torso = {"model": {"network": {"class_path": "toys.Torso"}, "layer_norm": False}}
    network = load_agent(fit(cartpole(keys, torso)), trust_code=True).network
    quantiles = network.outputs(torch.ones(1, 1)).values.flatten()
    np.testing.assert_allclose(quantiles, [0.1, 0.3, 0.5, 0.7, 0.9], atol=0.06)


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (cartpole, [QUANTILE, {"model.double": True, "replay.prioritized": True}]),
        (cartpole, [IMPLICIT, MUNCHAUSEN, {"model": {"noisy": True, "dueling": True}}]),
        (cartpole, [ROLLOUTS, {"optimizer.name": "torch.optim.RAdam"}]),
        (atari, [{"replay.augment": True, "total_steps": 120}]),
    ],
)
def test_they_resume_bit_for_bit(make, keys):
    with pytest.raises(KeyboardInterrupt):
        fit(make(*keys), {"run_dir": "broken"}, callback("SignalAt", step=102))
    assert_same_run(fit(make(*keys), {"run_dir": "broken"}), fit(make(*keys)))


@pytest.mark.parametrize("recipe", ["qr_dqn", "iqn", "munchausen", "der", "drq", "pqn"])
def test_each_recipe_trains_and_is_recorded_from_the_command_line(cli, recipe):
    short = "--total_steps 24 --eval.final_games 1 --eval.max_game_frames 40 --replay.batch_size 4"
    pqn = "--env.num_envs 2 --replay.rollout_steps 4 --replay.update_every_steps 4"
    own = pqn if recipe == "pqn" else "--replay.warmup_steps 20 --replay.capacity 50"
    words = f"{short} {own} --wandb.mode disabled --run_dir run".split()
    assert cli("fit", "--config", recipe, *words)[0] == 0
    assert summary("run")["updates"] > 0
    assert cli("play", "run", "--out", "agent.gif")[0] == 0 and Path("agent.gif").stat().st_size


@pytest.mark.parametrize(
    "keys",
    [{"head": "implicit_quantile", "network": "impala"}, {"head": "quantile", "network": "pqn"}],
)
def test_they_export_to_onnx(cli, keys):
    import onnxruntime

    run = fit(atari({"model": keys, "total_steps": 2, "eval.final_games": 0}))
    assert cli("export", run, "--out", "a.onnx")[0] == 0
    screens = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    (q,) = onnxruntime.InferenceSession("a.onnx").run(None, {"observations": screens})
    np.testing.assert_allclose(q, load_agent(run).q_values(screens), atol=1e-4)


def test_the_impala_torso_equals_a_plain_loop():
    network = DQNModule(load_config({"model.network": "impala"})).online
    layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [layer.out_channels for layer in layers] == [16] * 5 + [32] * 10
    maps = screens = torch.rand(2, 4, 84, 84, generator=torch.Generator().manual_seed(0))
    for first, *others in (layers[start : start + 5] for start in (0, 5, 10)):
        maps = torch.max_pool2d(first(maps), 3, stride=2, padding=1)
        for inner, outer in others[:2], others[2:]:
            maps = maps + outer(inner(maps.relu()).relu())
    torch.testing.assert_close(network.torso(screens), maps.relu().permute(0, 2, 3, 1).flatten(1))
    assert network.head.layers.hidden[0].weight.shape == (256, 32 * 11 * 11)


@pytest.mark.parametrize(
    ("recipe", "keys", "reason"),
    [
        ("munchausen", {"model.double": True}, "picks no next action"),
        ("qr_dqn", {"model.loss": "squared"}, "cannot train quantiles"),
        ("nature2015", {"model.quantiles": 5}, "needs model.head"),
        ("pqn", {"model.target_network": True}, "online network"),
        ("pqn", {"model.head": "categorical"}, "not a distribution"),
        ("pqn", {"replay.n_step": 3}, "trace_decay"),
        ("pqn", {"replay.prioritized": True}, "needs replay.enabled"),
        ("pqn", {"replay.batch_size": 100}, "must divide a rollout"),
        ("cartpole", {"replay.augment": True}, "screens of at least 36"),
        ("qr_dqn", {"model.cosines": 8}, "needs model.head implicit_quantile"),
        ("der", {"model.quantile_huber_threshold": 0}, "needs model.head quantile"),
        ("nature2015", {"model.munchausen_scale": 0.5}, "needs model.munchausen"),
        ("nature2015", {"replay.trace_decay": 0.5}, "needs replay.rollout_steps"),
    ],
)
def test_a_combination_without_meaning_is_refused_with_the_reason(recipe, keys, reason):
    with pytest.raises(ValueError, match=reason):
        fit(recipe, keys)
