"""Small environments that are not Atari. `define` registers one for a test."""

import itertools

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

_NUMBERS = itertools.count()

QUICK = {
    "total_steps": 500,
    "model.mlp_hidden": [32],
    "model.target_sync_steps": 20,
    "optimizer.lr": 3e-3,
    "replay": {"warmup_steps": 100, "capacity": 2000, "batch_size": 16, "n_step": 1},
    "epsilon.anneal_steps": 300,
    "eval": {"every_steps": None, "final_games": 0},
    "wandb.mode": "disabled",
}


class Cue(gymnasium.Env):
    """One choice an episode. The observation shows which action pays."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(self, prize=1.0, render_mode=None):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.draw(), self.info()

    def step(self, action):
        assert action in self.action_space
        return self.draw(), self.pay(action), True, False, self.info()

    def draw(self):
        return np.eye(2, dtype=np.float32)[self.cue]

    def info(self):
        return {}

    def pay(self, action):
        return self.prize * (action - self.action_space.start == self.cue)

    def render(self):
        return np.full((10, 10, 3), self.cue / 2)


def define(base=Cue, **members):
    """The config keys of a subclass with these members, registered under a new id."""
    name = f"Own{next(_NUMBERS)}-v0"
    gymnasium.register(name, type(name, (base,), members), max_episode_steps=50)
    return {"env.id": name}


def showing(space, first, second):
    """A `Cue` whose two observations are these."""
    return define(observation_space=space, draw=lambda self: (first, second)[self.cue])


# Its two readings look alike to a network, unless they are normalised.
GAUGE = showing(Box(-np.inf, np.inf, (1,)), np.float32([500]), np.float32([520]))
NORMALISE = {"env.wrappers": ["gymnasium.wrappers.NormalizeObservation"]}


def marked(shape, dtype, at, values, fill=0):
    """Two arrays that differ only at one place."""
    arrays = np.full((2, *shape), fill, dtype)
    for array, value in zip(arrays, values, strict=True):
        array[at] = value
    return arrays


class Doors(gymnasium.Env):
    """Action 0 leads to a room where the prize of 10 is forbidden, and only 1 can be had.

    Action 1 pays 3 at once. Half of the episodes begin in the room with the prize allowed, and it
    looks the same then, so only a masked target tells that action 1 is the better.
    """

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.mask = int(self.np_random.integers(2)), np.ones(2, np.int8)
        return self.show()

    def step(self, action):
        assert self.mask[action], "illegal action"
        reward, over = [[0, 3], [1, 10]][self.room][action], bool(self.room or action)
        self.room, self.mask = 1, np.array([not over, 0], np.int8)
        observation, info = self.show()
        return observation, reward, over, False, info

    def show(self):
        return self.room, {"action_mask": self.mask}


class Curriculum(gymnasium.RewardWrapper):
    """Its rewards depend on all the episodes before."""

    def __init__(self, env, growth):
        super().__init__(env)
        self.growth, self.visits, self.rng = growth, {}, np.random.default_rng(0)

    def reward(self, reward):
        key = (int(self.rng.integers(3)),)
        self.visits[key] = self.visits.get(key, 0) + 1
        return reward + self.growth * self.visits[key]


class Stripes(gymnasium.Env):
    """Release 1.0 made tests/fixtures/gymnasium-1/image on this, so it must never change."""

    observation_space, action_space = Box(0, 255, (4, 30, 40), np.uint8), Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(5)[0], {}

    def step(self, action):
        image = np.zeros((4, 30, 40), np.uint8)
        image[:, self.np_random.integers(30)] = self.np_random.integers(256, size=(4, 1))
        return image, 3.0 * (action - 5.5), False, False, {}


gymnasium.register("Stripes-v0", Stripes, max_episode_steps=30)
