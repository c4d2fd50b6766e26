"""What a user can replace: the source of batches, its sampler and the memory's cell."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import ROOT, assert_same_run, cartpole, same_weights, summary
from toys import callback

from dqn_pl import (
    Batch,
    DQNModule,
    Experience,
    Replay,
    Sampler,
    Step,
    evaluate,
    fit,
    load_agent,
    load_config,
)
from dqn_pl.envs import make_env
from dqn_pl.envs.spec import Spec
from dqn_pl.replay import WindowReplay, columns, frames
from dqn_pl.sweep.definition import Sweep

NUMBERS = Spec((1,), 1, ("0", "1"))  # each frame is one number


def named(kind, **init_args):
    return {"class_path": f"{__name__}.{kind.__name__}", "init_args": init_args}


def resumed_and_unbroken(config, step):
    with pytest.raises(KeyboardInterrupt):
        fit(config, {"run_dir": "broken"}, callback("SignalAt", step=step))
    assert_same_run(run := fit(config, {"run_dir": "broken"}), fit(config))
    return run


class ListOfSteps(Experience):
    """Written from the manual alone. It learns from the four newest steps, after every fourth."""

    def __init__(self):
        self.frames, self.rows = {}, []

    def begin_episode(self, env_index, frame):
        self.frames[env_index] = frame

    def add(self, env_index, action, step, /, **extras):
        discount = 0.0 if step.game_over else 0.9
        self.rows.append([self.frames[env_index], action, step.reward, discount, step.frame])
        self.frames[env_index] = step.frame

    def updates_due(self, steps):
        return steps // 4

    def sample(self, steps):
        assert steps == len(self.rows)
        seen, actions, rewards, discounts, reached = zip(*self.rows[-4:], strict=True)
        floats = [torch.tensor(np.float32(part)) for part in (seen, rewards, discounts, reached)]
        return Batch(floats[0], torch.tensor(actions), *floats[1:], weights=torch.ones(4))

    def state_dict(self):
        return {"frames": self.frames, "rows": self.rows}

    def load_state_dict(self, state):
        assert isinstance(state["rows"][0][0], np.ndarray)
        self.frames, self.rows = state["frames"], state["rows"]


class Listing(DQNModule):
    def build_experience(self):
        return ListOfSteps()


def test_a_users_experience_is_learned_from_and_its_list_of_arrays_comes_back():
    config = cartpole({"model.class_path": f"{__name__}.Listing", "total_steps": 100})
    assert summary(resumed_and_unbroken(config, step=50))["updates"] == 25


class LargestErrorAgain(Sampler):
    """Each batch repeats the transition that the last one fitted worst."""

    def __init__(self, config, copies):
        super().__init__(config)
        self.copies, self.worst = copies, -1

    def draw(self, stored, steps):
        indices, weights = super().draw(stored, steps)
        if self.worst in stored:
            indices[: self.copies] = self.worst
        return indices, weights

    def update(self, indices, errors):
        self.worst = int(indices[np.abs(errors).argmax()])

    def state_dict(self):
        return super().state_dict() | {"worst": self.worst}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.worst = state["worst"]


class OffByOne(Sampler):
    def draw(self, stored, steps):
        return [stored.stop] * 8, [1] * 8


def test_a_users_sampler_is_named_by_a_key_hears_the_errors_and_resumes_exactly():
    def config(**keys):
        return cartpole({"total_steps": 120, "replay.sampler": named(LargestErrorAgain, **keys)})

    plain = fit(cartpole({"total_steps": 120}))
    assert same_weights(fit(config(copies=0)), plain)
    assert not same_weights(resumed_and_unbroken(config(copies=2), step=90), plain)


@pytest.mark.parametrize(
    ("sampler", "message"), [(OffByOne, "Replay holds the indices"), (Listing, "subclass")]
)
def test_a_wrong_sampler_is_refused(sampler, message):
    with pytest.raises(ValueError, match=message):
        fit(cartpole({"replay.sampler": named(sampler)}))


def test_plain_replay_refuses_the_keys_of_other_batches():
    with pytest.raises(ValueError, match=r"gives no batches for replay\.sequence_steps"):
        Replay(cartpole({"replay.sequence_steps": 2}), NUMBERS)


def play(replay, env_index, first, length):
    replay.begin_episode(env_index, np.float32([first]))
    for number in range(first + 1, first + length + 1):
        replay.add(env_index, 0, Step(np.float32([number]), 1.0, number == first + length))


def test_frames_are_kept_for_an_episode_that_many_others_have_overtaken(monkeypatch):
    for module in frames, columns:
        monkeypatch.setattr(module, "CHUNK_FRAMES", 4)
    replay = Replay(cartpole({"replay": {"capacity": 60, "n_step": 1}}), NUMBERS)
    replay.begin_episode(1, np.float32([-1]))
    for burst in range(1, 20):
        for _ in range(20):
            play(replay, 0, first=0, length=1)
        replay.add(1, 0, Step(np.float32([-1 - burst]), 0.0))
        batch = replay.transitions(np.array(replay.stored))
        assert ((batch.next_observations - batch.observations).abs() == 1).all()


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("lengths", [[9], [5, 1, 3]])
def test_offline_every_step_of_the_data_is_learned_from(prioritized, lengths):
    keys = {"sequence_steps": 3, "burn_in_steps": 2, "n_step": 2, "prioritized": prioritized}
    config = cartpole({"replay": keys})
    offline = config.replay.model_copy(update={"offline": True, "capacity": 8})
    replay = WindowReplay(config.model_copy(update={"replay": offline}), NUMBERS)
    replay.reserve(9)
    expected = set()
    for episode, length in enumerate(lengths):
        play(replay, 0, first := 100 * episode, length)
        expected |= {(first + t, first + min(t + 2, length)) for t in range(length)}
    restored = WindowReplay(config.model_copy(update={"replay": offline}), NUMBERS)
    restored.load_state_dict(replay.state_dict())
    learned = set()
    for _ in range(10):
        windows = restored.sample(0)
        batch = windows.transitions(*windows.learned.nonzero(as_tuple=True))
        pairs = torch.cat([batch.observations, batch.next_observations], 1)
        learned |= set(map(tuple, pairs.tolist()))
    assert learned == expected


class Shelf(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (5, 5, 3), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]),
    )

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.step(0)[0], {}

    def step(self, action):
        Shelf.shown = self.observation_space.sample()
        return Shelf.shown, 0.0, False, False, {}


gymnasium.register("Shelf-v0", Shelf)


@pytest.mark.parametrize("stack", [1, 2])
def test_an_observations_parts_are_taken_out_and_put_back(stack):
    env = make_env(cartpole({"env": {"id": "Shelf-v0", "frame_stack": stack}}).env, 0)
    env.reset()
    frame, spec = env.step(0).frame, env.spec
    parts = spec.split(frame)
    assert np.array_equal(parts["picture"], Shelf.shown["picture"].transpose(2, 0, 1))
    assert parts["pair"][0].argmax() == Shelf.shown["pair"][0]
    assert np.array_equal(spec.join(parts), frame)

    batch = torch.from_numpy(np.stack([env.observation] * 2))
    parts = spec.split(batch)
    assert parts["picture"].shape == (2, 3 * stack, 5, 5) and torch.equal(spec.join(parts), batch)
    assert np.array_equal(parts["pair"][1][0, -2:], Shelf.shown["pair"][1])
    edited = spec.split(spec.join(parts | {"picture": 0 * parts["picture"]}))
    assert not edited["picture"].any() and torch.equal(edited["pair"][1], parts["pair"][1])
    for wrong in {"pair": parts["pair"]}, parts | {"picture": parts["picture"][0]}:
        with pytest.raises(ValueError, match="join needs"):
            spec.join(wrong)
    with pytest.raises(ValueError, match="a Dict or a Tuple"):
        NUMBERS.split(frame)


def test_the_hindsight_example_solves_what_dqn_does_not_and_resumes_exactly():
    flags = [{"env.kwargs.bits": 10}, {"total_steps": 2400}, {"wandb.mode": "disabled"}]
    (_, plain), (_, hindsight) = Sweep(ROOT / "examples/hindsight.yaml", flags).cells
    small = {
        "replay": {"warmup_steps": 200, "batch_size": 64},
        "optimizer.lr": 3e-3,
        "model.target_sync_steps": 50,
        "eval": {"every_steps": None, "final_games": 20},
    }
    rates = [summary(fit(each, small))["final_success_rate"] for each in (plain, hindsight)]
    assert rates[0] < 0.2 and rates[1] > 0.7
    brief = {"total_steps": 300, "replay": {"capacity": 400}}
    resumed_and_unbroken(load_config(hindsight, small, brief), step=252)


class Trace(torch.nn.Module):
    """A decaying average, with a count of steps after it in the state."""

    def __init__(self, input_size, hidden_size, decay):
        super().__init__()
        self.layer, self.decay = torch.nn.Linear(input_size, hidden_size), decay
        self.state_width = hidden_size + 1

    def forward(self, inputs, state):
        average = self.decay * state[:, :-1] + self.layer(inputs)
        return torch.cat([average, state[:, -1:] + 1], 1)


class TwoResults(Trace):
    def forward(self, inputs, state):
        return inputs, state


def test_a_users_memory_cell_is_trained_resumed_and_loaded():
    windows = {"replay": {"sequence_steps": 3, "capacity": 90}, "total_steps": 100}
    config = cartpole(windows, {"model": {"memory": named(Trace, decay=0.5), "memory_width": 8}})
    agent = load_agent(resumed_and_unbroken(config, step=70), trust_code=True)
    first = DQNModule(config).online.memory.cell.layer.weight
    assert not torch.equal(agent.network.memory.cell.layer.weight, first)
    _, state = agent.network.step(torch.zeros(1, 4), torch.ones(1, 9))
    assert state[0, -1] == 2 and evaluate(agent, games=1).mean > 0
    with pytest.raises(ValueError, match="should return its next state"):
        fit(config, {"model.memory": named(TwoResults, decay=0.5)})
    torch_cell = cartpole(windows, {"model.memory.class_path": "torch.nn.GRUCell"})
    assert same_weights(fit(torch_cell), fit(cartpole(windows, {"model.memory": "gru"})))
