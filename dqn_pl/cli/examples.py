"""Copy the examples that the docs use into the working folder."""

import argparse
from pathlib import Path

from dqn_pl.config.files import shipped_root
from dqn_pl.runs import storage
from dqn_pl.support import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "They go into examples/. A file that is already there is left as it is."


def run(args: argparse.Namespace) -> None:
    shipped = [path for path in (shipped_root() / "examples").iterdir() if path.is_file()]
    missing = [path for path in shipped if not Path("examples", path.name).exists()]
    for path in missing:
        with storage.atomic_file(Path("examples", path.name)) as file:
            file.write(path.read_bytes())
    terminal.say(f"Copied {terminal.plural(len(missing), 'file')} into examples/.")
