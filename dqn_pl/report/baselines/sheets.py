"""CSV files as spreadsheets in any country save them, and those laid out as curves.csv."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from dqn_pl.support.errors import InputError
from dqn_pl.support.terminal import plural

CURVES_COLUMNS = ["variant", "game", "seed", "metric", "agent_steps", "value"]
_HEADER_WITHIN_LINES = 20  # a title may stand above it
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# By decimal mark. Thousands may be grouped by the other mark, a space or an apostrophe.
_GROUPING = {".": r"[,\s'’_]", ",": r"[.\s'’_]"}
_NUMBER = {
    mark: rf"[-+]?(?=\{mark}?\d)(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*)"
    rf"(?:\{mark}\d*)?(?:[eE][-+]?\d+)?"
    for mark, group in _GROUPING.items()
}


class Sheet:
    """`cells` holds the text under a header, and is indexed by the number of the line."""

    def __init__(self, text: str, header_line: int, delimiter: str) -> None:
        self._delimiter = delimiter
        lines = itertools.islice(io.StringIO(text, newline=None), header_line, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            (_, header), *rows = [(header_line + reader.line_num, row) for row in reader]
        except csv.Error as error:
            raise InputError(f"it is not CSV: {error}") from error
        kept = {line: row for line, row in rows if row != header and not _is_gap_or_footnote(row)}
        width = len(header)
        for line, row in kept.items():
            if len(row) < width - 1 or any(row[width:]):  # an empty last cell may be left off
                raise InputError(f"line {line} has {plural(len(row), 'cell')}, not {width}")
        cells = [[cell.strip() for cell in [*row, ""][:width]] for row in kept.values()]
        names = [name.strip() for name in header]
        self.cells = pd.DataFrame(cells, list(kept), names, dtype=object)

    def numbers(self, columns: list[str]) -> pd.DataFrame:
        """Read with the one decimal mark that fits them all. A cell without a value is NaN."""
        cells = self.cells[columns].replace("−", "-", regex=True)
        texts = pd.concat(cells[name] for name in columns).astype(object).sort_index(kind="stable")
        texts = texts[~texts.str.lower().isin(_NO_VALUE)]
        marks = list(_NUMBER)
        for line, text in texts.drop_duplicates().items():
            fitting = [mark for mark in _NUMBER if re.fullmatch(_NUMBER[mark], text)]
            if not (marks := [mark for mark in marks if mark in fitting]):
                like = " like those above it" if fitting else ""
                raise InputError(f"line {line}: {text[:40]!r} is not a number{like}")
        unclear = texts[texts.str.contains("," if self._delimiter == "," else "[.,]")]
        if len(marks) > 1 and len(unclear):
            line, text = next(unclear.items())
            raise InputError(
                f"line {line}: {text} could be {_number(text, '.'):g} or {_number(text, ','):g}."
                " Save it without thousands separators, and with four decimals"
            )
        return cells.map(_number, mark=marks[0]).astype(float)


def _number(text: str, mark: str) -> float:
    if text.lower() in _NO_VALUE:
        return np.nan
    return float(re.sub(_GROUPING[mark], "", text).replace(",", "."))


def _is_gap_or_footnote(row: list[str]) -> bool:
    """A row of data with another delimiter is one cell too, but it must not be skipped."""
    filled = [cell for cell in row if cell.strip()]
    return len(filled) <= 1 and not re.search(r"[,;\t|][-\d.,]+[,;\t|][-\d.,]+$", "".join(filled))


def _possible_headers(text: str) -> Iterator[tuple[list[str], int, str]]:
    """The names in each of the first lines under each delimiter, with the line and delimiter."""
    lines = itertools.islice(io.StringIO(text, newline=None), _HEADER_WITHIN_LINES)
    for (number, line), delimiter in itertools.product(enumerate(lines), ",;\t|"):
        yield [name.strip() for name in line.replace('"', "").split(delimiter)], number, delimiter


def find(text: str, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    for names, number, delimiter in _possible_headers(text):
        if is_header(names):
            return Sheet(text, number, delimiter)
    return None


def in_range(points: pd.DataFrame) -> pd.DataFrame:
    """The points that have a value, checked. Their index is their line."""
    points = points[points.value.notna()]
    if len(odd := points[~(points.agent_steps.between(0, 1e15) & np.isfinite(points.value))]):
        raise InputError(f"line {odd.index[0]}: its steps or its value is missing or out of range")
    return points


def _lacking(names: list[str]) -> list[str]:
    return [name for name in CURVES_COLUMNS if name not in map(_column_name, names)]


def is_curves(names: list[str]) -> bool:
    return not _lacking(names)


def lacking_columns(text: str) -> list[str]:
    """Of curves.csv, in the line that comes nearest to its header."""
    return min((_lacking(names) for names, _, _ in _possible_headers(text or " ")), key=len)


def read_curves(sheet: Sheet) -> pd.DataFrame:
    cells = sheet.cells = sheet.cells.rename(columns=_column_name)
    for name in CURVES_COLUMNS:
        if (count := list(cells).count(name)) != 1:
            raise InputError(f"it has {count} columns named {name}")
        if name not in ("seed", "value") and len(empty := cells.index[cells[name] == ""]):
            raise InputError(f"line {empty[0]} has no {name}")
    names = cells[["variant", "game", "seed", "metric"]].apply(_as_first_spelled)
    names["seed"] = names.seed.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    return in_range(names.join(sheet.numbers(["agent_steps", "value"]))).assign(kind="curves")


def _column_name(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.lower())


def _as_first_spelled(names: pd.Series) -> pd.Series:
    """Spellings that look alike are one name."""
    names = names.replace(r"^'(?=\s*[-=+@])", "", regex=True)  # which keeps a formula from running
    looks = names.map(lambda name: " ".join(unicodedata.normalize("NFKC", name).split()))
    return names.groupby(looks).transform("first")
