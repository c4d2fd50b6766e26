"""Upload runs or sweeps to W&B. Only what it lacks is sent."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from dqn_pl.cli import arguments
from dqn_pl.config.keys import validate
from dqn_pl.config.sections.tracking import WandbConfig
from dqn_pl.runs.discovery import discover
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError, RunError
from dqn_pl.tracking.destination import Destination, begun_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_folders(parser)
    parser.add_argument("--project", metavar="P", help="default: the one that each run began in")
    parser.add_argument("--entity", metavar="E", help="the team or user; default: likewise")


def run(args: argparse.Namespace) -> None:
    keys = validate(WandbConfig, {"project": args.project, "entity": args.entity})
    for folder in args.folders:
        if not any(discover([folder])):
            raise InputError(f"{folder} holds no run and no sweep.")
    sweeps, runs = discover(args.folders)

    from dqn_pl.support import wandb_client
    from dqn_pl.tracking.compare import compare
    from dqn_pl.tracking.sync import patiently, sync_runs

    with wandb_client.online_session():  # refuses once, and not for every run, without a login
        pass
    runs += [trial for sweep in sweeps for trial in begun_trials(sweep)]
    failures = sync_runs(runs, Destination.of_keys(keys))
    for sweep in filter(begun_trials, sweeps):
        from dqn_pl.report import write_report  # only a sweep pays for matplotlib

        with tempfile.TemporaryDirectory() as scratch:  # the sweep's own report stays as it is
            report = write_report([sweep.path], Path(scratch), quiet=True)
            patiently(partial(compare, sweep, report, "online"))
    if failures:
        raise RunError(f"{failures:,} of {terminal.plural(len(runs), 'run')} did not upload.")
