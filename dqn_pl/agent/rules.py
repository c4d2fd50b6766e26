"""Which protocol an evaluation follows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dqn_pl import envs
from dqn_pl.agent.protocols import PROTOCOLS, Protocol
from dqn_pl.config import Config
from dqn_pl.config.environment import varied
from dqn_pl.config.games import is_atari
from dqn_pl.config.layers import apply, read_layer
from dqn_pl.support.errors import InputError


def own_protocol(config: Config, games: int, env: Mapping[str, Any] | None = None) -> Protocol:
    """The run's own rules, with these keys of the environment over those of `eval.env`."""
    keys = apply([*read_layer({"env": config.eval.env}), *read_layer({"env": env or {}})])["env"]
    config = config.model_copy(update={"eval": config.eval.model_copy(update={"env": keys})})
    if not games or is_atari(config.env.id):  # with no episodes, there may be no environment
        return Protocol.of(config, games)
    return Protocol.of(config, games, envs.time_limit(varied(config.env, keys)))


def choose_protocol(
    config: Config,
    name: str | None,
    games: int | None,
    epsilon: float | None,
    env: Mapping[str, Any] | None = None,
) -> Protocol:
    protocol = own_protocol(config, config.eval.final_games or config.eval.games, env)
    if name is not None:
        if name not in PROTOCOLS:
            raise InputError(f"Unknown protocol {name!r}. Choose from {', '.join(PROTOCOLS)}.")
        if not is_atari(config.env.id):
            raise InputError(f"The protocol {name} is for Atari, not for {config.env.id}.")
        protocol = replace(PROTOCOLS[name], env=protocol.env, own_rewards=protocol.own_rewards)
    if games is not None:
        if not 1 <= games <= 100_000:
            raise InputError(f"games should be from 1 to 100,000, not {games}.")
        protocol = replace(protocol, games=games)
    if epsilon is not None:
        if not 0 <= epsilon <= 1:
            raise InputError(f"epsilon should be from 0 to 1, not {epsilon}.")
        protocol = replace(protocol, epsilon=epsilon)
    return protocol
