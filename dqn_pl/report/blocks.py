"""What a report is made of. The page, the terminal and the files all show these."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib.figure import Figure

Rows = list[list[Any]]  # the first holds the columns' names


class Value(NamedTuple):
    """A table's cell, with small print beneath."""

    text: str
    notes: tuple[str, ...] = ()


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str | Value]]
    note: str = ""
    folded: bool = False


@dataclass
class Chart:
    name: str  # of its files
    caption: str
    figure: Figure
    numbers: Rows = field(default_factory=list)  # the points that it draws


Block = str | Table | Chart


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    is_answer: bool = False  # also printed in the terminal
