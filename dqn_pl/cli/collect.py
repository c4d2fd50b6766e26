"""Record an agent, or random play, as a Minari dataset."""

import argparse
import statistics

from dqn_pl.cli import arguments
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError, Stopped
from dqn_pl.support.imports import large_imports
from dqn_pl.support.signals import StopRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser, optional=True)
    parser.add_argument("--random", metavar="GAME", help="in place of RUN: play GAME at random")
    parser.add_argument("--steps", type=arguments.count, required=True, metavar="N")
    parser.add_argument("--dataset", required=True, metavar="ID", help="such as pong/mine-v0")
    parser.add_argument("--epsilon", type=float, help="default: the run's eval.epsilon")
    parser.add_argument("--seed", type=arguments.count, default=0, help="default: 0")


def run(args: argparse.Namespace) -> None:
    if (args.run is None) == (args.random is None):
        raise InputError("Give either a RUN or --random GAME.")
    if not 1 <= args.steps <= 10**9:
        raise InputError("--steps should be from 1 to 1,000,000,000.")
    if args.epsilon is not None and (args.random or not 0 <= args.epsilon <= 1):
        raise InputError("--epsilon should be from 0 to 1, and is for an agent.")
    with large_imports():
        from dqn_pl.agent.collecting import collect
        from dqn_pl.agent.evaluate import random_policy_config
        from dqn_pl.agent.load import load_agent

    agent = args.run and load_agent(args.run, trust_code=args.trust_code)
    config = agent.config if agent else random_policy_config(args.random, None)
    epsilon = (config.eval.epsilon if agent else 1.0) if args.epsilon is None else args.epsilon
    with (stop := StopRequest()).listening(), terminal.progress("Recording", args.steps) as advance:

        def before_step() -> None:
            if stop():
                raise Stopped(stop.signal_number, "Stopped. No dataset was written.")
            advance(1)

        folder, scores = collect(
            agent, config.env, args.dataset, args.steps, epsilon, args.seed, before_step
        )
    said = f"Wrote {folder}: {terminal.plural(args.steps, 'step')}"
    if scores:
        mean, episodes = statistics.fmean(scores), terminal.plural(len(scores), "whole episode")
        said += f", with a mean score of {terminal.number(mean)} over {episodes}"
    terminal.say(f"{said}.")
