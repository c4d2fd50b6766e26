"""Run folders with known contents, and ways to read the reports that are made of them."""

import csv
import html
import json
import re
from pathlib import Path

from dqn_pl.config.files import dump_yaml
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.loading import load_config


def made_up(
    path, score, keys=None, seed=0, diverged=False, rows=None, base="nature2015", **summary
):
    """A finished run, or with a score of None an unfinished one. Its last row is torn."""
    run, config = RunFolder(path), load_config(base, keys or {}, {"seed": seed})
    storage.write_json(run.marker, {"wandb_id": "0"})
    run.config.write_text(dump_yaml(config.model_dump(mode="json")))
    if rows is None:
        rows = [{"agent_steps": 100 * n, "train/score": n} for n in range(1, 4)]
    run.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"torn')
    if score is not None:
        steps = summary.get("agent_steps", config.total_steps)
        outcome = {
            "agent_steps": steps,
            "total_steps": config.total_steps if diverged else steps,
            "final_score": score,
            "best_score": score + 1,
            "final_scores": [score] * config.eval.final_games,
            "protocol": {},
            "findings": [],
        }
        storage.write_json(run.diverged if diverged else run.summary, outcome | summary)
    return run


def logged(metric, values, every=100):
    """Rows of one metric. A step takes a tenth of a second."""
    steps = range(every, every * len(values) + 1, every)
    return [
        {"agent_steps": at, "wall_seconds": at / 10, metric: value}
        for at, value in zip(steps, values, strict=True)
    ]


def page_text(folder="report"):
    page = Path(folder, "report.html").read_text()
    return re.sub(r"\s+", " ", html.unescape(re.sub(r"<[^>]*>", " ", page)))


def csv_rows(path, **wanted):
    with Path("report", path).open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def drawn(*columns, figure="scores", **wanted):
    """Those columns of the points that a figure draws."""
    rows = csv_rows(f"figures/{figure}.csv", **wanted)
    return [tuple(float(row[name]) if row[name] else None for name in columns) for row in rows]
