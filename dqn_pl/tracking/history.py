"""W&B's step for each row of metrics.jsonl.

A row's step is its line number, and W&B ignores a step that it has. So sending a row twice does
no harm, and nobody needs to remember what was sent.

But W&B cannot take a row back, while a resume drops the rows after the last save. Those rows keep
their steps. One that is made again finds its old step, and other rows pass over it. A video takes
a step in the same way. wandb.steps.json lists these reserved steps.
"""

import itertools
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows
from dqn_pl.support.errors import InputError

Row = dict[str, Any]


class Steps:
    """Give it the record's rows in order, from the first. Each name begins with its agent step."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._file = run, run.path / "wandb.steps.json"
        stored = storage.read_json(self._file) if self._file.exists() else {}
        self._wandb_run: str | None = stored.get("wandb_run")  # the run whose steps these are
        self.reserved: dict[str, int] = stored.get("reserved", {})
        self._taken = set(self.reserved.values())
        self._free = (step for step in itertools.count() if step not in self._taken)
        self._equal_rows: Counter[str] = Counter()  # two environments can end equal episodes

    def of_row(self, row: Row) -> tuple[str, int]:
        """The row's name, which is the same when it is made again after a kill, and its step."""
        untimed = {key: value for key, value in row.items() if key != "wall_seconds"}
        content = f"{row['agent_steps']} {identity.fingerprint(untimed)}"
        self._equal_rows[content] += 1
        name = f"{content} {self._equal_rows[content]}"
        return name, self.reserved[name] if name in self.reserved else next(self._free)

    def reserve(self, name: str, step: int) -> None:
        self.reserved[name] = step
        self._taken.add(step)

    def _release_from(self, first_step: int) -> None:
        self.reserved = {name: step for name, step in self.reserved.items() if step < first_step}
        self._taken = set(self.reserved.values())

    def save(self) -> None:
        storage.write_json(self._file, {"wandb_run": self._wandb_run, "reserved": self.reserved})

    def match(self, wandb_run: str, next_step: int, summary: Row, rows: list[Row]) -> None:
        """Frees the steps that never reached this W&B run, which has all before `next_step`."""
        if self._wandb_run not in (None, wandb_run):  # it goes to another project now
            self._release_from(0)
        if self._wandb_run != wandb_run and "agent_steps" in summary:
            lines = summary.get("_step", next_step - 1) + 1  # the summary may lag behind the rows
            self._pass_over_unknown_lines(rows, summary["agent_steps"], lines)
        self._wandb_run = wandb_run
        self._release_from(next_step)
        self.save()

    def _pass_over_unknown_lines(self, rows: list[Row], agent_steps: int, lines: int) -> None:
        """For a W&B run that this list does not describe, such as one of an earlier release.

        It took `lines` to reach `agent_steps`. Those beyond our rows are videos and repeated rows.
        """
        counting = Steps(self._run)
        names = {counting.of_row(row)[0] for row in rows} | set(self.reserved)
        known = sum(int(name.split()[0]) <= agent_steps for name in names)
        self._release_from(known)
        videos = [video.name for video in videos_of(self._run) if video.agent_steps <= agent_steps]
        for step in range(known, lines):
            self.reserve(videos.pop(0) if videos else f"{agent_steps} unknown {step}", step)


class Video(NamedTuple):
    agent_steps: int
    name: str  # among the reserved steps
    path: Path


def videos_of(run: RunFolder) -> list[Video]:
    found = []
    for path in run.video(0).parent.glob("step-*"):
        if match := re.fullmatch(r"step-(\d+)\.(mp4|webm)", path.name):
            found.append(Video(int(match[1]), f"{int(match[1])} video", path))
    return sorted(found)


def note_dropped_rows(run: RunFolder, saved_bytes: int) -> None:
    """Reserves the steps of the rows that a resume is about to drop, since W&B may have them."""
    record = run.metrics.read_bytes() if run.metrics.exists() else b""
    if len(record) <= saved_bytes or not any(run.path.glob("wandb*")):
        return
    steps = Steps(run)
    for row in parse_rows(record[:saved_bytes], run.metrics):
        steps.of_row(row)
    with suppress(InputError):  # a power cut can leave rubbish after the last save
        for line in record[saved_bytes:].splitlines(keepends=True):
            for row in parse_rows(line, run.metrics):
                steps.reserve(*steps.of_row(row))
    steps.save()
