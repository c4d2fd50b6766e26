"""Redraws the tables and figures of the README and the docs from the kept records.

It fills what lies between `<!-- NAME: RECORDS VIEW... -->` and `<!-- end -->`. RECORDS is a study,
or `STUDY/PATTERN` for some of its runs, or several of those joined by commas. Each VIEW is one of
`VIEWS`, and NAME begins the names of the figures.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dqn_pl import read_metrics
from dqn_pl.report import Options, captions, scores, sections
from dqn_pl.report.blocks import Block, Chart, Table, Value
from dqn_pl.report.comparison import Comparison, gather
from dqn_pl.report.curves import EVALUATION_SCORE
from dqn_pl.report.figures import Figures
from dqn_pl.report.lines import mean_lines
from dqn_pl.report.quantities import counts, game_title, listed
from dqn_pl.report.style import paper_style
from dqn_pl.report.tuning import tuning_section
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import cell_label
from dqn_pl.support import terminal
from results import archive, references

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
_MARKED = re.compile(r"(?s)(<!-- (\w+): (\S+) ([\w ]+) -->).*?<!-- end -->")
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(DOCS.glob("*.md")))
    if _MARKED.search(p.read_text("utf-8"))
]
_HELD_OUT_Q = "eval/held_out_max_q"
_A_CLEAR_WIN = 15  # on Pong


def comparison(folders: list[Path]) -> Comparison:
    (only,) = gather(folders, Options()).comparisons
    return only


def every_seed(folders: list[Path]) -> Iterator[Table]:
    runs = gather(folders, Options()).runs.dropna(subset="final_score")
    runs = runs[runs.is_compared]
    names = [
        [game_title(run.game) if runs.game.nunique() > 1 else "", run.label, cell_label(run.tuned)]
        for run in runs.itertuples()
    ]
    runs["name"] = [", ".join(filter(None, parts)) for parts in names]
    table = runs.pivot(index="name", columns="seed", values="final_score").loc[runs.name.unique()]
    rows = [
        [name, *("not run" if pd.isna(score) else terminal.number(score) for score in seeds)]
        for name, seeds in table.iterrows()
    ]
    yield Table("Each seed's final score", ["", *(f"seed {seed}" for seed in table)], rows)


def clear_wins(folders: list[Path]) -> Iterator[str]:
    only = comparison(folders)
    runs = only.ours
    yield (
        f"**{(runs.final_score >= _A_CLEAR_WIN).sum()} of {len(runs)} seeds reach +{_A_CLEAR_WIN}**"
        f" after {counts(runs.scored_steps, 'step')}. Each score is the mean of"
        f" {counts(runs.episodes, 'episode')} ({only.rules})."
    )
    if runs.precision.nunique() > 1:
        seeds = runs.sort_values("seed").groupby("precision").seed
        yield " ".join(f"Seeds {listed(map(str, own))} trained in {name}." for name, own in seeds)


def by_name(folders: list[Path]) -> Iterator[Table]:
    """For one run of each agent, in folders that are named GAME-AGENT."""
    played = pd.DataFrame(
        [*path.name.split("-", 1), terminal.number(RunFolder(path).outcome()["final_score"])]
        for path in folders
    )
    table = played.pivot(index=1, columns=0, values=2).fillna("not run")
    rows = [[agent.replace("-", " "), *row] for agent, row in table.iterrows()]
    yield Table("Seed 0's final score", ["Agent", *table], rows)


def evaluations(folders: list[Path]) -> Iterator[Table]:
    (run,) = folders
    rows = [row for row in read_metrics(run) if EVALUATION_SCORE in row]
    yield Table(
        "Evaluations during training",
        ["Steps", *(f"{row['agent_steps']:,}" for row in rows)],
        [
            ["Score", *(terminal.number(row[EVALUATION_SCORE]) for row in rows)],
            ["Held-out max Q", *(terminal.number(row[_HELD_OUT_Q]) for row in rows)],
        ],
    )


def final_scores(folders: list[Path]) -> Iterator[str | Table]:
    only = comparison(folders)
    return sections.final_scores(only, scores.final_values(only.ours))


def learning_curves(folders: list[Path]) -> Iterator[Chart]:
    figures = Figures(only := comparison(folders), Options())
    subject, lines = captions.subject(figures.metric, only.games), figures.lines
    yield replace(figures.headline(), caption=f"{subject}. {captions.of_lines(lines, Options())}")


def _drawn(
    name: str, subject: str, only: Comparison, metrics: list[str], options: Options
) -> Chart:
    lines = mean_lines(only, metrics, options)
    return Figures(only, options).of_metrics(name, subject, metrics, lines)


def figure_2(folders: list[Path]) -> Iterator[Chart]:
    """As in Mnih et al. 2013: the score and the held-out Q, on each game."""
    subject = (
        "The evaluation score and the held-out Q. Held-out Q is the mean of the highest Q-value"
        " over fixed states of random play."
    )
    yield _drawn(
        "figure2", subject, comparison(folders), [EVALUATION_SCORE, _HELD_OUT_Q], Options()
    )


def values(folders: list[Path]) -> Iterator[Chart]:
    """The ablation's held-out Q, at its higher learning rate."""
    whole = comparison(folders)
    only = replace(whole, runs=whole.runs[[t["optimizer.lr"] == 1e-3 for t in whole.runs.tuned]])
    yield _drawn("values", "The held-out Q on Breakout.", only, [_HELD_OUT_Q], Options(band="none"))


