"""Run or resume an ablation or a tuning study, then write its report."""

import argparse
from pathlib import Path
from typing import Any

from dqn_pl.cli import arguments
from dqn_pl.config.files import parse_yaml, shipped
from dqn_pl.config.layers import nest
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError, RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --config S [--KEY VALUE]... [options]"
    parser.epilog = (
        "Any key of `fit --help` applies to every trial: --total_steps 1e6. One that the grid\n"
        "varies keeps only that value. A key of the sweep file replaces the file's: --seeds 0,1."
    )
    parser.set_defaults(overrides=[])
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        required=True,
        metavar="S",
        help=f"a sweep file, or one of: {', '.join(shipped('sweeps'))}",
    )
    parser.add_argument("--sweep_dir", type=arguments.path, metavar="D", help="default: runs/NAME")
    parser.add_argument(
        "--workers",
        type=arguments.count,
        metavar="N",
        help="trials at a time (default: one for each GPU, or else each core; 100 on Slurm)",
    )
    parser.add_argument("--dry_run", action="store_true", help="check, list and time the cells")
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="KEY=VALUE",
        help="run on Slurm, with submitit's parameters: partition=gpu time=600 gpus_per_node=1",
    )


def _slurm_parameters(words: list[str]) -> dict[str, Any]:
    if odd := [word for word in words if "=" not in word]:
        raise InputError(f"--slurm takes KEY=VALUE, not {odd[0]!r}.")
    pairs = (word.split("=", 1) for word in words)
    return nest({key: parse_yaml(text, f"--slurm {key}") for key, text in pairs})


def run(args: argparse.Namespace) -> None:
    from dqn_pl.runs.study import StudyFolder
    from dqn_pl.sweep.definition import Sweep
    from dqn_pl.sweep.schema import MAX_TRIALS

    if len(args.config) > 1:
        raise InputError("sweep takes one --config. To merge recipes, list them under base.")
    if args.workers is not None and not 1 <= args.workers <= MAX_TRIALS:
        raise InputError(f"--workers should be between 1 and {MAX_TRIALS:,}.")
    slurm = None if args.slurm is None else _slurm_parameters(args.slurm)
    sweep = Sweep(args.config[0], arguments.overrides(args.overrides))
    folder = StudyFolder(args.sweep_dir or Path("runs", sweep.name))
    if folder.manifest.is_file():
        sweep.keep_rules_of(folder.read().anchor_config)

    from dqn_pl.sweep.study import dry_run, run_study
    from dqn_pl.tracking.destination import check_login

    if args.dry_run:
        dry_run(sweep, folder, args.workers, runs_here=slurm is None)
        return
    wandb_keys = [config.wandb for _, config in sweep.cells]
    check_login(wandb_keys)  # now, and not in every trial
    manifest = run_study(sweep, folder, args.workers, slurm)

    from dqn_pl.report import write_report
    from dqn_pl.tracking.compare import publish

    publish(folder, write_report([folder.path], folder.path), wandb_keys)
    if failed := sum(trial.stopped_as == "failed" for trial in manifest.trials.values()):
        raise RunError(
            f"{terminal.plural(failed, 'trial')} failed; the logs are in {folder.jobs}."
            " Run the same command to try again."
        )
