"""Hindsight experience replay (Andrychowicz et al. 2017, arXiv 1707.01495), on flipping bits.

An episode that missed its goal still reached other patterns, so each of its steps is stored again
as if one of those had been the goal. `dqn-pl sweep --config examples/hindsight.yaml` runs it.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import dqn_pl


class FlipBits(gymnasium.Env):
    """Each action flips a bit. A step pays -1 until the bits match the goal."""

    def __init__(self, bits: int = 15) -> None:
        pattern = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(bits=pattern, goal=pattern)
        self.action_space, self.size = spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.time, (self.bits, self.goal) = 0, self.np_random.integers(2, size=(2, self.size))
        return {"bits": self.bits, "goal": self.goal}, {}

    def step(self, action: int) -> tuple:
        self.time, self.bits = self.time + 1, self.bits ^ (np.arange(self.size) == action)
        won = np.array_equal(self.bits, self.goal)
        seen = {"bits": self.bits, "goal": self.goal}
        return seen, won - 1.0, won, self.time == self.size, {"is_success": won}


class HindsightReplay(dqn_pl.Replay):
    def __init__(self, config: Any, spec: Any, goals: int) -> None:
        super().__init__(config, spec)
        self.goals, self.episodes = goals, {}  # each environment's frames and actions so far

    def begin_episode(self, env_index: int, frame: np.ndarray) -> None:
        super().begin_episode(env_index, frame)
        self.episodes[env_index] = [frame], []

    def add(self, env_index: int, action: int, step: dqn_pl.Step, /, **extras: Any) -> None:
        super().add(env_index, action, step, **extras)
        frames, actions = self.episodes[env_index]
        frames.append(step.frame)
        actions.append(action)
        if step.game_over or step.truncated:
            self.relabel(env_index, self.spec.split(np.stack(frames))["bits"], actions)

    def relabel(self, env_index: int, bits: np.ndarray, actions: list[int]) -> None:
        """Stores each step as an episode of its own, whose goal is a pattern that came later."""
        for time, action in enumerate(actions):
            for goal in bits[np.random.randint(time + 1, len(bits), self.goals)]:
                before = self.spec.join({"bits": bits[time], "goal": goal})
                after = self.spec.join({"bits": bits[time + 1], "goal": goal})
                won = np.array_equal(bits[time + 1], goal)
                step = dqn_pl.Step(after, won - 1.0, game_over=won, truncated=not won)
                super().begin_episode(env_index, before)
                super().add(env_index, action, step)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"episodes": self.episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.episodes = state["episodes"]


class Hindsight(dqn_pl.DQNModule):
    only_changes_learning = True

    def __init__(self, config: Any, goals: int = 4) -> None:
        super().__init__(config)
        if config.env.frame_stack > 1:
            raise ValueError("Hindsight stores single steps, so env.frame_stack must be 1.")
        self.goals = goals

    def build_experience(self) -> dqn_pl.Experience:
        return HindsightReplay(self.config, self.spec, self.goals)


gymnasium.register("FlipBits-v0", FlipBits)
