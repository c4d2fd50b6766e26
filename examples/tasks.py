"""Three small tasks on which plain DQN fails. The first two follow bsuite (Osband et al. 2020)."""

import gymnasium
import numpy as np
from gymnasium import spaces


class MemoryChain(gymnasium.Env):
    """A bit is shown at the first step and asked for at the last. Right pays 1, and wrong -1."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, length: int = 20) -> None:
        self.length = length

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.time, self.bit = 0, int(self.np_random.integers(2))
        return np.float32([1, 2 * self.bit - 1]), {}

    def step(self, action: int) -> tuple:
        self.time += 1
        over = self.time == self.length
        reward = (1.0 if action == self.bit else -1.0) if over else 0.0
        return np.float32([1 - self.time / self.length, 0]), reward, over, False, {}


class DeepSea(gymnasium.Env):
    """A diver sinks a row at each step. Going right costs a little, and always going right pays 1.

    Which action goes right differs from cell to cell, so luck succeeds once in 2^size episodes.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, size: int = 14) -> None:
        self.size, self.observation_space = size, spaces.Discrete((size + 1) ** 2)
        self.right = np.random.default_rng(0).integers(2, size=(size, size))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.row = self.column = 0
        return 0, {}

    def step(self, action: int) -> tuple:
        goes_right = action == self.right[self.row, self.column]
        self.row, self.column = self.row + 1, max(0, self.column + (1 if goes_right else -1))
        found = self.column == self.size
        reward = found - goes_right * 0.01 / self.size
        cell = self.row * (self.size + 1) + self.column
        return cell, reward, self.row == self.size, False, {"is_success": found}


def cartpole_without_velocities(render_mode: str | None = None) -> gymnasium.Env:
    """The cart's place and the pole's angle, each over the value at which an episode ends."""
    env = gymnasium.make("CartPole-v1", render_mode=render_mode).unwrapped
    limits = np.float32([env.x_threshold, env.theta_threshold_radians])
    return gymnasium.wrappers.TransformObservation(
        env, lambda seen: seen[::2] / limits, spaces.Box(-2, 2, (2,))
    )


gymnasium.register("MemoryChain-v0", MemoryChain)
gymnasium.register("DeepSea-v0", DeepSea)
gymnasium.register("BlindCartPole-v0", cartpole_without_velocities, max_episode_steps=500)
