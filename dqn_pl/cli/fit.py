"""Train an agent. Run the same command again to resume."""

import argparse
import os
import signal
import textwrap

from pydantic_core import to_jsonable_python

from dqn_pl.cli import arguments
from dqn_pl.config.files import dump_yaml, shipped
from dqn_pl.config.keys import fields
from dqn_pl.config.needs import in_effect
from dqn_pl.runs.loading import load_config
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import large_imports
from dqn_pl.support.signals import stop_signals
from dqn_pl.tracking import trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--config C]... [--section.key VALUE]... [--print_config]"
    parser.set_defaults(overrides=[])
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        metavar="C",
        help=f"a YAML file or a recipe ({', '.join(shipped('configs'))}); several merge in order",
    )
    parser.add_argument("--print_config", action="store_true", help="print the result and exit")
    lines = ["keys, with their defaults (an interval of null means never):"]
    for key, field in fields():
        lines.append(f"  --{key} {dump_yaml(to_jsonable_python(field.default), inline=True)}")
        lines.append(textwrap.indent(textwrap.fill(field.description or "", 72), " " * 8))
    parser.epilog = "\n".join(
        [
            *lines,
            "  --trainer.KEY VALUE\n        Passed to lightning.Trainer.",
            "\nA number in a key picks an item of a list: --trainer.callbacks.0.init_args.tau 0.1",
            "A list may be typed as words: --model.mlp_hidden 64 64",
            "A + appends to a list: --trainer.callbacks+=mine.Reset",
        ]
    )


def run(args: argparse.Namespace) -> None:
    config = load_config(*args.config, trials.chosen_keys(), *arguments.overrides(args.overrides))
    if args.print_config:
        print(dump_yaml(in_effect(config)), end="")
        return
    if not args.config and not args.overrides:
        raise InputError("Give a recipe or a file. To begin: dqn-pl fit --config quick")
    # While torch loads there is nothing to save yet; `fit` then puts its own handlers in place.
    before = {s: signal.signal(s, lambda n, _: os._exit(128 + n)) for s in stop_signals()}
    try:
        with large_imports():
            from dqn_pl.training.fit import fit
        fit(config)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
