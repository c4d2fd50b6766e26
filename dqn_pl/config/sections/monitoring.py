"""What a run does beside learning: evaluating, saving and logging."""

from pydantic import Field

from dqn_pl.config.values import (
    Arguments,
    Count,
    Positive,
    PositiveCount,
    PositiveSteps,
    Probability,
    Section,
)

USUAL_CAP = 18_000  # frames: five minutes of Atari


class EvalConfig(Section):
    every_steps: PositiveSteps | None = 250_000
    """Steps between evaluations."""
    games: PositiveCount = Field(default=10, le=100_000)
    """Games in each."""
    epsilon: Probability = 0.05
    """Epsilon in evaluation."""
    final_games: Count = Field(default=30, le=100_000)
    """Fresh games that score the last and the best agent; 0 for no final scores."""
    max_game_frames: PositiveSteps | None = None
    """An episode is cut off here. null: at 18,000 frames, or at its own time limit if later."""
    env: Arguments = {}
    """For evaluation alone: another id, kwargs, wrappers, mode or difficulty."""
    held_out_states: PositiveCount = Field(default=500, le=100_000)
    """Random-play states over which the mean of max Q is tracked."""


class CheckpointConfig(Section):
    every_steps: PositiveSteps | None = None
    """Steps between saves."""
    every_minutes: Positive | None = 5.0
    """Minutes between saves. A run also saves when it is stopped and when it ends."""
    snapshot_every_steps: PositiveSteps | None = None
    """Steps between snapshots: weights only, all kept."""
    keep_replay: bool = True
    """false: replay is deleted when the run finishes, which then cannot be extended."""


class LogConfig(Section):
    every_steps: PositiveSteps | None = 10_000
    """Steps between rows of loss, epsilon, Q and gradient norm."""
    video_every_steps: PositiveSteps | None = None
    """Steps between videos of the agent, kept in videos/ and logged to W&B."""
