"""Gymnasium's view of our environments."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from dqn_pl.envs.base import Env

GymEnv = gymnasium.Env[Any, Any]


class AtariAsGymnasium(GymEnv):
    """A step is the agent's. It shows the whole stack of frames or, to wrappers, the newest."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(self, make: Callable[[int], Env], stacked: bool, seed: int) -> None:
        self._make, self._stacked, self.emulator = make, stacked, make(seed)
        spec = self.emulator.spec
        shape = spec.observation_shape if stacked else spec.frame_shape
        low, high = (0, 255) if spec.dtype == "uint8" else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, shape, np.dtype(spec.dtype).type)
        self.action_space = spaces.Discrete(spec.num_actions)
        self.render_mode = "rgb_array"

    def _shown(self, frame: np.ndarray) -> np.ndarray:
        return np.array(self.emulator.observation if self._stacked else frame)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.emulator = self._make(seed)
        return self._shown(self.emulator.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, step = self.emulator.score, self.emulator.step(int(action))
        reward, info = self.emulator.score - before, {"life_lost": step.life_lost}
        return self._shown(step.frame), reward, step.game_over, step.truncated, info

    def render(self) -> Any:
        return self.emulator.render()

    @property
    def ale(self) -> Any:
        """The emulator itself, in which wrappers look up the lives or the RAM."""
        return vars(self.emulator)["ale"]

    def get_action_meanings(self) -> list[str]:
        return list(self.emulator.spec.action_meanings)


class OwnRewards(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Lies beneath the user's wrappers, and adds up the rewards that they may change."""

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self._total = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._total += float(np.asarray(result[1]).sum())
        return result

    def take_own_rewards(self) -> float:
        """Those since the last call."""
        total, self._total = self._total, 0.0
        return total
