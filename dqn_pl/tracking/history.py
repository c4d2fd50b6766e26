"""W&B's step for each row of metrics.jsonl.

A row's step is its line number, and W&B ignores a step that it has. So sending a row twice does
no harm, and nobody needs to remember what was sent.

But W&B cannot take a row back, while a resume drops the rows after the last save. Those rows keep
their steps. One that is made again finds its old step, and other rows pass over it. A video takes
a step in the same way. wandb.steps.json lists these reserved steps.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows
from dqn_pl.support.errors import InputError

Row = dict[str, Any]


class Steps:
    """Give it the record's rows in order, from the first. Each name begins with its agent step."""

    def __init__(self, run: RunFolder) -> None:
        self._file = run.path / "wandb.steps.json"
        stored = storage.read_json(self._file) if self._file.exists() else {}
        self.wandb_run: str | None = stored.get("wandb_run")  # the run whose steps these are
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

    def release_from(self, first_step: int) -> None:
        self.reserved = {name: step for name, step in self.reserved.items() if step < first_step}
        self._taken = set(self.reserved.values())

    def save(self) -> None:
        storage.write_json(self._file, {"wandb_run": self.wandb_run, "reserved": self.reserved})


def videos_of(run: RunFolder) -> dict[int, Path]:
    """By agent step."""
    found = {}
    for path in run.video(0).parent.glob("step-*"):
        digits = path.stem.removeprefix("step-")
        if path.suffix in (".mp4", ".webm") and digits.isdecimal():
            found[int(digits)] = path
    return found


def video_name(agent_steps: int) -> str:
    return f"{agent_steps} video"


def note_dropped_rows(run: RunFolder, saved_bytes: int) -> None:
    """Reserves the steps of the rows that a resume is about to drop, since W&B may have them."""
    record = _read_record(run)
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


def steps_in(wandb_run: str, next_step: int, summary: Mapping[str, Any], run: RunFolder) -> Steps:
    """The steps for a W&B run that has been opened, and that holds all before `next_step`."""
    steps = Steps(run)
    if steps.wandb_run not in (None, wandb_run):  # it goes to another project now
        steps.release_from(0)
    if steps.wandb_run != wandb_run and "agent_steps" in summary:
        lines = summary.get("_step", next_step - 1) + 1  # the summary may lag behind the rows
        _pass_over_unknown_lines(steps, run, summary["agent_steps"], lines)
    steps.wandb_run = wandb_run
    steps.release_from(next_step)
    steps.save()
    return steps


def _pass_over_unknown_lines(steps: Steps, run: RunFolder, agent_steps: int, lines: int) -> None:
    """For a W&B run that was not sent from this folder's list, as an earlier release's was not.

    It took `lines` to reach `agent_steps`. Those beyond our rows are videos and repeated rows.
    """
    counting = Steps(run)
    names = {counting.of_row(row)[0] for row in parse_rows(_read_record(run), run.metrics)}
    known = sum(int(name.split()[0]) <= agent_steps for name in names | set(steps.reserved))
    steps.release_from(known)
    videos = [video_name(at) for at in sorted(videos_of(run)) if at <= agent_steps]
    for step in range(known, lines):
        steps.reserve(videos.pop(0) if videos else f"{agent_steps} unknown {step}", step)


def _read_record(run: RunFolder) -> bytes:
    with storage.reading(run.metrics):
        return run.metrics.read_bytes() if run.metrics.exists() else b""
