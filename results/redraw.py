"""Redraws the tables and figures of docs/results.md from the kept records.

It fills what lies between `<!-- NAME: RECORDS -->` and `<!-- end -->`, where RECORDS is a pattern
of folders in results/records.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib

from dqn_pl import terminal
from dqn_pl.estimates import mean_interval
from dqn_pl.report import answer, charts
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.collect import collect
from dqn_pl.report.comparison import Comparison, compare

RESULTS = Path(__file__).parent
DOCS = RESULTS.parent / "docs"


def markdown(block: str | Table) -> str:
    if isinstance(block, str):
        return block
    lines = [block.columns, ["---"] * len(block.columns)]
    for row in block.rows:
        lines.append(
            ["<br>".join([f"**{c.text}**", *c.notes]) if isinstance(c, Value) else c for c in row]
        )
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"{block.title}:", table, block.note]))


def every_seed(comparison: Comparison) -> Table:
    cells = [cell for cell in comparison.cells if cell.scores]
    seeds = sorted({seed for cell in cells for seed in cell.scores})
    rows = [
        [
            ", ".join([answer.short_label(cell), *(f"{k}={v}" for k, v in cell.tuned.items())]),
            *(terminal.number(cell.scores[s]) if s in cell.scores else "not run" for s in seeds),
        ]
        for cell in cells
    ]
    return Table("Each seed's final score", ["", *(f"seed {seed}" for seed in seeds)], rows)


def runs(name: str, pattern: str) -> Iterator[str | Table]:
    (comparison,) = compare(collect(sorted((RESULTS / "records").glob(pattern))))
    if len(comparison.cells) > 1:
        yield from answer.answer(comparison)
    yield every_seed(comparison)
    for chart in charts.learning_curves(comparison, suffix=""):
        if chart.name == "scores" or len(comparison.cells) > 1:
            path = f"figures/{name}-{chart.name}.png"
            chart.figure.savefig(DOCS / path, dpi=100)
            yield f"![{chart.caption}]({path})"


def random_play(pattern: str) -> Iterator[Table]:
    played = [json.loads(file.read_text()) for file in sorted((RESULTS / "records").glob(pattern))]
    rows = [
        [one["game"], mean_interval(one["scores"]).text(), f"{one['published']['random']:g}"]
        for one in played
    ]
    yield Table("Mean score, with its 95% interval", ["Game", "Ours", "Mnih et al. 2013"], rows)


def fill(marker: re.Match[str]) -> str:
    name, pattern = marker.groups()
    blocks = random_play(pattern) if name == "random" else runs(name, pattern)
    return "\n\n".join([f"<!-- {name}: {pattern} -->", *map(markdown, blocks), "<!-- end -->"])


if __name__ == "__main__":
    page = DOCS / "results.md"
    with matplotlib.rc_context(charts.STYLE):
        text = re.sub(r"(?s)<!-- (\w+): (\S+) -->.*?<!-- end -->", fill, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
