"""Windows of steps against a plain list, and the recurrent update against its equations."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import RAINBOW, assert_same_run, atari, cartpole, random_actor
from toys import callback

from dqn_pl import DQNModule, evaluate, fit, load_agent
from dqn_pl.envs import make_envs

WINDOWS = {"replay": {"sequence_steps": 4, "burn_in_steps": 2, "n_step": 2, "capacity": 90}}
MEMORY = {"model": {"memory": "lstm", "memory_width": 8}}


def played(config, module, steps):
    """Yields replay after each step, with a list for each environment of all that it showed."""
    envs, replay = make_envs(config.env, [0, 1], 0), module.build_experience()
    actor = random_actor(envs, replay)
    tapes = [[] for _ in envs]
    for time in range(steps):
        seen = [(env.observation, not env.actions) for env in envs]
        taken = [
            s._replace(extras={"memory": np.full(16, time / 99, np.float32)})
            for s in actor.act(1.0)
        ]
        replay.store(taken)
        for tape, (observation, starts), one in zip(tapes, seen, taken, strict=True):
            tape.append((observation, one.action, starts, time, one.step))
            if one.finished:
                tape.append((one.step.frame, None, False, None, None))
        if replay.updates_due(2 * time):
            yield replay, tapes


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("cap", [3, 500])
def test_windows_equal_those_cut_from_a_list(prioritized, cap):
    config = cartpole(WINDOWS, {"replay.prioritized": prioritized, "env.max_game_frames": cap})
    crossings = 0
    for replay, tapes in played(config, DQNModule(config), 120):
        windows = replay.sample(0)
        places = {row[0].tobytes(): (tape, at) for tape in tapes for at, row in enumerate(tape)}
        for b, observations in enumerate(windows.observations.numpy()):
            tape, at = places[observations[0].tobytes()]
            rows = tape[at : at + 8]
            assert np.array_equal(observations, [row[0] for row in rows])
            assert windows.starts[b].tolist() == [row[2] for row in rows]
            assert windows.learned[b].tolist() == [
                2 <= t < 6 and row[1] is not None for t, row in enumerate(rows)
            ]
            crossings += int(windows.starts[b, 1:].any())
            for t in windows.learned[b].nonzero().flatten().tolist():
                steps = [rows[t][4]] + [rows[t + 1][4]] * (not rows[t][4].ends_game)
                discount = 0 if steps[-1].game_over else 0.99 ** len(steps)
                assert (windows.actions[b, t], windows.next_places[b, t]) == (
                    rows[t][1],
                    t + len(steps),
                )
                assert windows.rewards[b, t] == pytest.approx([1, 1.99][len(steps) - 1])
                assert windows.discounts[b, t] == pytest.approx(discount)
                assert windows.extras["memory"][b, t, 0] == pytest.approx(rows[t][3] / 99)
    assert crossings > 20


def test_the_recurrent_update_equals_a_loop_written_from_the_equations():
    config = cartpole(WINDOWS, MEMORY, {"model.double": True, "env.max_game_frames": 7})
    module = DQNModule(config)
    for weight in module.target.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator())
    *_, (replay, _) = played(config, module, 60)
    windows = replay.sample(0)

    def unrolled(network, b):
        state, values = windows.extras["memory"][b, :1], []
        for t, observation in enumerate(windows.observations[b]):
            state = state.detach() if t == 2 else state  # no gradient reaches the burn-in
            q, state = network.step(observation[None], 0 * state if windows.starts[b, t] else state)
            values.append(q[0])
        return values

    losses, priorities = [], []
    for b in range(8):
        online, target, errors = unrolled(module.online, b), unrolled(module.target, b), []
        for t in windows.learned[b].nonzero().flatten():
            then = windows.next_places[b, t]
            y = (
                windows.rewards[b, t]
                + windows.discounts[b, t] * target[then][online[then].argmax()]
            )
            errors.append(y.detach() - online[t][windows.actions[b, t]])
        sizes = torch.stack(errors).abs()
        losses.append(torch.where(sizes < 1, sizes**2 / 2, sizes - 0.5).sum() / 4)
        priorities.append(0.9 * sizes.max() + 0.1 * sizes.mean())
    found, weights = (
        module.objective(module.online, module.target, windows),
        [*module.online.parameters()],
    )
    torch.testing.assert_close([*found], [torch.stack(losses), torch.stack(priorities)])
    ours, plain = (torch.autograd.grad(sum(each), weights) for each in (found.losses, losses))
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize("base", [cartpole, atari])
def test_an_agent_with_memory_resumes_exactly(base):
    config = base(WINDOWS, MEMORY, RAINBOW, {"total_steps": 100, "replay.batch_size": 2})
    with pytest.raises(KeyboardInterrupt):
        fit(config, {"run_dir": "broken"}, callback("SignalAt", step=70))
    assert_same_run(fit(config, {"run_dir": "broken"}), fit(config))


def test_it_remembers_in_training_in_evaluation_in_anyones_loop_and_as_onnx(cli):
    keys = {
        "env": {"id": "examples.tasks:MemoryChain-v0", "kwargs.length": 4},
        "replay": {"sequence_steps": 6, "burn_in_steps": 0, "warmup_steps": 200, "batch_size": 16},
        "epsilon.anneal_steps": 500,
    }
    run = fit(
        "recurrent", keys, {"total_steps": 1600, "optimizer.lr": 5e-3, "wandb.mode": "disabled"}
    )
    agent = load_agent(run, trust_code=True)
    assert evaluate(agent, games=20).mean == 1
    assert "next_state" in cli("export", run, "--out", "a.onnx", "--trust_code")[1]
    env, model = agent.make_env(), onnxruntime.InferenceSession("a.onnx")
    for seed in range(6):
        (observation, info), state = env.reset(seed=seed), np.zeros((1, 64), np.float32)
        for _ in range(4):
            action = agent.act(observation, info)
            q, state = model.run(None, {"observations": observation[None], "state": state})
            np.testing.assert_allclose(q[0], agent.q_values(observation), atol=1e-5)
            observation, reward, _, _, info = env.step(action)
        assert reward == 1
