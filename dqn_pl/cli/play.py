"""Record an agent playing, with its Q-values."""

import argparse

from dqn_pl.cli import arguments
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import large_imports, require_extra

_MAX_SECONDS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--out", type=arguments.path, metavar="FILE", help=".mp4, .webm or .gif")
    for flag, shows in (
        ("--figure", "the value around a reward, as in the 2013 paper's Figure 3"),
        ("--embedding", "the t-SNE map of its states, as in the 2015 paper's Figure 4"),
    ):
        about = f"{shows}: .png, .pdf or .svg"
        parser.add_argument(flag, type=arguments.path, metavar="FILE", help=about)
    parser.add_argument("--saliency", action="store_true", help="tint what the agent looks at")
    about = f"stop here if the game has not ended (default: 30; at most {_MAX_SECONDS})"
    parser.add_argument("--seconds", type=float, default=30, help=about)
    parser.add_argument("--epsilon", type=float, help="default: the run's eval.epsilon")
    parser.add_argument("--seed", type=arguments.count, default=0, help="default: 0")


def run(args: argparse.Namespace) -> None:
    if not (args.out or args.figure or args.embedding):
        raise InputError("Give --out FILE, --figure FILE or --embedding FILE.")
    if args.saliency and not args.out:
        raise InputError("--saliency is shown in the video. Give --out FILE.")
    if args.embedding:
        require_extra("pictures", "sklearn")
    if args.out:
        arguments.check_output(args.out, (".mp4", ".webm", ".gif"))
    for picture in filter(None, (args.figure, args.embedding)):
        arguments.check_output(picture, (".png", ".pdf", ".svg"))
    if not 0 < args.seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds should be above 0 and at most {_MAX_SECONDS}.")
    with large_imports():
        from dqn_pl.agent.load import load_agent
        from dqn_pl.agent.record.embedding import write_embedding
        from dqn_pl.agent.record.figure import write_value_figure
        from dqn_pl.agent.record.game import record_game
        from dqn_pl.agent.record.saliency import Overlay
        from dqn_pl.agent.record.video import write_video

    agent = load_agent(args.run, trust_code=args.trust_code)
    if args.embedding:
        write_embedding(agent, args.embedding, args.seed, args.epsilon)
        terminal.say(f"Wrote {args.embedding}.")
    if not (args.out or args.figure):
        return
    game = record_game(agent, args.seed, args.seconds, args.epsilon)
    if args.out:
        overlay = None
        if args.saliency:
            with terminal.progress("Finding what it looks at", len(game.sights)) as advance:
                overlay = Overlay(game, advance)
        write_video(game, args.out, overlay)
        seconds = len(game.actions) / game.steps_per_second
        terminal.say(f"Wrote {args.out}: {seconds:.0f} seconds, score {game.rewards.sum():g}.")
    if args.figure:
        write_value_figure(game, args.figure)
        terminal.say(f"Wrote {args.figure}.")
