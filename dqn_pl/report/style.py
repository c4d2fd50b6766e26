"""Figures at their size in print, with lines that can be told apart without colour."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter

Style = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
_COLOURS = ("#0072B2", "#E69F00", "#000000", "#CC79A7", "#009E73", "#56B4E9", "#D55E00", "#888888")
_MARKERS = "os^DvPX*<>h"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)), (0, (2.5, 1.2)))
_SHEET = Path(__file__).with_name("paper.mplstyle")
_POINTS = 8  # the size of the largest text
_LONGEST_TEXT = 200  # letters
# In inches: a line of text, a legend's sample of a line, and the room that ticks take from a panel.
_LINE, _HANDLE, _TICKS = 0.155, 0.55, 0.7


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _SHEET]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says so, once
        yield


def not_in_the_font(texts: Iterable[str]) -> list[str]:
    """The texts that a figure would draw with empty boxes."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    return [text for text in texts if any(ord(c) not in letters for c in "".join(text.split()))]


def short_tick(value: float, _position: float) -> str:
    """Such as 250k, so that ticks take no more than their room."""
    plain = f"{value:z.5g}".replace("-", "−")
    return plain if abs(value) < 10_000 else EngFormatter(sep="")(value)


def line_styles(is_baseline: Mapping[str, bool]) -> dict[str, Style]:
    """By label. Each has its colour, marker and dash. A baseline's markers are open."""
    return {
        label: {
            "color": (colour := _COLOURS[i % len(_COLOURS)]),
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": _DASHES[i % len(_DASHES)],
            "linewidth": 0.8 if is_theirs else 1.4,
            "zorder": 2 if is_theirs else 3,
            "markerfacecolor": "white" if is_theirs else colour,
        }
        for i, (label, is_theirs) in enumerate(is_baseline.items())
    }


def _inches(text: str, points: float) -> float:
    font = FontProperties(size=points)
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in text.split("\n")) / 72


def fitted(text: str, inches: float, points: float = _POINTS) -> str:
    """Broken into lines that are measured to fit, so that no label is ever cut off."""
    lines = text[:_LONGEST_TEXT].split("\n")
    wrapped, letters = "\n".join(lines), max(map(len, lines))
    while letters > 1 and (measured := _inches(wrapped, points)) > inches:
        longest = max(map(len, wrapped.split("\n")))
        letters = max(1, min(longest - 1, int(1.1 * longest * inches / measured)))
        wrapped = "\n".join(textwrap.fill(line, letters) for line in lines)
    return wrapped


def _height(text: str) -> float:
    return _LINE * len(text.splitlines())


def grid(
    titles: Sequence[str],
    x_labels: Sequence[str],
    y_label: str,
    legend: dict[str, Style],
    width: float,
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each title, row by row, above a legend."""
    narrowest = 2 if len(titles) <= width else 1.35  # inches
    rows, columns = _balanced(len(titles), int((width - 3 * _LINE) / narrowest))
    row_height = min(2.5, 0.5 * width / columns + 0.25)
    y_label = fitted(y_label, rows * row_height + 0.2)
    panel_width = (width - _height(y_label)) / columns - _TICKS
    titles = [fitted(title, panel_width) for title in titles]
    x_labels = [fitted(label, panel_width + 0.1) for label in x_labels]
    panels_height = rows * (row_height + max(map(_height, titles))) + max(map(_height, x_labels))

    names = [fitted(name, width - _HANDLE - 0.1, 7) for name in legend]
    widest = max((_inches(name, 7) for name in names), default=0) + _HANDLE
    _, legend_columns = _balanced(len(names) or 1, int(width / widest))
    legend_height = sum(map(_height, names)) / legend_columns + 0.2

    figure = Figure(figsize=(width, panels_height + legend_height + 0.1), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(title)
        if len(x_labels) > 1:
            axes.set_xlabel(x_labels[index])
        elif index >= len(panels) - columns:  # no panel lies beneath it
            axes.set_xlabel(x_labels[0])
    if y_label:
        middle = 1 - panels_height / 2 / figure.get_figheight()
        figure.supylabel(y_label, y=middle, multialignment="center")
    if legend:
        figure.legend(
            [Line2D([], [], **style) for style in legend.values()],
            # The space keeps a label that begins with an underscore, which matplotlib would hide.
            [textwrap.indent(name, " ") for name in names],
            loc="outside lower center",
            ncols=legend_columns,
        )
    return figure, panels


def _balanced(items: int, most_columns: int) -> tuple[int, int]:
    """The rows and columns that leave the fewest gaps."""
    rows = math.ceil(items / max(1, most_columns))
    return rows, math.ceil(items / rows)
