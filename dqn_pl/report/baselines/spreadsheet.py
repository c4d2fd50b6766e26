"""CSV in the layout of curves.csv, as spreadsheets in any country save it."""

import csv
import functools
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator

from dqn_pl.config.games import resolve_game
from dqn_pl.report.baselines.baseline import Point
from dqn_pl.support.errors import InputError
from dqn_pl.support.terminal import plural

_HEADER_WITHIN_LINES = 20
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# By decimal mark. Thousands may be grouped by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=\{mark}?\d)([1-9]\d{{0,2}}([{other}\s'’_]\d{{3}})+|\d*)(\{mark}\d*)?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_GROUPING = {mark: re.compile(rf"[{other}\s'’_]") for mark, other in (".,", ",.")}


def read(text: str) -> Iterator[Point]:
    delimiter = _delimiter(text)
    try:
        rows = dict(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(f"it is not CSV: {error}") from error
    mark = _decimal_mark(rows, delimiter)
    spellings: dict[str, str] = {}

    @functools.cache
    def name(cell: str) -> str:
        """As it was first spelled, if two spellings look alike."""
        text = re.sub(r"^'(?=\s*[-=+@])", "", cell)  # which keeps a spreadsheet from running it
        return spellings.setdefault(" ".join(unicodedata.normalize("NFKC", text).split()), text)

    for line, (variant, game, seed, metric, steps, value) in rows.items():
        agent_steps, number = _number(steps, mark), _number(value, mark)
        if not 0 <= agent_steps <= 1e15 or not math.isfinite(number):
            raise InputError(f"line {line}: {steps[:20]} steps or {value[:20]} is out of range")
        seed = re.sub(r"^(\d+)[.,]0+$", r"\1", seed)
        yield Point(name(variant), _game(name(game)), name(seed), name(metric), agent_steps, number)


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _delimiter(text: str) -> str:
    """The one that gives a header. A title may stand above it."""
    lines = list(itertools.islice(io.StringIO(text, newline=None), _HEADER_WITHIN_LINES))
    absent, delimiter = min(
        (
            ([c for c in Point._fields if c not in _names(line.replace('"', "").split(mark))], mark)
            for line in lines or [""]
            for mark in ",;\t|"
        ),
        key=lambda attempt: len(attempt[0]),
    )
    if absent:
        raise InputError(f"it has no column named {', '.join(absent)}")
    return delimiter


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and its six cells, for the lines that have a value."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header = next((row for row in reader if set(_names(row)) >= set(Point._fields)), None)
    if header is None:
        raise InputError("a quotation mark above its header is never closed")
    names = _names(header)
    if repeated := [name for name in Point._fields if names.count(name) > 1]:
        raise InputError(f"it has two columns named {repeated[0]}")
    columns = [names.index(name) for name in Point._fields]
    for row in reader:
        where = f"line {reader.line_num}"
        if row == header or _is_gap_or_footnote(row):
            continue
        if len(row) < max(columns) or any(row[len(header) :]):
            raise InputError(
                f"{where} has {plural(len(row), 'cell')}, and the header has {len(header)}"
            )
        cells = [row[column].strip() if column < len(row) else "" for column in columns]
        for name, cell in zip(Point._fields, cells, strict=True):
            if not cell and name not in ("seed", "value"):
                raise InputError(f"{where} has no {name}")
        if cells[-1].lower() not in _NO_VALUE:
            yield reader.line_num, [*cells[:-2], *(cell.replace("−", "-") for cell in cells[-2:])]


def _is_gap_or_footnote(row: list[str]) -> bool:
    """A row of data with another delimiter is one cell too, but it must not be skipped."""
    filled = [cell for cell in row if cell.strip()]
    return len(filled) <= 1 and not re.search(r"[,;\t|][-\d.,]+[,;\t|][-\d.,]+$", "".join(filled))


def _decimal_mark(rows: dict[int, list[str]], delimiter: str) -> str:
    """The one with which every number can be read. 1,234 alone could be read with either."""
    numbers = [(line, text) for line, cells in rows.items() for text in cells[-2:]]
    marks = [".", ","]
    for line, text in numbers:
        if not (fitting := [mark for mark in marks if _NUMBER[mark].fullmatch(text)]):
            like = " like those above it" * any(p.fullmatch(text) for p in _NUMBER.values())
            raise InputError(f"line {line}: {text[:40]!r} is not a number{like}")
        marks = fitting
    for line, text in numbers if len(marks) > 1 else ():
        if "," in text or ("." in text and delimiter != ","):
            raise InputError(
                f"line {line}: {text} could be {_number(text, '.'):g} or {_number(text, ','):g}."
                " Save it without thousands separators, and with four decimals"
            )
    return marks[0]


def _number(text: str, mark: str) -> float:
    return float(_GROUPING[mark].sub("", text).replace(",", "."))


@functools.lru_cache(maxsize=1024)
def _game(spelling: str) -> str:
    try:
        return resolve_game(spelling).id
    except InputError:  # an environment of the user's own
        return spelling
