"""The Atari 100k benchmark: its games, its rules, and what published agents score on it."""

from dataclasses import replace
from typing import NamedTuple

from dqn_pl.agent.protocols import PROTOCOLS, Protocol, published_game
from dqn_pl.config import Config

STEPS = 100_000
# Their random and human scores are those of the Atari-57 table.
GAMES = frozenset(
    "alien amidar assault asterix bank_heist battle_zone boxing breakout chopper_command"  # noqa: SIM905
    " crazy_climber demon_attack freeway frostbite gopher hero jamesbond kangaroo krull"
    " kung_fu_master ms_pacman pong private_eye qbert road_runner seaquest up_n_down".split()
)


class PublishedAgent(NamedTuple):
    name: str
    interquartile_mean: float  # human-normalised, as is the median
    median: float


PUBLISHED = (
    PublishedAgent("DER", 0.183, 0.189),
    PublishedAgent("DrQ(ε)", 0.280, 0.313),
    PublishedAgent("SPR", 0.337, 0.396),
)
SOURCE = "The published figures are over 100 runs on all 26 games (Agarwal et al. 2021)."


def follows(config: Config, protocol: Protocol, steps: int) -> bool:
    """Whether a score after that many steps, under that protocol, counts for the benchmark."""
    same_game = published_game(config.env, protocol) in GAMES and config.env.frame_skip == 4
    rules = replace(PROTOCOLS["atari57"], games=protocol.games)
    return same_game and steps == STEPS and protocol == rules
