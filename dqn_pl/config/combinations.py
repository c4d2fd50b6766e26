"""Keys of different sections that cannot be used together."""

from dqn_pl.config.sections.learning import ReplayConfig
from dqn_pl.config.sections.model import ModelConfig
from dqn_pl.config.values import refuse


def check_rollouts(replay: ReplayConfig, model: ModelConfig, num_envs: int) -> None:
    if replay.rollout_steps is None:
        return
    reasons = {
        "replay.enabled": (replay.enabled, "each rollout is learned from and then dropped"),
        "replay.warmup_steps": (replay.warmup_steps, "it learns from the first rollout on"),
        "replay.n_step above 1": (replay.n_step > 1, "replay.trace_decay sets the returns' reach"),
        "model.target_network": (model.target_network, "its returns use the online network"),
        "model.munchausen": (model.munchausen, "its returns follow the greedy policy"),
        f"model.head {model.head}": (model.head != "scalar", "a λ-return is not a distribution"),
    }
    for key, (given, reason) in reasons.items():
        refuse(given, f"replay.rollout_steps cannot be used with {key}: {reason}")
    size = replay.transitions_held(num_envs)
    refuse(
        size > 10**6, f"A rollout holds at most 1,000,000 steps over all environments, not {size:,}"
    )
    refuse(size > replay.capacity, f"A rollout of {size:,} steps is more than replay.capacity")
    for key in "batch_size", "update_every_steps":
        refuse(
            size % getattr(replay, key),
            f"replay.{key} must divide a rollout, which is replay.rollout_steps times"
            f" env.num_envs, or {size:,} steps",
        )


def check_windows(replay: ReplayConfig, model: ModelConfig, num_envs: int) -> None:
    if replay.sequence_steps is None:
        refuse(model.memory, "model.memory learns from windows of steps: set replay.sequence_steps")
        return
    refuse(not replay.enabled, "replay.sequence_steps needs replay.enabled")
    if replay.offline:
        return
    least = replay.batch_size + replay.steps_held_back(num_envs)
    refuse(
        replay.capacity < least,
        f"For windows of these lengths in {num_envs} environments, replay.capacity must be at least"
        f" {least:,}",
    )
