"""Compare runs or sweeps: one HTML page, and a figure and a table for a paper."""

import argparse
import functools
import re
from pathlib import Path

from dqn_pl.cli import arguments
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import large_imports

_WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in ICML's template
_NARROWEST, _WIDEST = 2, 20
_LARGEST = 1e15
_COUNT_SUFFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_TIME_SUFFIXES = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_folders(parser)
    add = parser.add_argument
    add_list = functools.partial(add, nargs="+", action="extend", default=[])
    add("--out", type=arguments.path, metavar="D", help="default: a lone sweep's, else report/")
    add_list(
        "--baseline",
        type=arguments.path,
        metavar="FILE",
        help="other people's curves: Dopamine's JSON, Stable-Baselines3's monitor.csv, a chart"
        " exported from W&B, or CSV laid out as curves.csv",
    )
    add_list("--metric", metavar="KEY", help="logged metrics to draw; the first is the headline")
    add_list("--variants", metavar="NAME", help="those to show, in order; part of a name will do")
    add_list("--labels", metavar="LABEL", help="a new name for each of --variants")
    add("--x", choices=["steps", "frames", "time"], default="steps", help="default: agent steps")
    add("--smooth", metavar="WIDTH", help="of a window on that axis: 250k, 10m, or 0 for none")
    add("--range", nargs=2, metavar=("FROM", "TO"), help="the part of it to draw, such as 0 2M")
    add(
        "--band",
        choices=["range", "ci", "none"],
        default="range",
        help="around the mean: the range of the seeds (default), the 95%% interval, or none",
    )
    add("--width", default="page", help="column (3.25 inches), page (6.75; default), or inches")


def _on_axis(flag: str, text: str, axis: str) -> float:
    """Such as 250_000, 2.5e5 or 250k; for wall time 90, 90s, 1.5m or 2h."""
    suffixes = _TIME_SUFFIXES if axis == "time" else _COUNT_SUFFIXES
    match = re.fullmatch(r"(\d+(?:_\d+)*\.?\d*(?:e[-+]?\d+)?) ?([a-zA-Z]*)", text.strip())
    if match and match[2] in suffixes:
        value = float(match[1]) * suffixes[match[2]]
        if value <= _LARGEST and (axis == "time" or abs(value - round(value)) < 1e-3):
            return value if axis == "time" else round(value)
    kind = (
        "a time, such as 90s, 30m or 2h" if axis == "time" else f"whole {axis}, such as 250k or 2M"
    )
    raise InputError(f"{flag} takes {kind}, not {text[:40]!r}.")


def _inches(text: str) -> float:
    if text in _WIDTHS:
        return _WIDTHS[text]
    match = re.fullmatch(r"(\d+\.?\d*) ?(in)?", text)
    if not match or not _NARROWEST <= float(match[1]) <= _WIDEST:
        raise InputError(f"--width takes column, page, or {_NARROWEST} to {_WIDEST} inches.")
    return float(match[1])


def run(args: argparse.Namespace) -> None:
    smooth = None if args.smooth is None else _on_axis("--smooth", args.smooth, args.x)
    span = args.range and tuple(_on_axis("--range", text, args.x) for text in args.range)
    if span and span[0] >= span[1]:
        raise InputError("--range takes its lower end first.")
    if args.labels and not len(set(args.labels)) == len(args.labels) == len(args.variants):
        raise InputError("--labels takes a different label for each name given to --variants.")
    width = _inches(args.width)

    with large_imports():
        from dqn_pl.report import Options, write_report
        from dqn_pl.runs.storage import PARTIAL
        from dqn_pl.runs.study import StudyFolder

    options = Options(
        baselines=args.baseline,
        metrics=[*dict.fromkeys(args.metric)],
        clock=args.x,
        smooth=smooth,
        range=span,
        variants=args.variants,
        labels=args.labels,
        band=args.band,
        width=width,
    )
    lone_sweep = len(args.folders) == 1 and StudyFolder(args.folders[0]).manifest.exists()
    out = args.out or (args.folders[0] if lone_sweep else Path("report"))
    page = out / "report.html"
    is_ours = page.is_file() and b'"generator" content="dqn_pl"' in page.read_bytes()
    holds_things = out.is_dir() and any(PARTIAL not in path.name for path in out.iterdir())
    if holds_things and not (args.out or lone_sweep or is_ours):
        raise InputError(f"{out} holds other things. Choose a folder with --out, or name that one.")
    write_report(args.folders, out, options)
