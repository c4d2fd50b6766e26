"""Other people's curves. The files here are made up, in the layouts that people publish."""

import json
import shutil
from pathlib import Path

import pytest
from made_up_runs import csv_rows, drawn, logged, made_up, page_text

from dqn_pl.report.baselines import read_points

HEADER = "variant,game,seed,metric,agent_steps,value\n"


def dopamine_file(name, seeds_together=False):
    """Two seeds, which score the iteration's number and two more."""
    order = [(seed, iteration) for seed in (0, 1) for iteration in range(8)]
    order.sort(key=lambda pair: pair[seeds_together])
    rows = [{"Iteration": i, "Value": i + 2.0 * seed, "Agent": "DQN"} for seed, i in order]
    Path(name).write_text(json.dumps(rows))
    return name


def ours(**keys):
    rows = logged("train/score", range(10), every=100_000)
    rows += logged("eval/score_mean", [50], every=500_000)
    made_up("runs/a", 60, {"total_steps": 1_000_000} | keys, rows=rows)


@pytest.mark.parametrize("seeds_together", [False, True])
def test_dopamines_iterations_become_steps_beside_our_training_scores(cli, seeds_together):
    ours()
    files = dopamine_file("breakout.json", seeds_together), dopamine_file("pong.json")
    _, out, _ = cli("report", "runs", "--baseline", *files)
    theirs = drawn("agent_steps", "mean", "low", "high", variant="Dopamine DQN")
    assert theirs == [(250_000 * (i + 1), i + 1, i, i + 2) for i in range(4)]
    assert drawn("agent_steps", "mean", variant="nature2015")[:2] == [(250_000, 0.5), (500_000, 3)]
    assert csv_rows("curves.csv", variant="Dopamine DQN", seed="1")[-1]["agent_steps"] == "2000000"
    table = Path("report/table.tex").read_text()
    assert (
        r"nature2015 & $8.00$\textsuperscript{a}" in table and "All values: at 1,000,000" in table
    )
    assert r"Dopamine DQN & $4.00 \pm 12.7$\textsuperscript{b}" in table
    for text in table, page_text(), Path("report/figure.tex").read_text(), " ".join(out.split()):
        assert "sticky actions (0.25 there, none here), no-op starts (none there, 30 here)" in text
    assert "pong.json is not drawn" in out


def test_each_side_has_its_own_frame_skip_and_a_baseline_has_no_wall_time(cli):
    ours(**{"env.id": "space_invaders", "env.frame_skip": 3})
    file = dopamine_file("spaceinvaders_CNN (1).json")
    cli("report", "runs", "--baseline", file, "--x", "frames", "--smooth", "0")
    assert drawn("frames", variant="Dopamine DQN (CNN)")[0] == (1_000_000,)
    assert drawn("frames", variant="nature2015")[0] == (300_000,)
    assert "frame skip (4 there, 3 here)" in page_text()
    cli("report", "runs", "--baseline", file, "--x", "time")
    assert "on this axis and range: “Dopamine DQN (CNN)”" in page_text()


def test_our_own_curves_come_back_as_they_went_out(cli, refused):
    ours(variant="=mine, 1")
    cli("report", "runs")
    assert "write over" in refused("report", "runs", "--baseline", "report/curves.csv")
    shutil.copy("report/curves.csv", "old.csv")
    cli("report", "runs", "--baseline", "old.csv")
    points = drawn("agent_steps", "mean", variant="'=mine, 1 (old.csv)")
    assert points == drawn("agent_steps", "mean", variant="'=mine, 1") == [(5e5, 50), (1e6, 60)]
    assert "(old.csv) 60.0 1 seed at 1,000,000 steps" in page_text()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "A,pong,0,m,2000,-1234.5\nA,pong,0,m,1000,0.25\nA,pong,0,m,3000,#N/A\n,,,,,\n",
        "\ufeffValue;Agent Steps;Metric;Seed;Game;Variant;Note\r\n\r\n"
        "0,25;1000;m;0;Pong;A;\r\n-1234,5;2000;m;0;Pong;A;x\r\n",
        HEADER + 'A, ALE/Pong-v5, 0, m,"1000", 2.5E-01\rA,pong,0,m,2E+03,-1234.50\r',
    ],
)
def test_csv_as_spreadsheets_save_it(text):
    Path("b.csv").write_bytes(text.encode())
    points = read_points(Path("b.csv"), []).sort_values("agent_steps")
    assert points[HEADER.strip().split(",")].to_numpy().tolist() == [
        ["A", "pong", "0", "m", 1000, 0.25],
        ["A", "pong", "0", "m", 2000, -1234.5],
    ]


def monitor_file(name, episodes, game="BreakoutNoFrameskip-v4", start=0):
    Path(name).parent.mkdir(exist_ok=True)
    rows = "".join(f"{score},{length},{seconds}\r\n" for score, length, seconds in episodes)
    Path(name).write_text(f"#{json.dumps({'t_start': start, 'env_id': game})}\nr,l,t\r\n{rows}")
    return name


