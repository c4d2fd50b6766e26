"""Tables and figures with their captions, as LaTeX for a paper."""

import re
import string
import textwrap
from collections import Counter

import pandas as pd

from dqn_pl.report.blocks import Chart, Table, Value

# Styler's own escaping lacks most of these, and would also escape the mathematics that we write.
_ESCAPES = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "“": "``",
    "”": "''",
    # After a row's end, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "ε": r"$\varepsilon$",
    "λ": r"$\lambda$",
    "α": r"$\alpha$",
    "γ": r"$\gamma$",
    "−": "$-$",
}
_HEADING_LETTERS, _NAME_LETTERS = 18, 40
_WIDE_INCHES = 5
# Shrinks what follows if it is too wide, and then if it is too tall.
_FIT_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_FIT_HEIGHT = r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight0.8\textheight\else\totalheight\fi}"


def escape(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_ESCAPES))
    return re.sub(r"-(?=-)", "-{}", escaped)  # two would join into a dash


def _wrapped(text: str, letters: int, side: str) -> str:
    lines = [escape(line) for line in textwrap.wrap(text, letters)]
    return rf"\shortstack[{side}]{{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _number(value: Value) -> str:
    """`mean ± half the interval`, or else the interval in brackets."""
    if not re.fullmatch(r"[-+\d.,e]+", value.text) or (value.interval and not value.margin):
        return escape(f"{value.text} ({value.interval})" if value.interval else value.text)
    text = r" \pm ".join(filter(None, [value.text, value.margin])).replace(",", "{,}")
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text) + "$"


def _float(kind: str, inches: float, *lines: str) -> str:
    """One that is as wide as the page spans both columns of a paper that has two."""
    name = f"{kind}*" if inches > _WIDE_INCHES else kind
    body = textwrap.indent("\n".join([r"\centering", *lines]), "  ")
    return f"\\begin{{{name}}}[tp]\n{body}\n\\end{{{name}}}\n"


def figure(chart: Chart, inches: float) -> str:
    width = r"\linewidth" if inches > _WIDE_INCHES else f"{inches:g}in"
    size = rf"width={width},height=0.8\textheight,keepaspectratio"
    picture = rf"\includegraphics[{size}]{{figures/{chart.name}.pdf}}"
    caption = rf"\caption{{{escape(chart.caption)}}}"
    return _float("figure", inches, picture, caption, rf"\label{{fig:{chart.name}}}")


def table(name: str, source: Table, inches: float) -> str:
    """Small print goes into the caption: as it is if every value has it, or else by a letter."""
    values = [cell for row in source.rows for cell in row if isinstance(cell, Value)]
    notes = Counter(note for value in values for note in (*value.notes, *value.findings))
    common = [note for note, count in notes.items() if count == len(values) > 1]
    letters = [*string.ascii_lowercase, *(f"({n})" for n in range(1, len(notes)))]
    marks = dict(zip((note for note in notes if note not in common), letters, strict=False))

    def written(cell: str | Value) -> str:
        if isinstance(cell, str):
            return _wrapped(cell, _NAME_LETTERS, "l")
        own = ",".join(marks[note] for note in (*cell.notes, *cell.findings) if note in marks)
        return _number(cell) + (rf"\textsuperscript{{{own}}}" if own else "")

    caption = [escape(source.note), *(f"All values: {escape(note)}." for note in common)]
    caption += [rf"\textsuperscript{{{mark}}}{escape(note)}." for note, mark in marks.items()]
    header = [_wrapped(column, _HEADING_LETTERS, "r") for column in source.columns]
    cells = pd.DataFrame(source.rows, columns=header).map(written)
    alignment = f"@{{}}l{'r' * (len(header) - 1)}@{{}}"
    tabular = cells.style.hide().to_latex(hrules=True, column_format=alignment).strip()
    return _float(
        "table",
        inches,
        rf"\caption{{{' '.join(caption)}}}",
        rf"\label{{tab:{name}}}",
        rf"\smallskip\small{_FIT_HEIGHT}{{{_FIT_WIDTH}{{%",
        tabular + "}}",
    )