def searches(folders: list[Path]) -> Iterator[Chart]:
    for study, manifest in gather(folders, Options()).sweeps.items():
        for block in tuning_section(study, manifest, Options.width).blocks:
            if isinstance(block, Chart):
                yield replace(block, name="searches")


VIEWS = {
    "answer": final_scores,
    "seeds": every_seed,
    "wins": clear_wins,
    "agents": by_name,
    "evaluations": evaluations,
    "scores": learning_curves,
    "figure2": figure_2,
    "values": values,
    "searches": searches,
    "dopamine": references.dopamine,
    "100k": references.atari100k,
    "2013": references.table_of_2013,
    "atari5": references.table_of_atari5,
    "headline": references.headline,
}


def markdown(table: Table) -> str:
    def cell(value: str | Value) -> str:
        text = value if isinstance(value, str) else value.text
        text = text.replace("*", r"\*")
        return (
            text
            if isinstance(value, str)
            else "<br>".join([f"**{text}**", *str(value).splitlines()[1:]])
        )

    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    text = "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
    return "\n\n".join(filter(None, [f"{table.title}:", text, table.note]))


def _blocks(records: str, views: list[str], scratch: Path) -> list[Block]:
    folders = []
    for study, _, pattern in (one.partition("/") for one in records.split(",")):
        if not (scratch / study).exists():
            archive.unpack(study, scratch / study)
        folders += sorted((scratch / study).glob(pattern or "*"))
    if not folders:
        return ["No run of this has been recorded yet."]
    return [block for view in views for block in VIEWS[view](folders)]


def redraw(text: str) -> tuple[str, dict[str, Chart]]:
    """The page filled anew, and its figures by their paths from docs/."""
    figures = {}

    def fill(marker: re.Match[str]) -> str:
        opening, name, records, views = marker.groups()
        parts = [opening]
        for block in _blocks(records, views.split(), Path(scratch)):
            if isinstance(block, Chart):
                figures[path := f"figures/{name}-{block.name}.png"] = block
                subject, _, caption = block.caption.partition(". ")
                parts.append(f"![{subject}]({path})\n\n{caption}")
            else:
                parts.append(markdown(block) if isinstance(block, Table) else block)
        return "\n\n".join([*parts, "<!-- end -->"])

    with tempfile.TemporaryDirectory() as scratch:
        return _MARKED.sub(fill, text), figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pages", nargs="*", type=Path, help="default: all, and the pictures of the shipped agents"
    )
    pages = parser.parse_args().pages
    for page in pages or PAGES:
        with paper_style():
            text, figures = redraw(page.read_text("utf-8"))
            for path, drawn in figures.items():
                drawn.figure.savefig(DOCS / path, dpi=150)
        page.write_text(text, "utf-8")
    if not pages:
        from results import pictures  # which needs torch, and minutes to play

        pictures.draw(DOCS / "figures")
        games = [
            game for game in references.GAMES_OF_2013 if (ROOT / f"agents/{game}.ckpt").exists()
        ]
        pictures.play_side_by_side(games, DOCS / "figures/agents.gif")


if __name__ == "__main__":
    main()
