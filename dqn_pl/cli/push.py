"""Put an agent on the Hugging Face Hub, with a model card, its score and a video."""

import argparse

from dqn_pl.cli import arguments
from dqn_pl.support import terminal
from dqn_pl.support.imports import large_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--repo", required=True, metavar="USER/NAME")
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--public", action="store_true", help="a new repository is otherwise private"
    )
    either.add_argument(
        "--private", action="store_true", help="refuse one that exists and is public"
    )
    parser.add_argument("--games", type=arguments.count, help="episodes (default: the run's own)")


def run(args: argparse.Namespace) -> None:
    with large_imports():
        from dqn_pl.agent.hub import push

    private = args.private if args.private or args.public else None
    score, is_private = push(args.run, args.repo, args.games, private, args.trust_code)
    terminal.say(
        f"Pushed the agent, which scores {terminal.number(score)}. Its name is now"
        f" hf://{args.repo}, and it is {'private' if is_private else 'public'}."
    )
