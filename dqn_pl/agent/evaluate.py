"""Scoring: whole episodes, in environments of their own."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_pl import envs
from dqn_pl.agent.agent import Agent
from dqn_pl.agent.protocols import Protocol
from dqn_pl.agent.rules import choose_protocol
from dqn_pl.algorithm.policy import Player, epsilon_greedy
from dqn_pl.config import Config, load_config
from dqn_pl.config.games import is_atari, resolve_game
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import Env, masks
from dqn_pl.support import seeds
from dqn_pl.support.errors import InputError, StopRequestedError

_STREAMS = 10  # of random numbers, which episodes take in turn
_UNKNOWN_TAIL = 0.01  # a return counts if what a time limit hid would weigh less than this


@dataclass(frozen=True)
class Evaluation:
    scores: list[float]  # the environment's own rewards, unclipped, each over a whole episode
    capped: int  # episodes that a time limit ended, the environment's or ours
    cut_off: int  # those that would have gone on but for the protocol's cap
    success_rate: float | None  # the mean of `info["is_success"]` at the episodes' ends
    predicted_value: float | None  # the mean of max Q over the states met
    realized_return: float | None  # the mean discounted return that followed, as training sees it
    protocol: Protocol

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))


class Prediction(NamedTuple):
    """A state's value, and what came of the action there."""

    value: float
    reward: float  # as training sees it
    terminal: bool


class _Result(NamedTuple):
    score: float
    truncated: bool
    at_the_cap: bool
    success: float | None
    values_and_returns: np.ndarray  # [T, 2]


def values_and_returns(episode: list[Prediction], gamma: float) -> Iterator[tuple[float, float]]:
    """Each state's predicted value beside the return that followed it, where that is known."""
    following, unknown = 0.0, 1.0
    for value, reward, terminal in reversed(episode):
        discount = 0.0 if terminal else gamma
        following, unknown = reward + discount * following, discount * unknown
        if unknown < _UNKNOWN_TAIL:
            yield value, following


def _open(
    config: EnvConfig, env_seeds: list[int], side_by_side: bool, stack: ExitStack
) -> list[Env]:
    """Emulators play side by side. Anything else is made once, since it may walk through data."""
    count = len(env_seeds) if side_by_side or is_atari(config.id) else 1
    processes = max(0, min(torch.get_num_threads(), count // 4) - 1)
    return [
        stack.enter_context(closing(e))
        for e in envs.make_envs(config, env_seeds[:count], processes)
    ]


def _play(
    agent: Agent | None,
    config: Config,
    protocol: Protocol,
    seed: int,
    interrupted: Callable[[], bool],
) -> dict[int, _Result]:
    streams = [seeds.derive(seed, "lane", index) for index in range(min(protocol.games, _STREAMS))]
    env_seeds = [seeds.derive(stream, "emulator") for stream in streams]
    starts = [np.random.default_rng(env_seed) for env_seed in env_seeds]
    exploration = [seeds.generator(stream, "exploration") for stream in streams]
    playing: dict[int, list[Prediction]] = {}
    results: dict[int, _Result] = {}
    with ExitStack() as stack:
        wrappers_start_anew = bool(agent and config.env.wrappers and not agent.knows_its_wrappers)
        opened = _open(protocol.applied_to(config.env), env_seeds, wrappers_start_anew, stack)
        width, num_actions = len(opened), opened[0].spec.num_actions
        player, epsilon = (Player(agent.policy, width), protocol.epsilon) if agent else (None, 1.0)

        def begin(episode: int) -> None:
            env, playing[episode] = opened[episode % width], []
            env.rng = starts[episode % _STREAMS]
            if agent and player:
                env.freeze_wrappers(agent.wrapper_states)
                player.begin_episode(episode % width)
            env.reset()

        for episode in range(width):
            begin(episode)
        while playing:
            if interrupted():
                raise StopRequestedError
            places = [episode % width for episode in playing]
            q = np.zeros((len(places), num_actions))
            if player:
                q = player.decide(np.array([opened[i].observation for i in places]), places).values
            chosen = []
            for episode, row in zip(playing, q, strict=True):
                env, rng = opened[episode % width], exploration[episode % _STREAMS]
                values = functools.partial(np.atleast_2d, row)
                (action,) = epsilon_greedy(values, num_actions, [env.action_mask], epsilon, rng)
                env.begin_step(action)
                chosen.append((episode, env, action, masks.legal_only(row, env.action_mask).max()))
            for episode, env, action, value in chosen:
                step = env.step(action)
                playing[episode].append(Prediction(float(value), *step.for_learning(config.env)))
                if step.ends_game:
                    pairs = [*values_and_returns(playing.pop(episode), config.model.gamma)]
                    ending = step.truncated, env.was_cut_off, env.success
                    results[episode] = _Result(env.score, *ending, np.reshape(pairs, (-1, 2)))
                    if episode + width < protocol.games:
                        begin(episode + width)
    return results


def play_episodes(
    agent: Agent | None,
    config: Config,
    protocol: Protocol,
    seed: int,
    interrupted: Callable[[], bool] = bool,
) -> Evaluation:
    """None plays at random. The seed also decides what an environment or a policy draws."""
    with seeds.seeded(seed):
        results = [r for _, r in sorted(_play(agent, config, protocol, seed, interrupted).items())]
    known = np.concatenate([result.values_and_returns for result in results])
    predicted, realized = known.mean(0).tolist() if len(known) else (None, None)
    successes = [result.success for result in results]
    reported = any(success is not None for success in successes)
    return Evaluation(
        scores=[result.score for result in results],
        capped=sum(result.truncated for result in results),
        cut_off=sum(result.at_the_cap for result in results),
        success_rate=float(np.mean([s or 0.0 for s in successes])) if reported else None,
        predicted_value=predicted if agent else None,
        realized_return=realized,
        protocol=protocol,
    )


def random_policy_config(game: str, protocol: str | None) -> Config:
    """A random policy has no run, so on Atari it takes its frame skip from the paper's recipe."""
    recipe = "nips2013" if protocol == "nips2013" else "nature2015"
    recipes = [recipe] if is_atari(resolve_game(game).id) else []
    return load_config(*recipes, {"env.id": game})


def evaluate(
    agent: Agent,
    *,
    protocol: str | None = None,
    games: int | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    env: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Scores an agent under a named protocol, by default its run's own. `env` is as `eval.env`."""
    if seed < 0:
        raise InputError(f"seed should be 0 or more, not {seed}.")
    rules = choose_protocol(agent.config, protocol, games, epsilon, env)
    agent.checked_environment(rules)
    return play_episodes(agent, agent.config, rules, seed)