def their_points(variant):
    rows = csv_rows("curves.csv", variant=variant)
    return [(row["metric"], int(row["agent_steps"]), float(row["value"])) for row in rows]


def test_monitor_files_in_one_folder_are_one_seed_and_atari_frames_become_steps(cli):
    ours()
    files = [
        monitor_file("a/0.monitor.csv", [(1, 400, 1), (3, 800, 5)]),
        monitor_file("a/1.monitor.csv", [(2, 40, 1)], start=2),
        monitor_file("b/monitor.csv", [(7, 4000, 1)]),
    ]
    assert cli("report", "runs", "--baseline", *files)[0] == 0
    points = [point[1:] for point in their_points("Stable-Baselines3")]
    assert points == [(100, 1), (110, 2), (310, 3), (1000, 7)]
    assert len({row["seed"] for row in csv_rows("curves.csv", variant="Stable-Baselines3")}) == 2
    assert drawn("mean", variant="Stable-Baselines3", metric="train/score")


@pytest.mark.parametrize("game", ["CartPole-v1", "None"])
def test_a_monitor_files_lengths_add_up_to_steps(cli, game):
    made_up("runs/a", 60, {"env.id": "CartPole-v1"}, base="cartpole")
    cli("report", "runs", "--baseline", monitor_file("monitor.csv", [(9, 9, 1), (12, 12, 2)], game))
    assert their_points("Stable-Baselines3") == [("train/score", 9, 9), ("train/score", 21, 12)]


@pytest.mark.parametrize("axis", ["global_step", "Step"])
def test_a_chart_exported_from_wandb(cli, refused, axis):
    ours()
    names = "a - b - _step", "a - b - charts/episodic_return", "group: c - mine"
    header = [axis, *(name + end for name in names for end in ("", "__MIN", "__MAX"))]
    rows = [header, [1000, 0, 0, 0, 1.5, 1, 2, "", "", ""], [2000, 1, 1, 1, 2.5, 2, 3, 7, 7, 7]]
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    Path("wandb_export.csv").write_text(text)
    cli("report", "runs", "--baseline", "wandb_export.csv")
    assert their_points("a - b") == [("train/score", 1000, 1.5), ("train/score", 2000, 2.5)]
    assert their_points("group: c") == [("mine", 2000, 7)]
    assert ("is taken for agent steps" in page_text()) == (axis == "Step")

    made_up("runs/b", 1, {"env.id": "pong"})
    assert "breakout or pong" in refused("report", "runs", "--baseline", "wandb_export.csv")
    Path("Pong export.csv").write_text(text)
    cli("report", "runs", "--baseline", "Pong export.csv")
    assert {row["game"] for row in csv_rows("curves.csv", variant="a - b")} == {"pong"}


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("absent.csv", None, "No such file"),
        ("b.csv", b"", "not CSV"),
        ("b.csv", HEADER.encode(), "no values"),
        ("b.csv", HEADER.encode("utf-16"), "utf-8"),
        ("b.csv", b"variant,game,seed,metric,frames,value\n", "no column named agent_steps"),
        ("b.csv", f"{HEADER}A,pong,0,m,1,high".encode(), "line 2: 'high' is no number"),
        ("b.csv", f"{HEADER}A,pong,0,m,1,000,5".encode(), "line 2, saw 7"),
        ("b.csv", f"{HEADER}A,pong,0,m,-1,5".encode(), "out of range"),
        ("b.csv", f'{HEADER}A,pong,0,m,1,"1,234"'.encode(), "no number like 1234.5"),
        ("b.csv", f"{HEADER}A,pong,0,m,1.000,5".replace(",", ";").encode(), "like 1234,5"),
        ("b.csv", f"{HEADER}A,pong,0,m,1,5\nA;pong;0;m;2;6".encode(), "line 3 has no game"),
        ("b.csv", b'"Relative Time (Process)","a - loss"\n1,2', "against the agent's steps"),
        ("monitor.csv", b"#{}\nr,l,t\n1,long,3", "line 3: 'long' is no number"),
        ("pong.json", b"<html>", "not valid JSON"),
        ("pong.vg.json", b'{"layer": []}', "not a list of rows"),
        ("pong.json", b'[{"Iteration": "one", "Value": 1, "Agent": "A"}]', "row 1"),
        ("data.json", b'[{"Iteration": 1, "Value": 1, "Agent": "A"}]', "must give its game"),
    ],
)
def test_a_file_that_cannot_be_read_gets_a_line_with_the_cause(refused, name, content, said):
    ours()
    if content is not None:
        Path(name).write_bytes(content)
    message = refused("report", "runs", "--baseline", name)
    assert name in message and said in message
