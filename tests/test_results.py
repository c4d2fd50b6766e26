"""The docs show what the kept records hold."""

import json
import re
from pathlib import Path

import pytest
from made_up_runs import logged, made_up

from dqn_pl import read_metrics
from dqn_pl.agent import atari5
from dqn_pl.runs.folder import RunFolder
from results import archive, keep, redraw, references


@pytest.mark.parametrize("path", redraw.PAGES, ids=lambda path: path.name)
def test_a_page_is_what_the_records_give(path):
    page = path.read_text("utf-8")
    emptied = re.sub(r"(?s)((?<!end) -->\n).*?(<!-- end -->)", r"\1\2", page)
    assert len(emptied) < len(page)
    redrawn, figures = redraw.redraw(emptied)
    assert redrawn == page
    assert [path for path in figures if not (redraw.DOCS / path).exists()] == []


@pytest.fixture
def records(monkeypatch):
    monkeypatch.setattr(archive, "RECORDS", Path("records"))


def test_a_kept_record_has_every_score_and_no_path(tmp_path, records):
    rows = logged("train/score", [1, 2]) + logged("train/loss", [3])
    keys = {"run_dir": str(tmp_path / "run")}
    run = made_up(tmp_path / "run", 5, keys, rows=rows, message=f"See {tmp_path}/a.").path
    keep.keep("study", [run], [], None, [])
    packed = Path("records/study.tar.xz").read_bytes()
    keep.keep("study", [run], [], None, [])
    assert Path("records/study.tar.xz").read_bytes() == packed
    archive.unpack("study", Path("kept"))
    (kept,) = map(RunFolder, Path("kept").iterdir())

    def values(folder):
        keys = "agent_steps", "train/score", "eval/score_mean", "train/loss"
        return [[row.get(key) for key in keys] for row in read_metrics(folder)]

    assert values(kept.path) == values(run) and kept.result()["message"] == "See a."
    assert not any(str(tmp_path) in file.read_text() for file in kept.path.iterdir())
    keep.keep("study", [], [], None, ["nature2015-*"])
    assert not Path("records/study.tar.xz").exists()


def test_atari5_has_no_figure_while_a_game_is_missing(records, monkeypatch):
    played = {"game": "qbert", "agent_steps": 9, "scores": [3], "mean": 3}
    monkeypatch.setattr(keep, "_evaluation", lambda *_: json.dumps(played))
    run = made_up("runs/qbert", 0, {"env.id": "qbert"}, hardware={"device": "cpu"})
    keep.keep("hour", [run.path], ["nature2015"], None, [])
    page, _ = redraw.redraw("<!-- a: hour atari5 --><!-- end -->")
    assert r"| Q\*bert | 3.00 |" in page
    assert "| Phoenix | no run yet |" in page and "| Atari-5 | - |" in page


def test_the_headline_counts_the_games_won_and_a_table_names_a_gpu(records, monkeypatch):
    as_the_nature_dqn = {name: game.dqn for name, game in atari5.GAMES.items()}
    for game, score in (as_the_nature_dqn | {"pong": 19.9, "breakout": 168}).items():
        played = {"game": game, "agent_steps": 9, "scores": [score], "mean": score}
        monkeypatch.setattr(keep, "_evaluation", lambda *_, played=played: json.dumps(played))
        hardware = {"device": "T4" if game == "pong" else "cpu"}
        run = made_up(f"runs/{game}", 0, {"env.id": game}, hardware=hardware)
        keep.keep("hour", [run.path], ["nips2013", "nature2015"], None, [])
    page, _ = redraw.redraw("<!-- a: hour headline 2013 --><!-- end -->")
    assert "Atari-5 score is 63.5**" in page and "on 2 of 7 games" in page
    assert "Pong 19.9 (20)" in page and ". Pong trained on a GPU (T4)." in page


def test_a_game_counts_in_the_iteration_in_which_it_ended_if_that_is_whole(tmp_path):
    games = {8: 1, 250_000: 3, 250_008: 10, 500_008: 7}
    rows = (json.dumps({"agent_steps": at, "train/score": score}) for at, score in games.items())
    (tmp_path / "metrics.jsonl").write_text("\n".join(rows) + "\n")
    assert references.iteration_means(tmp_path) == {250_000: 2, 500_000: 10}
