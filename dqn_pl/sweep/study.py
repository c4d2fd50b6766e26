"""A study from its file to its last trial."""

import os
import statistics
from typing import Any

import optuna
import torch

from dqn_pl.config import redaction
from dqn_pl.runs import storage
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Manifest, StudyFolder, cell_label
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.sweep import journal
from dqn_pl.sweep.ablation import Ablation
from dqn_pl.sweep.checks import Needs, check_cells, check_continues, search_space
from dqn_pl.sweep.coordinator import Coordinator
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.local import Launcher, LocalLauncher
from dqn_pl.sweep.slurm import SlurmLauncher
from dqn_pl.sweep.tuning import Tuning
from dqn_pl.training import resources, timing
from dqn_pl.training.parents import present_inputs
from dqn_pl.training.trainer import choose_device

_SLURM_JOBS = 100
_MOST_MEASUREMENTS = 8


def _runs(sweep: Sweep) -> int:
    file = sweep.file
    if file.search:
        return file.trials * len(file.seeds) + file.fresh_seeds
    return len(sweep.cells) * len(file.seeds)


def _totals(sweep: Sweep, needs: list[Needs]) -> str:
    each = _runs(sweep) / len(needs)
    steps = round(each * sum(config.total_steps for _, config in sweep.cells))
    return (
        f"{sweep.name}: {terminal.plural(_runs(sweep), 'run')},"
        f" {'at most ' * bool(sweep.file.search)}{steps:,} steps in all."
        f" Each worker needs up to about"
        f" {terminal.size(max(n.memory for n in needs))} of memory; the finished study, about"
        f" {terminal.size(each * sum(n.disk_finished for n in needs))} of disk."
    )


def _time_of_each_cell(sweep: Sweep, threads: int) -> list[float]:
    """Cells share a measurement once there are many: first across games, and then across all."""
    started = sum(os.times()[:2])  # what loading took here, it takes in each trial
    configs, measured = [config for _, config in sweep.cells], dict[str, tuple[float, ...]]()
    without = {"env.id"} if len(configs) > _MOST_MEASUREMENTS else set()
    kinds = [cell_label(params, without) for params, _ in sweep.cells]
    for kind, config in zip(kinds, configs, strict=True):
        if kind not in measured and len(measured) < _MOST_MEASUREMENTS:
            terminal.say(f"Timing {kind or sweep.name} for a few seconds.")
            measured[kind] = timing.measure(config, threads)
    usual = tuple(map(statistics.fmean, zip(*measured.values(), strict=True)))
    pairs = zip(kinds, configs, strict=True)
    return [min(started, 30) + timing.estimate(c, *measured.get(k, usual)) for k, c in pairs]


def _forecast(sweep: Sweep, needs: list[Needs], asked: int | None) -> str:
    try:
        launcher, workers = _local_launcher(sweep, needs, asked)
        device = choose_device(sweep.cells[0][1])
    except InputError as error:
        return f"It cannot be timed on this machine: {error}"
    seconds = _time_of_each_cell(sweep, max(1, resources.usable_cores() // workers))
    rounds = -(-_runs(sweep) // workers) * max(1, workers / resources.usable_cores())
    total = max(rounds * statistics.fmean(seconds), *seconds)
    places = [
        f"Worker {index + 1} gets {place}."
        for index, place in enumerate(launcher.places(sweep.cells[0][1].threads, device.type))
    ]
    return "\n".join(
        [*places, f"It takes about {total / 3600:.2g} hours ({terminal.duration(total)})."]
    )


def dry_run(sweep: Sweep, folder: StudyFolder, workers: int | None, runs_here: bool) -> None:
    check_continues(sweep, folder)
    needs = check_cells(sweep, runs_here=False)
    if sweep.file.search:
        terminal.say(f"{sweep.file.trials} candidates over {', '.join(sweep.file.search)}")
    else:
        terminal.say(f"{'steps':>12} {'memory':>8} {'disk':>8} {'seed':>5}  trial")
        for seed in sweep.file.seeds:
            for (params, config), need in zip(sweep.cells, needs, strict=True):
                sizes = f"{terminal.size(need.memory):>8} {terminal.size(need.disk_running):>8}"
                label = f"{config.env.id}  {cell_label(params, without={'env.id'})}"
                terminal.say(f"{config.total_steps:>12,} {sizes} {seed:>5}  {label}")
    terminal.say(_totals(sweep, needs))
    if runs_here:
        terminal.say(_forecast(sweep, needs, workers))


def _local_launcher(
    sweep: Sweep, needs: list[Needs], asked: int | None
) -> tuple[LocalLauncher, int]:
    trainer = sweep.cells[0][1].trainer
    on_cuda = choose_device(sweep.cells[0][1]).type == "cuda"
    gpus = torch.cuda.device_count() if on_cuda and not isinstance(trainer.devices, list) else 0
    largest, free = max(need.memory for need in needs), resources.free_memory()
    fit = int(free // largest)
    workers = min(asked or gpus or resources.usable_cores(), _runs(sweep))
    if workers > fit and (asked or not fit):
        raise InputError(
            f"A trial needs up to about {terminal.size(largest)} of memory, and"
            f" {terminal.size(free)} is free."
            f" Use {f'--workers {fit} or ' * bool(fit)}a smaller replay.capacity."
        )
    return LocalLauncher(min(workers, fit), gpus), min(workers, fit)


def run_study(
    sweep: Sweep, folder: StudyFolder, workers: int | None, slurm: dict[str, Any] | None
) -> Manifest:
    """Runs what is left of the study. `slurm` holds submitit's parameters, or is None for here."""
    storage.refuse_foreign(folder.path, folder.manifest, "--sweep_dir")
    code = check_continues(sweep, folder)
    needs = check_cells(sweep, runs_here=slurm is None)
    params, config = sweep.cells[0]
    launcher: Launcher
    if slurm is None:
        launcher, workers = _local_launcher(sweep, needs, workers)
    else:
        launcher, workers = SlurmLauncher(folder.jobs, slurm), workers or _SLURM_JOBS
    with storage.locked(folder.path), terminal.errors_only(optuna.__name__):
        current = {
            "best_over": sweep.file.best_over,
            "anchor_params": params,
            "anchor_config": redaction.redact(config.model_dump(mode="json")),
            "search": search_space(sweep),
        }
        if folder.manifest.exists():
            manifest = folder.read().model_copy(update=current)
        else:
            fixed = {"name": folder.path.resolve().name, "varied": sweep.file.varied}
            manifest = Manifest.model_validate(current | fixed)
            folder.write(manifest)
        SourceRecord(folder.path).write(
            code, present_inputs(*(config for _, config in sweep.cells))
        )
        study = journal.open_study(folder.journal, manifest.name)
        plan = (Tuning if sweep.file.search else Ablation)(sweep, folder, manifest, study)
        terminal.say(_totals(sweep, needs))
        terminal.say(f"Running in {folder.path}, {workers} at a time.")
        Coordinator(plan, launcher, workers).run()
    return manifest
