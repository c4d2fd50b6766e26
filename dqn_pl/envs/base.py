"""What every environment shares: the frame stack, the score, the time limit and resuming."""

import abc
import zlib
from typing import Any, NamedTuple

import numpy as np

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs.spec import Spec
from dqn_pl.support.errors import InputError


class Step(NamedTuple):
    frame: np.ndarray
    reward: float  # after any wrappers, unclipped, and summed over the skipped frames
    game_over: bool = False
    life_lost: bool = False
    truncated: bool = False  # a time limit: the episode ends, but its last state has a value
    action_mask: np.ndarray | None = None  # of the state reached
    previous_action_mask: np.ndarray | None = None  # of the state that was left

    @property
    def ends_game(self) -> bool:
        return self.game_over or self.truncated

    def for_learning(self, config: EnvConfig) -> tuple[float, bool]:
        """The reward that the agent learns from, and whether its return ends here."""
        reward = max(-1.0, min(1.0, self.reward)) if config.clip_rewards else self.reward
        return reward, self.game_over or (self.life_lost and config.life_loss_terminal)


def missing_wrapper(name: str) -> InputError:
    return InputError(
        f"The agent needs what its wrapper {name.rpartition(' ')[0]} has learned, and this"
        " environment lacks that wrapper. Keep it in env.wrappers."
    )


def pushed(stack: list[np.ndarray], frame: np.ndarray, config: EnvConfig) -> list[np.ndarray]:
    """The stack of frames, oldest first, once this one has come. An episode's starts empty."""
    if not stack:
        padding = np.zeros_like(frame) if config.stack_padding == "zeros" else frame
        stack = [padding] * config.frame_stack
    return [*stack[1:], frame]


class Env(abc.ABC):
    """One episode at a time. Its state is how that episode began and the actions since.

    Replaying those is exact where an emulator's snapshot is not: ALE's leaves out the screen
    and the sticky previous action.
    """

    spec: Spec
    frame_in_words: str
    frames_per_second: float = 60  # for videos

    def __init__(self, config: EnvConfig, seed: int) -> None:
        self.config = config
        self.score = 0.0  # the episode's rewards so far, from beneath any wrappers
        self.success: float | None = None
        self.frames = 0
        self.was_cut_off = False  # by `max_game_frames`, at its last step
        self.actions: list[int] = []
        self.action_mask: np.ndarray | None = None  # bool [A], if the environment gives one
        self.rng = np.random.default_rng(seed)  # decides how each episode starts
        self.stack: list[np.ndarray] = []
        self._beginning: dict[str, Any] = {}

    @abc.abstractmethod
    def _start(self) -> np.ndarray:
        """Starts an episode and returns its first frame."""

    @abc.abstractmethod
    def _advance(self, action: int, frames: int) -> Step:
        """Repeats an action for `frames` or to the episode's end. Adds to `score` and `frames`."""

    @abc.abstractmethod
    def render(self) -> np.ndarray:
        """The screen in RGB."""

    def _snapshot(self) -> dict[str, Any]:
        """All that decides the next episode."""
        return {"rng": self.rng.bit_generator.state}

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        self.rng.bit_generator.state = snapshot["rng"]

    def wrapper_states(self) -> dict[str, Any]:
        """What its wrappers have learned about observations, as plain data."""
        return {}

    def teach_wrappers(self, states: dict[str, Any], frozen: bool = False) -> None:
        """They go on learning from these `wrapper_states` or, frozen, start each episode there."""
        if states:
            raise missing_wrapper(min(states))

    def note_constants(self) -> None:  # noqa: B027
        """Call before the first episode. What is still the same at a save is then left out."""

    def close(self) -> None:  # noqa: B027
        """Frees what the environment holds."""

    @property
    def observation(self) -> np.ndarray:
        frames = self.stack[0] if len(self.stack) == 1 else np.concatenate(self.stack)
        return frames.reshape(self.spec.observation_shape)

    def reset(self) -> np.ndarray:
        """Starts an episode. Returns its first frame."""
        self._beginning = self._snapshot()
        self.score, self.frames, self.actions, self.success = 0.0, 0, [], None
        frame = self._start()
        self.stack = pushed([], frame, self.config)
        return frame

    def begin_step(self, action: int) -> None:  # noqa: B027
        """Says what the next `step` will be, for an environment that can get on with it."""

    def _frames_to_play(self) -> int:
        frames, limit = self.config.frame_skip, self.config.max_game_frames
        return frames if limit is None else max(1, min(frames, limit - self.frames))

    def step(self, action: int) -> Step:
        step = self._advance(action, self._frames_to_play())
        self.actions.append(action)
        previous, self.action_mask = self.action_mask, step.action_mask
        self.stack = pushed(self.stack, step.frame, self.config)
        limit = self.config.max_game_frames
        self.was_cut_off = limit is not None and self.frames >= limit and not step.ends_game
        truncated = (step.truncated and not step.game_over) or self.was_cut_off
        if previous is None and truncated == step.truncated:  # as at most steps
            return step
        return step._replace(truncated=truncated, previous_action_mask=previous)

    def _rewards_given(self) -> float:
        return self.score

    def _checksum(self) -> int:
        counts = self._rewards_given(), self.frames
        return zlib.crc32(self.observation.tobytes() + repr(counts).encode())

    def state_dict(self) -> dict[str, Any]:
        return {
            "beginning": self._beginning,
            "actions": np.array(self.actions, np.int32),
            "checksum": self._checksum(),
        }

    def begin_loading(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Says what `load_state_dict` will be given, for an environment that can get on with it."""

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Replays the saved episode. False if it went otherwise: the caller must start anew."""
        self._rewind(state["beginning"])
        self.reset()
        for action in state["actions"].tolist():
            illegal = self.action_mask is not None and not self.action_mask[action]
            if illegal or self.step(action).ends_game:
                return False
        return bool(self._checksum() == state["checksum"])
