"""Figures at their size in print, with lines that can be told apart without colour."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dqn_pl.report.baselines import Baseline
from dqn_pl.report.comparison import Series

Style = dict[str, Any]

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a run's name is a $
    "font.size": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # TrueType, embedded: conferences refuse Type 3
}
# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
COLOURS = ("#0072B2", "#E69F00", "#000000", "#CC79A7", "#009E73", "#56B4E9", "#D55E00", "#888888")
_MARKERS = "os^DvPX*<>h"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)), (0, (2.5, 1.2)))
_LETTERS_PER_INCH = 18  # in a legend
_HANDLE_LETTERS = 9
_LONGEST_LABEL = 200


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page still has the name whole
        yield


def line_styles(series: list[Series]) -> dict[str, Style]:
    """By label. Each has its colour, marker and dash. A baseline's markers are open."""
    labels = {one.label: isinstance(one, Baseline) for one in series}
    return {
        label: {
            "color": (colour := COLOURS[i % len(COLOURS)]),
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": _DASHES[i % len(_DASHES)],
            "linewidth": 0.8 if is_baseline else 1.6,
            "zorder": 2 if is_baseline else 3,
            "markersize": 3.2 if is_baseline else 3.8,
            "markeredgewidth": 0.7,
            "markerfacecolor": "white" if is_baseline else colour,
        }
        for i, (label, is_baseline) in enumerate(labels.items())
    }


def grid(panels: int, width: float, legend: dict[str, Style]) -> tuple[Figure, list[list[Axes]]]:
    """A figure of that many panels, row by row, above a legend."""
    narrowest = 2.1 if panels <= 6 and width > 4 else 1.3
    rows, columns = _balanced(panels, int(width / narrowest))
    letters = int(width * _LETTERS_PER_INCH)
    labels = [
        textwrap.wrap(label[:_LONGEST_LABEL], letters - _HANDLE_LETTERS) or [""] for label in legend
    ]
    longest = max((len(line) for lines in labels for line in lines), default=0)
    _, legend_columns = _balanced(len(labels) or 1, letters // (longest + _HANDLE_LETTERS))
    legend_height = 0.135 * math.ceil(sum(map(len, labels)) / legend_columns) + 0.1
    row_height = min(2.6, 0.55 * width / columns + 0.25)
    figure = Figure(figsize=(width, rows * row_height + 0.25 + legend_height), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
    if legend:
        figure.legend(
            [Line2D([], [], **style) for style in legend.values()],
            # The space keeps a label that begins with an underscore, which matplotlib would hide.
            [" " + "\n ".join(lines) for lines in labels],
            loc="outside lower center",
            ncols=legend_columns,
            handletextpad=0.3,
        )
    return figure, [axes[start : start + columns] for start in range(0, panels, columns)]


def _balanced(items: int, most_columns: int) -> tuple[int, int]:
    """The rows and columns that leave the fewest gaps."""
    rows = math.ceil(items / max(1, most_columns))
    return rows, math.ceil(items / rows)
