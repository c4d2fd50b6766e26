"""What the figures draw, and the numbers that come out beside them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import cartpole
from made_up_runs import csv_rows, drawn, logged, made_up, page_text

from dqn_pl import fit
from dqn_pl.report import Options, latex, spreadsheets
from dqn_pl.report.bands import Band, Trace
from dqn_pl.report.collect import collect
from dqn_pl.report.comparison import compare
from dqn_pl.report.figures import Figures
from dqn_pl.report.history import read_history
from dqn_pl.report.style import paper_style


@pytest.fixture
def rivals():
    """`steady` trains better and leads in evaluations; `late` has the better final score."""
    for name, level, final, keys in ("steady", 8, 5, {}), ("late", 2, 20, {"model.double": True}):
        for seed in 0, 1:
            rows = logged("train/score", [level + seed + n for n in range(8)], every=50)
            rows += logged("eval/score_mean", [level + seed] * 4)
            rows += logged("mine/dormant", [0.5, 0.25 / (1 + seed)], every=200)
            keys = keys | {"recipe": name, "total_steps": 400}
            made_up(f"runs/{name}{seed}", final + 2 * seed, keys, seed, rows=rows)


def legend(figure):
    return [text.get_text().strip() for text in figure.legends[0].get_texts()]


def test_the_headline_figure_ends_at_the_tables_scores(cli, rivals, figures):
    cli("report", "runs")
    (axes,) = figures["scores"].axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [[2.5] * 3 + [21], [8.5] * 3 + [6]]
    assert [row["mean"] for row in csv_rows("table.csv")] == ["21.0", "6.0"]
    assert r"late & $21.0 \pm 12.7$" in Path("report/table.tex").read_text()
    assert axes.get_ylabel() == "Evaluation score (points)\nmean and range of seeds"
    assert drawn("low", "high", variant="late")[-1] == (20, 22)
    assert "mean of 2 seeds, in a band from the lowest" in Path("report/figure.tex").read_text()


def test_a_diverged_seed_stays_in_the_curve_as_it_does_in_the_table(cli):
    made_up("runs/a", 10, {"total_steps": 400}, rows=logged("eval/score_mean", [1, 2, 3, 4]))
    rows = logged("eval/score_mean", [3])
    made_up("runs/b", -2, {"total_steps": 400}, 1, diverged=True, rows=rows, agent_steps=200)
    cli("report", "runs")
    assert drawn("seeds", "mean") == [(2, 2), (2, 0), (2, 0.5), (2, 4)]


def test_a_curve_marks_where_its_seeds_fall(cli, figures):
    for seed, length in enumerate([2, 6, 6]):
        made_up(f"runs/{seed}", None, seed=seed, rows=logged("eval/score_mean", [seed] * length))
    cli("report", "runs")
    assert [(text.get_text(), text.xy) for text in figures["scores"].axes[0].texts] == [
        ("n=2", (200, 1))
    ]
    assert "at 600 steps nature2015 1.0 -1.5 to 3.5 3 seeds 1.5 -4.9 to 7.9 2 seeds" in page_text()


def test_the_users_metrics_are_drawn_unasked_and_any_can_lead(cli, rivals, figures):
    cli("report", "runs")
    assert figures["logged"].axes[0].get_ylabel().startswith("mine/dormant")
    assert drawn("mean", figure="logged", variant="late") == [(0.5,), (0.1875,)]
    cli("report", "runs", "--metric", "mine/dormant", "train/score")
    assert drawn("mean", variant="late") == [(0.5,), (0.1875,)] and "metric-train-score" in figures
    assert (
        r"late & $0.188 \pm 0.794$" in Path("report/table.tex").read_text().split("bottomrule")[0]
    )


@pytest.mark.parametrize(
    ("words", "clock", "points"),
    [
        ("--smooth 200", "agent_steps", [(200, 4), (400, 8)]),
        ("--smooth 0 --range 100 0.2k", "agent_steps", [(100, 3.5), (150, 4.5), (200, 5.5)]),
        ("--x frames --smooth 800", "frames", [(800, 4), (1600, 8)]),
        ("--x time --smooth 20s --range 0 0.5m", "wall_seconds", [(20, 4)]),
    ],
)
def test_clock_smoothing_and_range(cli, rivals, words, clock, points):
    assert cli("report", "runs", "--metric", "train/score", *words.split())[0] == 0
    assert drawn(clock, "mean", variant="late") == points
    assert f"late & ${points[-1][1]:.1f} " in Path("report/table.tex").read_text()


def test_variants_come_in_the_order_and_under_the_labels_given(cli, rivals, figures):
    made_up("runs/third", 1, {"recipe": "third", "model.dueling": True})
    words = "--variants", "STEAD", "late", "--labels", "_DQN", "Ours", "--band", "ci"
    _, out, _ = cli("report", "runs", *words)
    assert legend(figures["scores"]) == ["_DQN", "Ours"] and "leaves out “third”" in out
    assert re.findall(r"(\S+) & \$", Path("report/table.tex").read_text()) == [r"\_DQN", "Ours"]
    (row,) = csv_rows("table.csv", variant="Ours")
    interval = float(row["low"]), float(row["high"])
    assert drawn("low", "high", variant="Ours")[-1] == pytest.approx(interval)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--metric mine/dorman", "Did you mean mine/dormant"),
        ("--variants absent", "“late”, “steady”"),
        ("--variants a", "several"),
        ("--variants late lat", "twice"),
        ("--labels A", "for each name"),
        ("--variants late steady --labels A A", "different label"),
        ("--smooth 0.9", "whole steps"),
        ("--range 0 1,000", "whole steps"),
        ("--range 2M 1M", "lower end"),
        ("--range 1M 2M", "no curve"),
        ("--width 1000", "inches"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(refused, rivals, words, said):
    assert said in refused("report", "runs", *words.split())


def test_a_pdf_is_a_column_wide_with_embedded_fonts_and_lines_that_need_no_colour(
    cli, rivals, figures, rendered
):
    cli("report", "runs", "--width", "column")
    pdf = Path("report/figures/scores.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf
    first, second = figures["scores"].axes[0].lines
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()


def test_curves_csv_holds_what_was_logged(cli, rivals):
    cli("report", "runs", "--smooth", "400", "--range", "0", "400")
    rows = csv_rows("curves.csv", variant="late", seed="1")
    assert list(rows[0]) == ["variant", "game", "seed", "metric", "agent_steps", "value"]
    assert len(rows) == 8 + 4 + 2 + 1
    assert [list(row.values())[3:] for row in rows[-3:]] == [
        ["mine/dormant", "200", "0.5"],
        ["mine/dormant", "400", "0.125"],
        ["final_score", "400", "22.0"],
    ]


def test_in_a_large_report_only_the_long_curves_are_averaged(cli, monkeypatch):
    monkeypatch.setattr(spreadsheets, "_POINTS_IN_ALL", 250)
    made_up("runs/a", None, rows=logged("long", range(1000)) + logged("short", range(50)))
    cli("report", "runs")
    assert [row["value"] for row in csv_rows("curves.csv", metric="long")[:2]] == ["2.0", "7.0"]
    assert len(csv_rows("curves.csv", metric="short")) == 50


def test_a_long_record_is_thinned_evenly_and_keeps_its_rare_rows():
    rows = [{"agent_steps": n, "train/score": n} for n in range(1, 5001)]
    rows[2500] = {"agent_steps": 2501, "rare": 7, "note": "text", "list": [1], "nan": None}
    Path("m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"train/score"')
    history = read_history(Path("m.jsonl"), most_episodes=100)
    assert history.curves["train/score"].values == pytest.approx(np.linspace(1, 5000, 100), abs=2)
    assert history.thinned and list(history.curves) == ["train/score", "rare"]
    assert [list(part) for part in history.curves["rare"]] == [[2501], [7]]


def test_latex_text_is_escaped():
    assert latex.escape("[a] 5% $x_1$ & \\input{b} --c\n\né λ") == (
        r"{[}a] 5\% \$x\_1\$ \& \textbackslash{}input\{b\} -{}-c é $\lambda$"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_and_the_figure_compile(cli, rendered):
    names = "*a & b_c % #1 ^~ \\input{absent} <|>", "[学] ðą ε=1 🙂 " + "long " * 30
    for index, name in enumerate(names):
        made_up(f"runs/{index}", -1e8, {"variant": name})
    cli("report", "runs")
    Path("report/paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{table}\input{figure}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd="report", capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_on_wall_time_a_finished_seed_keeps_its_score_until_the_slowest_ends(cli):
    for seed, seconds in enumerate([10, 30]):
        rows = [
            {"agent_steps": 100 * n, "wall_seconds": seconds * n, "eval/score_mean": 0}
            for n in (1, 2)
        ]
        made_up(f"runs/{seed}", 4 + 2 * seed, {"total_steps": 200}, seed, rows=rows)
    cli("report", "runs", "--x", "time")
    assert drawn("wall_seconds", "seeds", "mean")[-2:] == [(30, 2, 2), (60, 2, 5)]


def test_runs_that_have_logged_nothing_or_cannot_be_read_still_get_a_page(cli):
    made_up("runs/a", 1).metrics.write_text('{"agent_steps": 1}\nnot a row\n')
    assert cli("report", "runs")[0] == 0 and "damaged at line 2" in page_text()
    made_up("runs/b", None, rows=[]).metrics.unlink()
    assert cli("report", "runs", "--x", "time")[0] == 0 and "nothing to draw yet" in page_text()


def test_a_seed_whose_last_episode_is_still_going_stays_in_the_curve():
    ended = [
        Trace(np.array(x), np.array(y), 100) for x, y in (([10, 60], [1, 3]), ([20, 100], [5, 7]))
    ]
    band = Band.of(ended, window=0)
    assert band.at(100) == [3, 7] and band.seeds[-1] == 2


def test_each_kind_of_loss_has_its_own_axis_and_a_log_axis_says_so():
    for head in "scalar", "categorical":
        fit(cartpole({"model.head": head, "total_steps": 120}))
    (only,) = compare(collect([Path("runs")]))
    with paper_style():
        panels = Figures(only, Options(metrics=["train/loss"])).headline().figure.axes
    assert sorted(axes.get_title("left") for axes in panels) == [
        "CartPole-v1, categorical",
        "CartPole-v1, huber",
    ]
    assert all(axes.texts[-1].get_text() == "log scale" for axes in panels)
