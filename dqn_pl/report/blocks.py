"""What a report is made of. The page, the terminal and the files all show these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from dqn_pl.agent.estimates import Estimate


@dataclass(frozen=True)
class Value:
    """A table's cell, with small print beneath."""

    text: str
    notes: tuple[str, ...] = ()
    interval: str = ""
    margin: str = ""  # half the interval, if that is symmetric, as a paper writes it after ±
    findings: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimate: Estimate, write: Callable[[float], str], *notes: str) -> "Value":
        return cls(write(estimate.value), notes, " to ".join(map(write, estimate.interval or ())))

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text, self.interval, *self.notes, *self.findings]))


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Value]]
    note: str = ""
    folded: bool = False


@dataclass
class Chart:
    name: str  # of its files
    caption: str
    figure: Figure
    numbers: pd.DataFrame  # the points that it draws


Block = str | Table | Chart


@dataclass
class Section:
    title: str
    blocks: list[Block]
    is_answer: bool = False  # also printed in the terminal
    for_a_paper: dict[str, Table | Chart] = field(default_factory=dict)  # by LaTeX label
