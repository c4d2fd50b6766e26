"""What the figures draw, and the numbers that come out beside them."""

import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from made_up_runs import csv_rows, drawn, logged, made_up, page_text

from dqn_pl.report import curves, latex, output, spreadsheets
from dqn_pl.runs.folder import RunFolder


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
    assert figures["scores"].get_supylabel() == "Evaluation score (points)\nmean and range of seeds"
    assert drawn("low", "high", variant="late")[-1] == (20, 22)
    assert "mean of 2 seeds, in a band from the lowest" in Path("report/figure.tex").read_text()


def test_a_diverged_seed_stays_in_the_curve_as_it_does_in_the_table(cli):
    made_up("runs/a", 10, {"total_steps": 400}, rows=logged("eval/score_mean", [1, 2, 3, 4]))
    rows = logged("eval/score_mean", [3])
    made_up("runs/b", -2, {"total_steps": 400}, 1, diverged=True, rows=rows, agent_steps=200)
    cli("report", "runs")
    assert drawn("seeds", "mean") == [(2, 2), (2, 0), (2, 0.5), (2, 4)]
    assert [row["agent_steps"] for row in csv_rows("results.csv")] == ["400", "200"]


def test_a_line_is_thinner_where_its_seeds_fall_and_is_read_before_that(cli, figures):
    for seed, length in enumerate([2, 6, 6]):
        made_up(f"runs/{seed}", None, seed=seed, rows=logged("eval/score_mean", [seed] * length))
    cli("report", "runs")
    thin, thick = figures["scores"].axes[0].lines
    assert thin.get_linewidth() < thick.get_linewidth()
    assert [np.isfinite(line.get_ydata()).sum() for line in (thin, thick)] == [6, 2]
    assert "nature2015 1.00 -1.48 to 3.48 3 seeds at 200 steps" in page_text()


def test_the_users_metrics_are_drawn_unasked_and_any_can_lead(cli, rivals, figures):
    cli("report", "runs")
    assert titles(figures["logged"]) == ["mine/dormant"]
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
    assert f"late & ${points[-1][1]:.2f} " in Path("report/table.tex").read_text()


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
        ("--variants absent", "“late” and “steady”"),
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
    cli, rivals, saved_figures, rendered
):
    cli("report", "runs", "--width", "column")
    pdf = Path("report/figures/scores.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf
    first, second = saved_figures["scores"].axes[0].lines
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
    assert [row["value"] for row in csv_rows("curves.csv", metric="long")[:2]] == ["3.5", "11.5"]
    assert len(csv_rows("curves.csv", metric="short")) == 50


def test_a_long_record_is_thinned_evenly_and_keeps_its_rare_rows():
    rows = [{"agent_steps": n, "train/score": n} for n in range(1, 5001)]
    rows[2500] = {"agent_steps": 2501, "rare": 7, "note": "text", "list": [1], "nan": None}
    run = RunFolder(".")
    run.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"train/score"')
    read = curves.read_rows(run, most_episodes=100)
    *episodes, rare = curves.tidy(read)[["metric", "agent_steps", "value"]].to_numpy().tolist()
    assert [score for *_, score in episodes] == pytest.approx(np.arange(64, 5000, 64), abs=1)
    assert rare == ["rare", 2501, 7]


def test_latex_text_is_escaped():
    assert latex.escape("[a] 5% $x_1$ & \\input{b} --c\n\né λ") == (
        r"{[}a] 5\% \$x\_1\$ \& \textbackslash{}input\{b\} -{}-c é $\lambda$"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_and_the_figure_compile(cli, rendered):
    names = "*a & b_c % #1 ^~ \\input{absent} <|>", "[a] é ε=1 " + "long " * 30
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


def test_a_seed_whose_last_episode_is_still_going_stays_in_the_curve(cli):
    for seed, episodes in enumerate([{10: 1, 60: 3}, {20: 5, 100: 7}]):
        rows = [{"agent_steps": at, "train/score": score} for at, score in episodes.items()]
        made_up(f"runs/{seed}", 0, {"total_steps": 100}, seed, rows=rows)
    cli("report", "runs", "--smooth", "0")
    assert drawn("agent_steps", "seeds", "low", "high")[-1] == (100, 2, 3, 7)


def titles(figure):
    return [" ".join(axes.get_title("left").split()) for axes in figure.axes]


def test_losses_of_one_kind_share_a_panel_and_the_health_metrics_are_drawn(cli, figures):
    variants = {
        "plain": {},
        "mine": {"model.class_path": "mine.Mine"},
        "c51": {"model.head": "categorical"},
    }
    for name, keys in variants.items():
        rows = logged("train/loss", [1, 0.01]) + logged("train/dormant_share", [0.1, 0.9])
        made_up(f"runs/{name}", 1, keys | {"variant": name}, rows=rows, base="cartpole")
    cli("report", "runs")
    figure = figures["learning-CartPole-v1"]
    assert {
        title: len(axes.lines) for title, axes in zip(titles(figure), figure.axes, strict=True)
    } == {
        "Loss (per transition), categorical": 1,
        "Loss (per transition), huber": 2,
        "Dormant units (share)": 3,
    }
    assert figure.axes[0].texts[-1].get_text() == "log scale" and "logged" not in figures


def test_a_variants_predicted_and_realised_values_share_a_panel(cli, figures):
    for name, predicted in ("calm", [1, 2]), ("wild", [50, 900]):
        rows = logged("eval/predicted_value", predicted) + logged("eval/realized_return", [1, 3])
        made_up(f"runs/{name}", 1, {"variant": name}, rows=rows)
    cli("report", "runs")
    figure = figures["values-breakout"]
    assert titles(figure) == ["calm", "wild"] and legend(figure) == [
        "Predicted value",
        "Discounted return",
    ]
    assert [line.get_ydata().tolist() for line in figure.axes[1].lines] == [[50, 900], [1, 3]]


@pytest.mark.parametrize("width", ["2", "column", "page"])
def test_no_label_is_cut_off(cli, figures, rendered, width):
    metric = "my_own/WIDE_AND_VERY_LONG_NAME_OF_A_METRIC_WITHOUT_ANY_SPACE"
    for game, seed in itertools.product(
        ["tasks:WWWWWWWWWWWWWWWWWWWWWWWW-v0", "Acrobot-v1"], [0, 1]
    ):
        keys = {"env.id": game, "variant": "W" * 30 + " and a name that goes on" * 3}
        rows = logged(metric, [-123_456, seed])
        made_up(f"runs/{game[0]}{seed}", None, keys, seed, rows=rows, base="cartpole")
    cli("report", "runs", "--width", width, "--metric", metric, "--x", "time")
    ink, paper = figures["scores"].get_tightbbox(), figures["scores"].bbox_inches
    assert (ink.min >= paper.min).all() and (ink.max <= paper.max).all()


@pytest.mark.parametrize(("label", "is_said"), [("基线", True), ("ε-жадный", False)])
def test_a_name_that_the_font_lacks_is_mentioned(cli, label, is_said):
    made_up("runs/a", 1, {"variant": label})
    assert ("font lacks letters" in cli("report", "runs")[1]) == is_said


def test_an_interrupted_report_runs_again(cli, monkeypatch):
    def interrupted(chart, folder):
        folder.mkdir(parents=True)
        raise KeyboardInterrupt

    made_up("runs/a", 1)
    with monkeypatch.context() as patch:
        patch.setattr(output, "_save_figure", interrupted)
        assert cli("report", "runs")[0] != 0 and "not finished" in page_text()
    assert cli("report", "runs")[0] == 0 and "1 finished" in page_text()
