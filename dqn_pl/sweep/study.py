"""A study from its file to its last trial."""

import math
import statistics
import warnings
from typing import Any

import optuna
import torch

from dqn_pl.runs import storage
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Manifest, StudyFolder, cell_label
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.sweep.ablation import Ablation
from dqn_pl.sweep.checks import Needs, check_cells, check_continues, search_space
from dqn_pl.sweep.coordinator import Coordinator, Launcher
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.local import START_SECONDS, LocalLauncher
from dqn_pl.sweep.slurm import SlurmLauncher
from dqn_pl.sweep.tuning import searches
from dqn_pl.training import resources, timing
from dqn_pl.training.parents import present_inputs
from dqn_pl.training.trainer import choose_device

_SLURM_JOBS = 100
_MOST_MEASUREMENTS = 8


def _runs(sweep: Sweep) -> int:
    return len(sweep.cells) * sweep.file.runs_a_cell


def _totals(sweep: Sweep, needs: list[Needs]) -> str:
    runs = _runs(sweep)
    steps = round(runs * statistics.fmean(config.total_steps for _, config in sweep.corners))
    memory = terminal.size(max(need.memory for need in needs))
    disk = terminal.size(runs * statistics.fmean(need.disk_finished for need in needs))
    at_most = "at most " if sweep.file.searched else ""
    return (
        f"{sweep.name}: {at_most}{terminal.plural(runs, 'run')}, {steps:,} steps in all."
        f" Each worker needs up to about {memory} of memory; the finished study, about {disk} of"
        " disk."
    )


def _seconds_a_trial(sweep: Sweep, threads: int) -> list[float]:
    """For each cell. Many cells share measurements: first across games, and then across all."""
    without = {"env.id"} if len(sweep.cells) > _MOST_MEASUREMENTS else set()
    kinds = [(cell_label(params, without), config) for params, config in sweep.cells]
    measured: dict[str, timing.Pace] = {}
    for kind, config in kinds:
        if kind not in measured and len(measured) < _MOST_MEASUREMENTS:
            terminal.say(f"Timing {kind or sweep.name} for a few seconds.")
            measured[kind] = timing.measure(config, threads)
    usual = timing.Pace(*map(statistics.fmean, zip(*measured.values(), strict=True)))
    return [measured.get(kind, usual).seconds_for(config) for kind, config in kinds]


def _forecast(sweep: Sweep, needs: list[Needs], asked: int | None) -> str:
    try:
        launcher = _local_launcher(sweep, needs, asked)
    except InputError as error:
        return f"It cannot be timed on this machine: {error}"
    workers, device = launcher.workers, choose_device(sweep.cells[0][1]).type
    seconds = [START_SECONDS + each for each in _seconds_a_trial(sweep, launcher.threads)]
    rounds = math.ceil(_runs(sweep) / workers) * max(1, workers / resources.usable_cores())
    total = max(rounds * statistics.fmean(seconds), *seconds)
    return (
        f"It takes about {total / 3600:.2g} hours ({terminal.duration(total)}),"
        f" with {terminal.plural(workers, 'worker')} on {device}."
    )


def dry_run(sweep: Sweep, folder: StudyFolder, workers: int | None, runs_here: bool) -> None:
    check_continues(sweep, folder)
    needs = check_cells(sweep, folder, runs_here=False)
    if sweep.file.searched:
        for params, corners in sweep.corners_by_cell:
            keys = ", ".join(sorted({key for each, _ in corners for key in each} - params.keys()))
            plan = f"up to {sweep.file.trials} candidates over {keys}" if keys else "no key to tune"
            terminal.say(f"{cell_label(params) or sweep.name}: {plan}")
    else:
        terminal.say(f"{'steps':>12} {'memory':>8} {'disk':>8}  cell")
        for (params, config), need in zip(sweep.cells, needs, strict=True):
            sizes = f"{terminal.size(need.memory):>8} {terminal.size(need.disk_running):>8}"
            label = f"{config.env.id}  {cell_label(params, without={'env.id'})}"
            terminal.say(f"{config.total_steps:>12,} {sizes}  {label}")
    terminal.say(_totals(sweep, needs))
    if runs_here:
        terminal.say(_forecast(sweep, needs, workers))


def _local_launcher(sweep: Sweep, needs: list[Needs], asked: int | None) -> LocalLauncher:
    trainer = sweep.cells[0][1].trainer
    on_cuda = choose_device(sweep.cells[0][1]).type == "cuda"
    gpus = torch.cuda.device_count() if on_cuda and not isinstance(trainer.devices, list) else 0
    largest, free = max(need.memory for need in needs), resources.free_memory()
    fit = int(free // largest)
    workers = min(asked or gpus or resources.usable_cores(), _runs(sweep))
    if workers > fit and (asked or not fit):
        fewer = f"--workers {fit} or " if fit else ""
        raise InputError(
            f"A trial needs up to about {terminal.size(largest)} of memory, and"
            f" {terminal.size(free)} is free. Use {fewer}a smaller replay.capacity."
        )
    return LocalLauncher(min(workers, fit), gpus)


def run_study(
    sweep: Sweep, folder: StudyFolder, workers: int | None, slurm: dict[str, Any] | None
) -> Manifest:
    """Runs what is left of the study. `slurm` holds submitit's parameters, or is None for here."""
    storage.refuse_foreign(folder.path, folder.manifest, "--sweep_dir")
    code = check_continues(sweep, folder)
    needs = check_cells(sweep, folder, runs_here=slurm is None)
    params, config = sweep.corners[0]
    launcher: Launcher
    if slurm is None:
        launcher = _local_launcher(sweep, needs, workers)
    else:
        launcher = SlurmLauncher(folder.jobs, slurm, workers or _SLURM_JOBS)
    with storage.locked(folder.path), terminal.errors_only("optuna"), warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        current = {
            "best_over": sweep.file.best_over,
            "anchor_params": params,
            "anchor_config": config.model_dump(mode="json"),
            "search": search_space(sweep),
        }
        if folder.manifest.exists():
            manifest = folder.read().model_copy(update=current)
        else:
            fixed = {"name": folder.path.resolve().name, "varied": list(sweep.file.axes)}
            manifest = Manifest.model_validate(current | fixed)
            folder.write(manifest)
        inputs = present_inputs(*(config for _, config in sweep.corners))
        SourceRecord(folder.path).write(code, inputs)
        study = sweep, folder, manifest
        plans = searches(*study) if sweep.file.searched else [Ablation(*study)]
        terminal.say(_totals(sweep, needs))
        terminal.say(f"Running in {folder.path}, {launcher.workers} at a time.")
        Coordinator(plans, launcher).run()
    return manifest
