"""Copies the small records of finished runs into results/records: keep.py RUN_OR_SWEEP..."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from dqn_pl.config.files import dump_yaml, read_yaml
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import read_metrics
from dqn_pl.runs.study import StudyFolder

RECORDS = Path(__file__).with_name("records")


def slim(row: dict[str, Any]) -> str:
    """Games are most of a record, so their rows keep one counter of the four."""
    dropped = ("frames", "updates", "wall_seconds") if "train/score" in row else ()
    return json.dumps({k: v for k, v in row.items() if k not in dropped}, separators=(",", ":"))


def keep_run(run: RunFolder, kept: RunFolder) -> None:
    if not run.outcome():
        return
    kept.path.mkdir(parents=True, exist_ok=True)
    kept.config.write_text(dump_yaml(read_yaml(run.config) | {"run_dir": None}))
    kept.metrics.write_text("".join(f"{slim(row)}\n" for row in read_metrics(run.path)))
    for file in run.marker, run.diverged if run.diverged.exists() else run.summary:
        text = file.read_text()  # a divergence's message names the folder
        (kept.path / file.name).write_text(text.replace(f"{run.path.absolute()}/", ""))


def keep(folder: Path) -> None:
    study, kept = StudyFolder(folder), StudyFolder(RECORDS / folder.name)
    if not study.manifest.exists():
        keep_run(RunFolder(folder), RunFolder(kept.path))
        return
    kept.path.mkdir(parents=True, exist_ok=True)
    shutil.copy(study.manifest, kept.manifest)
    for trial in study.read().trials.values():
        keep_run(study.run(trial), kept.run(trial))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        keep(Path(name))
