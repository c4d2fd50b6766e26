"""The rules of play under which a score is taken. The agent keeps its own preprocessing."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dqn_pl.config import Config
from dqn_pl.config.environment import varied
from dqn_pl.config.files import dump_yaml
from dqn_pl.config.games import is_atari
from dqn_pl.config.keys import flatten
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.config.sections.monitoring import USUAL_CAP


@dataclass(frozen=True)
class Protocol:
    epsilon: float
    noop_max: int
    sticky_action_probability: float
    max_game_frames: int
    games: int = 30  # episodes
    on_atari: bool = field(default=True, repr=False)
    env: Mapping[str, Any] = field(default_factory=dict, hash=False)  # keys unlike training's
    own_rewards: bool | None = None  # with wrappers: whether scores are from beneath them
    # Outside Atari, the environment's own limit in frames: 0 if it has none, None if unknown.
    time_limit: int | None = field(default=None, compare=False)

    @classmethod
    def of(cls, config: Config, games: int, time_limit: int | None = None) -> "Protocol":
        env, rules = varied(config.env, config.eval.env), config.eval
        return cls(
            rules.epsilon,
            env.noop_max,
            env.sticky_action_probability,
            rules.max_game_frames or max(USUAL_CAP, time_limit or 0),
            games,
            is_atari(env.id),
            rules.env,
            True if env.wrappers else None,
            time_limit,
        )

    @property
    def name(self) -> str:
        """The number of episodes changes a score's noise, not its meaning, so it does not count."""
        rules = replace(self, games=30, env={}, own_rewards=None)
        return next((name for name, known in PROTOCOLS.items() if known == rules), "custom")

    def applied_to(self, env: EnvConfig) -> EnvConfig:
        rules = ("noop_max", "sticky_action_probability", "max_game_frames")
        return varied(env, self.env).model_copy(
            update={rule: getattr(self, rule) for rule in rules}
        )

    def as_dict(self) -> dict[str, Any]:
        rules = asdict(self) | {"on_atari": None, "env": self.env or None}
        return {"name": self.name} | {rule: v for rule, v in rules.items() if v is not None}

    @property
    def key(self) -> str:
        """Stored beside a run's best score, to tell if a later one is comparable. Never reword."""
        key = self._emulator_rules("no no-ops") + self._other_keys()
        return f"{key}, own rewards" if self.own_rewards else key

    def _emulator_rules(self, without_noops: str) -> str:
        noops = f"up to {self.noop_max} no-ops" if self.noop_max else without_noops
        sticky = self.sticky_action_probability
        stickiness = f"sticky actions {sticky:g}" if sticky else "no sticky actions"
        return f"ε {self.epsilon:g}, {noops}, {stickiness}, {self.max_game_frames:,}-frame cap"

    def _other_keys(self) -> str:
        keys = flatten(self.env).items()
        return "".join(f", env.{key} {dump_yaml(value, inline=True)}" for key, value in keys)

    def __str__(self) -> str:
        if self.on_atari:
            return self._emulator_rules("no no-op starts") + self._other_keys()
        cap = min(self.time_limit or self.max_game_frames, self.max_game_frames)
        limit = f"at most {cap:,} steps"
        if self.time_limit is None:
            limit = f"the environment's own time limit or else {cap:,} steps"
        rules = f"ε {self.epsilon:g}, {limit}{self._other_keys()}"
        return f"{rules}, rewards after wrappers" if self.own_rewards is False else rules


PROTOCOLS = {
    "nips2013": Protocol(0.05, 0, 0.0, 108_000),
    "nature2015": Protocol(0.05, 30, 0.0, 18_000),
    "atari57": Protocol(0.001, 30, 0.0, 108_000),
    "sticky": Protocol(0.001, 0, 0.25, 18_000),
}


def cut_off_in_words(episodes: int, cap: int) -> str:
    """To follow a score's number of episodes."""
    return f", {episodes:,} cut off at {cap:,} frames (eval.max_game_frames)" if episodes else ""


def published_game(env: EnvConfig, protocol: Protocol) -> str | None:
    """The Atari game that is scored, or None if the papers' scores do not apply to it.

    They played each game in its first mode and difficulty, and a wrapper may change anything.
    """
    played = protocol.applied_to(env)
    is_altered = played.mode is not None or played.difficulty is not None or played.wrappers
    return played.id if is_atari(played.id) and not is_altered else None
