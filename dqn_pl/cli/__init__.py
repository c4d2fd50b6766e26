"""The command line. Each command imports what it needs only once its arguments are good."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from dqn_pl.cli import (
    collect,
    evaluate,
    examples,
    export,
    fit,
    play,
    push,
    report,
    runs,
    sweep,
    sync,
)
from dqn_pl.support.errors import InputError, exit_status
from dqn_pl.support.version import __version__

_COMMANDS = {
    "fit": fit,
    "evaluate": evaluate,
    "play": play,
    "export": export,
    "push": push,
    "collect": collect,
    "sweep": sweep,
    "runs": runs,
    "report": report,
    "sync": sync,
    "examples": examples,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


def _run(argv: Sequence[str] | None) -> None:
    parser = _Parser(
        prog="dqn-pl", description="DQN on Atari, true to the papers.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.add_arguments(
            subparsers.add_parser(
                name,
                help=command.__doc__,
                description=command.__doc__,
                allow_abbrev=False,
                formatter_class=argparse.RawDescriptionHelpFormatter,
            )
        )
    args, rest = parser.parse_known_args(argv)
    # A command that takes config keys as flags says so with set_defaults(overrides=[]).
    if rest and "overrides" not in args:
        subparsers.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    args.overrides = rest
    # Only for code that the user has named or trusts: the working folder may be a stranger's.
    trusted = getattr(args, "trust_code", False) or getattr(args, "random", None)
    if (trusted or args.command in ("fit", "sweep")) and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    _COMMANDS[args.command].run(args)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a job's ASCII locale cannot print ε
    return exit_status(lambda: _run(argv))
