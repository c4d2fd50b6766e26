"""Score an agent, or a random policy, as the papers do."""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING

from dqn_pl.agent import scores
from dqn_pl.agent.protocols import PROTOCOLS, cut_off_in_words, published_game
from dqn_pl.cli import arguments
from dqn_pl.config.layers import apply, read_layer
from dqn_pl.runs.storage import finite
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import large_imports

if TYPE_CHECKING:
    from dqn_pl.agent.estimates import Estimate
    from dqn_pl.agent.evaluate import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser, optional=True)
    parser.add_argument("--random", metavar="GAME", help="in place of RUN: play GAME at random")
    parser.add_argument("--protocol", choices=PROTOCOLS, help="default: the run's own")
    parser.add_argument("--games", type=arguments.count, help="episodes (default: the protocol's)")
    parser.add_argument("--epsilon", type=float, help="default: the protocol's")
    parser.add_argument("--seed", type=arguments.count, default=0, help="default: 0")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(overrides=[])
    parser.epilog = (
        "--env.KEY VALUE scores on another id, kwargs.NAME, wrappers, mode or difficulty.\n\n"
        "protocols:\n"
    ) + "\n".join(f"  {name:<11} {p}" for name, p in PROTOCOLS.items())


def run(args: argparse.Namespace) -> None:
    if (args.run is None) == (args.random is None):
        raise InputError("Give either a RUN or --random GAME.")
    keys = [key for source in arguments.overrides(args.overrides) for key in read_layer(source)]
    if odd := [key.key for key in keys if key.path[0] != "env" or len(key.path) < 2]:
        raise InputError(f"unrecognized arguments: --{odd[0]}. See: dqn-pl evaluate --help")
    with large_imports():
        from dqn_pl.agent.estimates import mean_interval
        from dqn_pl.agent.evaluate import play_episodes, random_policy_config
        from dqn_pl.agent.load import load_agent
        from dqn_pl.agent.rules import choose_protocol

    agent = args.run and load_agent(args.run, trust_code=args.trust_code)
    config = agent.config if agent else random_policy_config(args.random, args.protocol)
    elsewhere, steps = apply(keys).get("env"), agent.agent_steps if agent else 0
    protocol = choose_protocol(config, args.protocol, args.games, args.epsilon, elsewhere)
    env = agent.checked_environment(protocol) if agent else protocol.applied_to(config.env)
    result = play_episodes(agent, config, protocol, args.seed)
    mean = mean_interval(result.scores)
    game = published_game(config.env, protocol)
    published = scores.published(game, args.protocol or protocol.name) if game else None
    if not args.json:
        player = f"the agent after {steps:,} steps" if agent else "a random policy"
        terminal.say(_as_table(f"{env.id}, {player}", result, mean, published))
        return
    answer = {
        **dataclasses.asdict(result),
        "mean": mean.value,
        "interval": mean.interval,
        "best": max(result.scores),
        "game": env.id,
        "agent_steps": steps,
        "seed": args.seed,
        "protocol": protocol.as_dict(),
        "published": published and dataclasses.asdict(published),
        "normalized": published and published.normalized(mean.value),
    }
    print(json.dumps(finite(answer)))


def _as_table(
    who: str, result: "Evaluation", mean: "Estimate", published: scores.Published | None
) -> str:
    protocol, number = result.protocol, terminal.number
    cut_off = cut_off_in_words(result.cut_off, protocol.max_game_frames)
    what = "the mean and 95% interval" if mean.interval else "the mean"
    lines = {
        "Playing": who,
        "Protocol": f"{protocol.name}: {protocol}",
        "Score": f"{mean.text()}, {what} of {terminal.plural(protocol.games, 'episode')}{cut_off}",
        "Best": number(max(result.scores)),
        "Capped": terminal.plural(result.capped, "episode"),
    }
    if result.success_rate is not None:
        lines["Success"] = f"{result.success_rate:.0%}"
    if result.predicted_value is not None:
        lines["Value"] = (
            f"predicted {result.predicted_value:.3g}; the discounted return that followed was"
            f" {result.realized_return:.3g}"
        )
    if published:
        lines["Published"] = f"random {number(published.random)}, human {number(published.human)}"
        if published.dqn_steps:
            lines["Published"] += (
                f", DQN {number(published.dqn)} after {published.dqn_steps:,} steps"
            )
        other = "" if published.protocol == protocol.name else f", under {published.protocol} rules"
        lines["Normalised"] = f"{published.normalized(mean.value):.1%} ({published.table}{other})"
    return "\n".join(f"{label:<11} {text}" for label, text in lines.items())
