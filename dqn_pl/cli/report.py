"""Compare runs or sweeps: one HTML page, and a figure and a table for a paper."""

import argparse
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
    parser.add_argument(
        "--out",
        type=arguments.path,
        metavar="D",
        help="default: a lone sweep's folder, else report/",
    )
    several = {"nargs": "+", "action": "extend", "default": []}
    for flag, settings, text in (
        (
            "--baseline",
            several | {"type": arguments.path, "metavar": "FILE"},
            "other people's curves: Dopamine's JSON, Stable-Baselines3's monitor.csv, a chart"
            " exported from W&B, or CSV laid out as curves.csv",
        ),
        (
            "--metric",
            several | {"metavar": "KEY"},
            "any logged metrics; the first is the headline (default: the evaluation score, or the"
            " training score if a baseline has only that)",
        ),
        (
            "--x",
            {"choices": ["steps", "frames", "time"], "default": "steps"},
            "the horizontal axis: agent steps (default), emulator frames or wall time",
        ),
        (
            "--smooth",
            {"metavar": "WIDTH"},
            "average over windows this wide on that axis, such as 250k or 10m; 0 for none"
            " (default: about a fiftieth of the range)",
        ),
        (
            "--range",
            {"nargs": 2, "metavar": ("FROM", "TO")},
            "the part of that axis to draw, such as 0 2M (default: as far as the runs go)",
        ),
        (
            "--variants",
            several | {"metavar": "NAME"},
            "the variants and baselines to show, in order; part of a name will do",
        ),
        ("--labels", several | {"metavar": "LABEL"}, "a new name for each of --variants"),
        (
            "--band",
            {"choices": ["range", "ci", "none"], "default": "range"},
            "around the mean: the lowest to the highest seed (default), the 95%% interval, or none",
        ),
        (
            "--width",
            {"metavar": "W", "default": "page"},
            "column (3.25 inches), page (6.75; the default), or a number of inches",
        ),
    ):
        parser.add_argument(flag, help=text, **settings)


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
