"""Put an agent on the Hugging Face Hub, with a model card, its score and a video."""

import argparse

from dqn_pl.cli import arguments
from dqn_pl.support import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--repo", required=True, metavar="USER/NAME")
    parser.add_argument("--private", action="store_true", help="make the repository private")
    parser.add_argument("--games", type=arguments.count, help="episodes (default: the run's own)")


def run(args: argparse.Namespace) -> None:
    from dqn_pl.agent.hub import push

    score = push(args.run, args.repo, args.games, args.private, args.trust_code)
    terminal.say(f"Pushed the agent, which scores {score}. Its name is now hf://{args.repo}.")
