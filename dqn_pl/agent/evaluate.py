"""Scoring: whole episodes, in environments of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dqn_pl import envs
from dqn_pl.agent.agent import Agent
from dqn_pl.agent.protocols import Protocol
from dqn_pl.agent.rules import choose_protocol
from dqn_pl.algorithm.actor import Actor, Move
from dqn_pl.config import Config
from dqn_pl.config.games import is_atari, resolve_game
from dqn_pl.kernels.threads import thread_count
from dqn_pl.runs.loading import load_config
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
    bonus: float = 0.0  # for entropy, which Munchausen's values count as reward


class _Result(NamedTuple):
    score: float
    truncated: bool
    at_the_cap: bool
    success: float | None
    values_and_returns: np.ndarray  # [T, 2]


def _predict(move: Move, config: Config) -> Prediction:
    model, outcome = config.model, move.step.for_learning(config.env)
    if move.values is None:
        return Prediction(0.0, *outcome)
    if not model.munchausen:
        return Prediction(float(move.values.max()), *outcome)
    best, temperature = float(move.values.max()), model.munchausen_temperature
    weights = np.exp((move.values.astype(float) - best) / temperature)
    soft_value = best + temperature * np.log(weights.sum())
    policy = weights[weights > 0] / weights.sum()
    entropy = -(policy * np.log(policy)).sum()
    # Its values are those of soft Q-learning at (1 - α) τ. An n-step target holds one bonus.
    bonus = (1 - model.munchausen_scale) * temperature * entropy
    steps = sum(model.gamma**step for step in range(config.replay.n_step))
    return Prediction(float(soft_value), *outcome, float(bonus / steps))


def values_and_returns(episode: list[Prediction], gamma: float) -> Iterator[tuple[float, float]]:
    """Each state's predicted value beside the return that followed it, where that is known."""
    following, bonuses, unknown = 0.0, 0.0, 1.0
    for value, reward, terminal, bonus in reversed(episode):
        discount = 0.0 if terminal else gamma
        following = reward + discount * following
        bonuses = bonus + discount * bonuses
        unknown *= discount
        if unknown < _UNKNOWN_TAIL:
            yield value - bonuses, following


def _play(
    agent: Agent | None,
    config: Config,
    protocol: Protocol,
    seed: int,
    interrupted: Callable[[], bool],
) -> dict[int, _Result]:
    """Each episode's result, by its number."""
    streams = [seeds.derive(seed, "lane", index) for index in range(min(protocol.games, _STREAMS))]
    env_seeds = [seeds.derive(stream, "emulator") for stream in streams]
    starts = [np.random.default_rng(env_seed) for env_seed in env_seeds]
    exploration = [seeds.generator(stream, "exploration") for stream in streams]
    # Emulators play side by side. Anything else is made once, since it may walk through data,
    # unless its wrappers must learn anew because the agent's file is too old to hold their state.
    learns_anew = agent and config.env.wrappers and not agent.knows_its_wrappers
    width = len(streams) if is_atari(config.env.id) or learns_anew else 1
    episodes = [index - width for index in range(width)]  # the one that each environment is in

    def wants_episode(index: int) -> bool:
        episodes[index] += width
        if is_wanted := episodes[index] < protocol.games:
            stream = episodes[index] % _STREAMS
            actor.envs[index].rng, actor.rngs[index] = starts[stream], exploration[stream]
        return is_wanted

    results = {}
    predictions: dict[int, list[Prediction]] = defaultdict(list)
    with ExitStack() as stack:
        processes = max(0, min(thread_count(), width // 4) - 1)
        opened = envs.make_envs(protocol.applied_to(config.env), env_seeds[:width], processes)
        for env in opened:
            stack.callback(env.close)
            env.teach_wrappers(agent.wrapper_states if agent else {}, frozen=True)
        actor = Actor(opened, agent.policy if agent else None, seed)
        for move in actor.play(protocol.epsilon, wants_episode):
            if interrupted():
                raise StopRequestedError
            env, episode = opened[move.env_index], episodes[move.env_index]
            predictions[episode].append(_predict(move, config))
            if move.step.ends_game:
                pairs = list(values_and_returns(predictions.pop(episode), config.model.gamma))
                ending = move.step.truncated, env.was_cut_off, env.success
                results[episode] = _Result(env.score, *ending, np.reshape(pairs, (-1, 2)))
    return results


def play_episodes(
    agent: Agent | None,
    config: Config,
    protocol: Protocol,
    seed: int,
    interrupted: Callable[[], bool] = lambda: False,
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
