"""docs/results.md shows what the kept records hold."""

import json
import re

import pytest
from helpers import cartpole

from dqn_pl import fit, read_metrics
from dqn_pl.runs.folder import RunFolder
from results import keep, redraw, references


@pytest.mark.parametrize("path", redraw.PAGES, ids=lambda path: path.name)
def test_a_page_is_what_the_records_give(path):
    page = path.read_text("utf-8")
    emptied = re.sub(r"(?s)((?<!end) -->\n).*?(<!-- end -->)", r"\1\2", page)
    assert len(emptied) < len(page)
    redrawn, figures = redraw.redraw(emptied)
    assert redrawn == page
    assert [path for path in figures if not (redraw.DOCS / path).exists()] == []


def test_a_kept_record_has_every_score_and_no_path(tmp_path):
    run = fit(cartpole({"run_dir": str(tmp_path / "run")}))
    keep.keep_run(RunFolder(run), kept := RunFolder("kept"))

    def values(folder):
        keys = "agent_steps", "train/score", "eval/score_mean", "train/loss"
        return [[row.get(key) for key in keys] for row in read_metrics(folder)]

    assert values(kept.path) == values(run) and kept.outcome() == RunFolder(run).outcome()
    assert not any(str(tmp_path) in file.read_text() for file in kept.path.iterdir())


def test_a_game_counts_in_the_iteration_in_which_it_ended_if_that_is_whole(tmp_path):
    games = {8: 1, 250_000: 3, 250_008: 10, 500_008: 7}
    rows = (json.dumps({"agent_steps": at, "train/score": score}) for at, score in games.items())
    (tmp_path / "metrics.jsonl").write_text("\n".join(rows) + "\n")
    assert references.iteration_means(tmp_path) == {250_000: 2, 500_000: 10}
