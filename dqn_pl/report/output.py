"""Writes a report: the page, the figures, the CSV files, and the answer in the terminal."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import rich.box
import rich.table

from dqn_pl.report import spreadsheets
from dqn_pl.report.baselines import read_baselines
from dqn_pl.report.blocks import Chart, Rows, Section, Table, Value
from dqn_pl.report.collect import collect
from dqn_pl.report.comparison import compare
from dqn_pl.report.options import Options
from dqn_pl.report.sections import build_contents
from dqn_pl.report.selection import select
from dqn_pl.report.style import paper_style
from dqn_pl.runs import storage
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

_DOTS_PER_INCH = 220
_CSV_FILES = "results.csv", "table.csv", "curves.csv"


@dataclass
class Report:
    trials: Rows
    cells: Rows
    figures: dict[str, Path]  # the PNG files


def write_report(folders: Sequence[Path], out: Path, options: Options = Options()) -> Report:  # noqa: B008
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    written = {(out / name).resolve() for name in _CSV_FILES}
    for file in (file for file in options.baselines if file.resolve() in written):
        raise InputError(f"The report would write over the baseline {file}. Choose another --out.")
    baselines = read_baselines(options.baselines)
    studies = collect(folders)
    comparisons = compare(studies)
    notes = select(comparisons, baselines, options)
    with paper_style():
        contents = build_contents(studies, comparisons, notes, options)
        blocks = [block for section in contents.sections for block in section.blocks]
        figures = {b.name: _save_figure(b, out / "figures") for b in blocks if isinstance(b, Chart)}
    report = Report(spreadsheets.trial_rows(studies), spreadsheets.cell_rows(comparisons), figures)
    spreadsheets.write_csv(out / "results.csv", report.trials)
    spreadsheets.write_csv(out / "table.csv", report.cells)
    spreadsheets.write_curves(out / "curves.csv", comparisons)
    for name, package, parts in (
        ("table.tex", "booktabs", contents.latex_tables),
        ("figure.tex", "graphicx", contents.latex_figures),
    ):
        storage.write_text(out / name, "\n".join([f"% Needs the package {package}.", *parts]))
    title = ", ".join(study.name for study in studies)
    storage.write_text(out / "report.html", _page(title, contents.sections, figures))
    _print_answer(contents.sections)
    terminal.say(f"Report: {out / 'report.html'}")
    terminal.say(f"For a paper: {out / 'figure.tex'}, {out / 'table.tex'} and {out / 'figures'}")
    return report


def _save_figure(chart: Chart, folder: Path) -> Path:
    if chart.numbers:
        spreadsheets.write_csv(folder / f"{chart.name}.csv", chart.numbers)
    for suffix in "pdf", "png":
        with storage.replacing(path := folder / f"{chart.name}.{suffix}") as partial:
            chart.figure.savefig(partial, dpi=_DOTS_PER_INCH)
        chart.figure.set_layout_engine("none")  # laying out takes longer than drawing
    return path


def _page(title: str, sections: list[Section], figures: dict[str, Path]) -> str:
    loader = jinja2.PackageLoader("dqn_pl.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(
        "page.html"
    )
    images = {name: base64.b64encode(path.read_bytes()).decode() for name, path in figures.items()}
    return template.render(title=title, sections=sections, images=images)


def _print_answer(sections: list[Section]) -> None:
    console = terminal.console()
    for section in sections:
        if section.is_answer and section.title not in ("", "Result"):
            console.print(f"\n{section.title}", soft_wrap=False)
        for block in section.blocks if section.is_answer else []:
            if isinstance(block, str):
                console.print(block, soft_wrap=False)
            elif isinstance(block, Table):
                table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False)
                for column in block.columns:
                    table.add_column(column, overflow="fold")
                for row in block.rows:
                    table.add_row(
                        *("\n".join([c.text, *c.notes]) if isinstance(c, Value) else c for c in row)
                    )
                console.print(
                    f"\n{block.title}",
                    table,
                    block.note and f"{block.note}\n",
                    sep="\n",
                    soft_wrap=False,
                )
