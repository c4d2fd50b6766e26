"""Writes a report: the page, the figures, the CSV files, and the answer in the terminal."""

import base64
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import rich.box
import rich.table

from dqn_pl.report import latex, spreadsheets
from dqn_pl.report.blocks import Chart, Section, Table
from dqn_pl.report.comparison import gather
from dqn_pl.report.options import Options
from dqn_pl.report.sections import build_sections
from dqn_pl.report.style import paper_style
from dqn_pl.runs import storage
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

_DOTS_PER_INCH = 220
_CSV_FILES = "results.csv", "table.csv", "curves.csv"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dqn_pl.report", ""), autoescape=True, trim_blocks=True
)


@dataclass
class Report:
    trials: list[list[Any]]  # the rows of results.csv, with its header
    cells: list[list[Any]]  # those of table.csv
    figures: dict[str, Path]  # the PNG files


def write_report(
    folders: Sequence[Path], out: Path, options: Options | None = None, quiet: bool = False
) -> Report:
    options, page = options or Options(), out / "report.html"
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    written = {(out / name).resolve() for name in _CSV_FILES}
    for file in (file for file in options.baselines if file.resolve() in written):
        raise InputError(f"The report would write over the baseline {file}. Choose another --out.")

    evidence = gather(folders, options)
    title = ", ".join(study or "runs" for study in evidence.runs.study.unique())
    with paper_style():
        sections = build_sections(evidence, options)
        if not page.exists():  # it marks the folder as ours, even if what follows is interrupted
            unfinished = Section("", ["This report is not finished. Run the same command again."])
            storage.write_text(page, _page(title, [unfinished], {}))
        charts = [b for section in sections for b in section.blocks if isinstance(b, Chart)]
        figures = {chart.name: _save_figure(chart, out / "figures") for chart in charts}
    runs, cells = spreadsheets.of_runs(evidence.runs), spreadsheets.of_cells(evidence.comparisons)
    for name, frame in zip(
        _CSV_FILES, (runs, cells, spreadsheets.of_curves(evidence)), strict=True
    ):
        spreadsheets.write_csv(out / name, frame)
    _write_latex(sections, out, options.width)
    storage.write_text(page, _page(title, sections, figures))
    if not quiet:
        _print_answer(sections)
        terminal.say(f"Report: {page}")
        terminal.say(
            f"For a paper: {out / 'figure.tex'}, {out / 'table.tex'} and {out / 'figures'}"
        )
    return Report(spreadsheets.as_rows(runs), spreadsheets.as_rows(cells), figures)


def _save_figure(chart: Chart, folder: Path) -> Path:
    spreadsheets.write_csv(folder / f"{chart.name}.csv", chart.numbers)
    for suffix in "pdf", "png":
        with storage.replacing(path := folder / f"{chart.name}.{suffix}") as partial:
            chart.figure.savefig(partial, dpi=_DOTS_PER_INCH)
        chart.figure.set_layout_engine("none")  # laying out takes longer than drawing
    return path


def _write_latex(sections: list[Section], out: Path, inches: float) -> None:
    tables, figures = ["% Needs booktabs and graphicx."], ["% Needs graphicx."]
    for section in sections:
        for name, block in section.for_a_paper.items():
            if isinstance(block, Table):
                tables.append(latex.table(name, block, inches))
            else:
                figures.append(latex.figure(block, inches))
    storage.write_text(out / "table.tex", "\n".join(tables))
    storage.write_text(out / "figure.tex", "\n".join(figures))


def _page(title: str, sections: list[Section], figures: dict[str, Path]) -> str:
    images = {name: base64.b64encode(path.read_bytes()).decode() for name, path in figures.items()}
    return _TEMPLATES.get_template("page.html").render(
        title=title, sections=sections, images=images
    )


def _print_answer(sections: list[Section]) -> None:
    say = functools.partial(terminal.console().print, soft_wrap=False)
    for section in (section for section in sections if section.is_answer):
        if section.title not in ("", "Result"):
            say(f"\n{section.title}")
        for block in section.blocks:
            if isinstance(block, str):
                say(block)
            elif isinstance(block, Table) and not block.folded:
                columns = (rich.table.Column(name, overflow="fold") for name in block.columns)
                table = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD, show_edge=False)
                for row in block.rows:
                    table.add_row(*map(str, row))
                say(f"\n{block.title}", table, block.note, sep="\n")
