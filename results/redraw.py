"""Redraws the tables and figures of the README and the docs from the kept records.

It fills what lies between `<!-- NAME: RECORDS VIEW... -->` and `<!-- end -->`. RECORDS is a pattern
in results/records, or several joined by commas. Each VIEW is one of `VIEWS`, and NAME begins the
names of the figures.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dqn_pl import read_metrics
from dqn_pl.report import Options, answer, captions
from dqn_pl.report.blocks import Chart, Table, Value
from dqn_pl.report.charts import chart
from dqn_pl.report.collect import collect
from dqn_pl.report.comparison import Comparison, compare
from dqn_pl.report.figures import Figures
from dqn_pl.report.history import EVALUATION_SCORE
from dqn_pl.report.panels import panel
from dqn_pl.report.results import final_results
from dqn_pl.report.style import line_styles, paper_style
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal
from results import pictures, references

RECORDS = Path(__file__).with_name("records")
DOCS = RECORDS.parent.parent / "docs"
PAGES = DOCS.parent / "README.md", DOCS / "results.md", DOCS / "tutorial.md"


def comparison(folders: list[Path]) -> Comparison:
    (only,) = compare(collect(folders))
    return only


def every_seed(folders: list[Path]) -> Iterator[Table]:
    cells = [cell for cell in comparison(folders).cells if cell.scores]
    seeds = sorted({seed for cell in cells for seed in cell.scores})
    several_games = len({cell.game for cell in cells}) > 1
    rows = [
        [
            ", ".join(
                filter(None, [cell.game * several_games, cell.label, cell_label(cell.tuned)])
            ),
            *(terminal.number(cell.scores[s]) if s in cell.scores else "not run" for s in seeds),
        ]
        for cell in cells
    ]
    yield Table("Each seed's final score", ["", *(f"seed {seed}" for seed in seeds)], rows)


def by_name(folders: list[Path]) -> Iterator[Table]:
    """For one run of each agent, in folders that are named STUDY-GAME-AGENT."""
    rows = [
        [path.name.split("-", 2)[2].replace("-", " "), terminal.number(outcome["final_score"])]
        for path in folders
        if (outcome := RunFolder(path).outcome())
    ]
    yield Table("Seed 0's final score", ["Agent", "Score"], rows)


def evaluations(folders: list[Path]) -> Iterator[Table]:
    (run,) = folders
    rows = [row for row in read_metrics(run) if "eval/score_mean" in row]
    yield Table(
        "Evaluations during training",
        ["Steps", *(f"{row['agent_steps']:,}" for row in rows)],
        [
            ["Score", *(terminal.number(row["eval/score_mean"]) for row in rows)],
            ["Held-out max Q", *(f"{row['eval/held_out_max_q']:.2f}" for row in rows)],
        ],
    )


def final_scores(folders: list[Path]) -> Iterator[str | Table]:
    only = comparison(folders)
    return answer.answer(only, final_results(only))


def figure_2(folders: list[Path]) -> Iterator[Chart]:
    """As in Mnih et al. 2013: the score and the held-out Q, on each game."""
    only, options = comparison(folders), Options()
    metrics = EVALUATION_SCORE, "eval/held_out_max_q"
    panels = [panel(only.series, g, metric, options) for g in only.by_game for metric in metrics]
    caption = (
        "The evaluation score and the held-out Q. Held-out Q is the mean of the highest Q-value"
        " over fixed states of random play."
    )
    yield chart("figure2", caption, panels, line_styles(only.series), options)


def learning_curves(folders: list[Path]) -> Iterator[Chart]:
    figures = Figures(comparison(folders), Options())
    caption = f"{captions.subject(figures.panels)}. {captions.lines(figures.panels, Options())}"
    yield replace(figures.headline(), caption=caption)


def values(folders: list[Path]) -> Iterator[Chart]:
    """The ablation's held-out Q, at its higher learning rate."""
    whole, options = comparison(folders), Options(band="none")
    series = [cell for cell in whole.cells if cell.tuned["optimizer.lr"] == 1e-3]
    panels = [panel(series, "breakout", "eval/held_out_max_q", options)]
    caption = "The held-out Q on Breakout. Each line is the mean of 3 seeds."
    yield chart("values", caption, panels, line_styles(series), options)


VIEWS = {
    "values": values,
    "answer": final_scores,
    "seeds": every_seed,
    "agents": by_name,
    "evaluations": evaluations,
    "scores": learning_curves,
    "figure2": figure_2,
    "dopamine": references.dopamine,
    "100k": references.atari100k,
    "2013": references.table_of_2013,
}


def markdown(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns)]
    for row in table.rows:
        lines.append(
            ["<br>".join([f"**{c.text}**", *c.notes]) if isinstance(c, Value) else c for c in row]
        )
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"{table.title}:", text, table.note]))


def redraw(text: str) -> tuple[str, dict[str, Chart]]:
    """The page filled anew, and its figures by their paths from the page."""
    figures = {}

    def fill(marker: re.Match[str]) -> str:
        opening, name, pattern, views = marker.groups()
        parts = [opening]
        folders = [path for one in pattern.split(",") for path in sorted(RECORDS.glob(one))]
        for view in views.split():
            for block in VIEWS[view](folders):
                if isinstance(block, Chart):
                    figures[path := f"figures/{name}-{block.name}.png"] = block
                    subject, _, caption = block.caption.partition(". ")
                    parts.append(f"![{subject}]({path})\n\n{caption}")
                else:
                    parts.append(markdown(block) if isinstance(block, Table) else block)
        return "\n\n".join([*parts, "<!-- end -->"])

    return re.sub(r"(?s)(<!-- (\w+): (\S+) ([\w ]+) -->).*?<!-- end -->", fill, text), figures


if __name__ == "__main__":
    for page in PAGES:
        with paper_style():
            text, figures = redraw(page.read_text("utf-8"))
            for path, drawn in figures.items():
                drawn.figure.savefig(DOCS / path, dpi=150)
        page.write_text(text, "utf-8")
    pictures.draw(DOCS / "figures")
    games = sorted(path.name.split("-")[1] for path in RECORDS.glob("hour-*-seed0"))
    pictures.play_side_by_side(games, DOCS / "figures/agents.gif")
