"""The results as LaTeX tables with booktabs, and the headline figures with their captions."""

import re
import string
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from dqn_pl.report.blocks import Chart, Table, Value
from dqn_pl.report.quantities import game_title, metric_value
from dqn_pl.report.results import Result, Results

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
    "Λ": r"$\Lambda$",
    "−": "$-$",
}
_SET_BY_EVERY_ENGINE = "ßæÆœŒøØłŁ–—‘’×±°µ"
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]|[cCsS]\u0327")
_GREEK = "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"  # those that LaTeX names as Unicode does
_LETTERS_PER_INCH = 16  # at \small
_COLUMN_GAP_LETTERS = 3
_HEADING_LETTERS = 18
_WIDE_INCHES = 5
_TEXT_INCHES = 6.5
_MOST_ROWS = 60


def escape(text: str) -> str:
    letters = map(_letter, unicodedata.normalize("NFC", " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", "".join(letters))  # two would join into a dash


def _letter(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1]
        return f"$\\{name.title() if letter.isupper() else name.lower()}$"
    accented = letter < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    if " " <= letter <= "~" or letter in _SET_BY_EVERY_ENGINE or accented:
        return letter
    code = f"{{[}}U+{ord(letter):04X}]"
    # pdfLaTeX stops at a letter that it has no font for; XeLaTeX and LuaLaTeX define \Umathcode.
    return rf"\ifdefined\Umathcode {letter}\else {code}\fi{{}}" if letter.isprintable() else code


def _number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text)
    return text.replace(",", "{,}")


def _environment(kind: str, inches: float, lines: Sequence[str]) -> str:
    """One that is as wide as the page spans both columns of a paper that has two."""
    name = kind + "*" * (inches > _WIDE_INCHES)
    body = [f"  {line}" for line in (r"\centering", *lines)]
    return "\n".join([f"\\begin{{{name}}}[tp]", *body, f"\\end{{{name}}}", ""])


def figure(chart: Chart) -> str:
    inches = float(chart.figure.get_figwidth())
    height = "" if chart.figure.get_figheight() < 7 else r",height=0.8\textheight,keepaspectratio"
    width = r"\linewidth" if inches > _WIDE_INCHES else f"{inches:g}in"
    lines = [
        rf"\includegraphics[width={width}{height}]{{figures/{chart.name}.pdf}}",
        rf"\caption{{{escape(chart.caption)}}}",
        rf"\label{{fig:{chart.name}}}",
    ]
    return _environment("figure", inches, lines)


def _width(cells: Sequence[str]) -> int:
    """About how many letters wide a column of LaTeX is."""
    lines = (line for cell in cells for line in cell.replace(r"\pm", "+").split("\\\\"))
    plain = (re.sub(r"\\[a-zA-Z]+(\[.\])?|[{}$^\\]", "", line) for line in lines)
    return max(map(len, plain)) + _COLUMN_GAP_LETTERS


def _heading(text: str) -> str:
    lines = [escape(line) for line in textwrap.wrap(text, _HEADING_LETTERS)]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _tables(
    name: str, caption: str, header: list[str], rows: list[list[str]], inches: float
) -> Iterator[str]:
    """All but the header is LaTeX. A table that is too wide or too long goes on in another."""
    rows = [[*map(_heading, header)], *rows]
    first, *widths = map(_width, zip(*rows, strict=True))
    room = min(inches, _TEXT_INCHES) * _LETTERS_PER_INCH
    # Long names are wrapped if the values need the room.
    names = min(first, max(room - sum(widths), 0.45 * room))
    names_inches = (names - _COLUMN_GAP_LETTERS) / _LETTERS_PER_INCH
    left = "l" if names == first else f"p{{{names_inches:.2f}in}}"
    parts: list[list[int]] = []
    for index, width in enumerate(widths):
        if not parts or names + sum(widths[i] for i in parts[-1]) + width > room + 0.5:
            parts.append([])
        parts[-1].append(index)

    def line(row: list[str], part: list[int]) -> str:
        cells = [r"\raggedright " * (left != "l") + row[0], *(row[1 + i] for i in part)]
        return "  " + " & ".join(cells) + r" \\"

    pieces = [(part, start) for part in parts for start in range(1, len(rows), _MOST_ROWS)]
    for number, (part, start) in enumerate(pieces):
        lines = [
            rf"\caption{{{'The previous table, continued.' if number else caption}}}",
            rf"\label{{tab:{name}{f'-part{number + 1}' * bool(number)}}}",
            r"\smallskip" + (r"\small" if len(rows) < 40 else r"\scriptsize"),
            rf"\begin{{tabular}}{{@{{}}{left}{'r' * len(part)}@{{}}}}",
            r"  \toprule",
            line(rows[0], part),
            r"  \midrule",
            *(line(row, part) for row in rows[start : start + _MOST_ROWS]),
            r"  \bottomrule",
            r"\end{tabular}",
        ]
        yield _environment("table", inches, lines)


def results_tables(name: str, results: Results, inches: float) -> Iterator[str]:
    """A value is `mean ± half the interval`. Remarks become lettered notes in the caption."""
    scored = [result for result in results.cells.values() if result.values]
    seeds = [len(result.values) for result in scored]
    uniform = len(set(seeds)) == 1

    def remarks(result: Result) -> str:
        return ", ".join([*result.remarks, *result.seeds.split(", ")[1:]])

    notes = [*dict.fromkeys(filter(None, map(remarks, scored)))]
    letters = string.ascii_lowercase
    marks = {
        note: letters[i] if len(notes) <= len(letters) else f"({i + 1})"
        for i, note in enumerate(notes)
    }

    def cell(result: Result | None) -> str:
        if not result or not (estimate := result.estimate):
            return "--"
        mean, interval = estimate
        numbers = [mean, interval[1] - mean] if interval else [mean]
        text = r" \pm ".join(_number(metric_value(results.metric, n)) for n in numbers)
        mark = rf"\textsuperscript{{{marks[remarks(result)]}}}" if remarks(result) else ""
        return f"${text}${mark}" + ("" if uniform else f" ({len(result.values)})")

    labels, columns = results.labels, results.columns
    one_game = len({game for game, _ in columns}) == 1
    times = {when for _, when in columns}
    names = [
        when.capitalize() if one_game and when else f"{game_title(game)} {when * (len(times) > 1)}"
        for game, when in columns
    ]
    grid = [[cell(results.cells.get((label, *column))) for column in columns] for label in labels]
    header, titles = ["Variant", *names], labels
    if results.has_games_as_rows:
        header, titles, grid = ["Game", *labels], names, [[*row] for row in zip(*grid, strict=True)]
    rows = [[escape(title), *row] for title, row in zip(titles, grid, strict=True)]
    caption = escape(results.caption)
    if not one_game and len(times) == 1 and (when := times.pop()):
        caption += f" All are read {when}."
    if not uniform:
        caption += " The number of seeds is in parentheses."
    elif seeds[0] > 1:
        caption += f" There are {seeds[0]} seeds in each."
    caption += "".join(
        rf" \textsuperscript{{{mark}}}{escape(note)}." for note, mark in marks.items()
    )
    yield from _tables(name, caption, header, rows, inches)


def plain_tables(name: str, table: Table, inches: float) -> Iterator[str]:
    def cell(value: str | Value) -> str:
        if isinstance(value, str):
            return escape(value)
        return escape(value.text + "".join(f" ({note})" for note in value.notes))

    rows = [[cell(value) for value in row] for row in table.rows]
    yield from _tables(name, escape(f"{table.title}. {table.note}"), table.columns, rows, inches)
