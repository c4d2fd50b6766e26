"""What a user may choose about a report's figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    baselines: Sequence[Path] = ()
    metrics: Sequence[str] = ()  # the first is the headline
    clock: str = "steps"  # or frames, or time
    smooth: float | None = None  # a window's width, on the clock
    range: tuple[float, float] | None = None  # on the clock
    variants: Sequence[str] = ()
    labels: Sequence[str] = ()
    band: str = "range"  # or ci, or none
    width: float = 6.75  # inches
