"""List runs and sweeps: their state, progress, latest score and time left."""

import argparse
import dataclasses
import json
from pathlib import Path

from rich.table import Table

from dqn_pl.cli import arguments
from dqn_pl.runs import findings
from dqn_pl.runs.discovery import discover
from dqn_pl.runs.status import Status, run_status, sweep_status
from dqn_pl.support import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="*", type=arguments.path, metavar="DIR", help="default: runs/"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace) -> None:
    default = Path("runs")
    sweeps, runs = discover(args.folders or ([default] if default.is_dir() else []))
    found = sorted([*map(sweep_status, sweeps), *map(run_status, runs)], key=lambda s: s.path)
    if args.json:
        terminal.say(json.dumps([dataclasses.asdict(status) for status in found], indent=2))
    elif found:
        _show(found)
    else:
        terminal.say(f"No run and no sweep in {', '.join(map(str, args.folders or [default]))}.")


def _show(found: list[Status]) -> None:
    table, notes = Table(box=None, pad_edge=False), []
    for name in "Folder", "Game", "State", "Steps", "Done", "Score", "Time left":
        table.add_column(
            name, justify="right" if name in ("Steps", "Done", "Time left") else "left"
        )
    for status in found:
        table.add_row(*_row(status, status.path))
        # Beside others, a sweep shows only the trials that may need attention.
        trials = [t for t in status.trials if len(found) == 1 or _needs_attention(t)]
        for trial in trials:
            table.add_row(*_row(trial, f"  {Path(trial.path).name}"))
        for one in status, *trials:
            if note := one.cause or "; ".join(map(findings.in_brief, one.findings)):
                notes.append(f"{one.path}: {note}")
    console = terminal.console()
    console.width = 10_000  # a folder's name is there to be copied, so it is never folded
    console.print(table, *notes, sep="\n")


def _needs_attention(trial: Status) -> bool:
    return bool(trial.state == "running" or trial.cause or trial.findings)


def _row(status: Status, name: str) -> list[str]:
    if status.state == "unreadable":
        return [name, "", status.state, "", "", "", ""]
    score = f"{terminal.number(status.score)} {status.score_kind or ''}"
    if status.kind == "sweep":
        score = f"{status.trial_states['finished']} of {len(status.trials)} finished"
    left = "" if status.seconds_left is None else terminal.duration(status.seconds_left)
    done = f"{int(100 * status.progress)}%"
    return [name, status.game or "", status.state, f"{status.agent_steps:,}", done, score, left]
