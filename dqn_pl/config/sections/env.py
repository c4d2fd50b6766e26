"""What is played, and what the agent sees of it."""

import operator
from typing import Any, Literal

from pydantic import Field, field_validator

from dqn_pl.config.values import (
    Arguments,
    ClassSpec,
    Count,
    PositiveCount,
    PositiveSteps,
    Probability,
    Section,
    Text,
    class_list,
)


class EnvConfig(Section):
    id: Text = "breakout"
    """An Atari game (breakout, ALE/Breakout-v5) or a Gymnasium id (CartPole-v1, package:Env-v0)."""
    kwargs: Arguments = {}
    """Arguments for gymnasium.make. Not for Atari."""
    wrappers: list[ClassSpec] = Field(default=[], max_length=100)
    """Class paths, or {class_path: ..., init_args: ...}, innermost first."""
    action_mask: bool = True
    """Take only the actions that the environment's action_mask allows, if it gives one."""
    num_envs: PositiveCount = Field(default=1, le=4096)
    """Environments played side by side, with one batched forward pass."""
    frame_skip: PositiveCount = Field(default=4, le=1000)
    """Frames that each action is repeated for. Off Atari the default is 1."""
    frame_stack: PositiveCount = Field(default=4, le=64)
    """Frames in one observation. Off Atari the default is 1."""
    stack_padding: Literal["first_frame", "zeros"] = "first_frame"
    """What fills the stack when an episode starts: its first frame, or zeros as in Dopamine."""
    preprocessing: Literal["nature2015", "nips2013", "none"] = "nature2015"
    """Grey 84x84 frames, by resizing (nature2015) or cropping (nips2013). Off Atari: none."""
    observation: Literal["screen", "ram"] = "screen"
    """screen, or ram: the console's 128 bytes. Atari only."""
    mode: Count | None = Field(default=None, le=1000)
    """The game's variation (Machado et al. 2018). null: its first. Atari only."""
    difficulty: Count | None = Field(default=None, le=3)
    """The console's difficulty switches. null: the game's first setting. Atari only."""
    noop_max: Count = Field(default=30, le=10_000)
    """An episode starts with 1 to this many no-op frames; 0 for none. Atari only."""
    sticky_action_probability: Probability = Field(default=0.0, lt=1)
    """Chance that a frame repeats the previous frame's action. Atari only."""
    full_action_space: bool = False
    """All 18 joystick actions, not only those that the game uses. Atari only."""
    life_loss_terminal: bool = True
    """A lost life zeroes the discount in training; the episode plays on. Atari only."""
    clip_rewards: bool = True
    """Learn from rewards clipped to [-1, 1]; scores never are. Off Atari the default is false."""
    max_game_frames: PositiveSteps | None = 108_000
    """A training episode is cut off, without a terminal, after this many frames."""
    release_1_encoder: bool = Field(default=False, exclude_if=operator.not_)
    """No key for users. It keeps the inputs of an agent that release 1.0 trained outside Atari."""

    @field_validator("wrappers", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return class_list(value)

    @field_validator("preprocessing", mode="before")
    @classmethod
    def _null_is_none(cls, value: Any) -> Any:
        return "none" if value is None else value

    def __hash__(self) -> int:
        return hash(self.id)  # pydantic's own fails on kwargs and wrappers
