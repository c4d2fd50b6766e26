"""The lines of a W&B run's history, and which of them the server already has."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows

_NOT_OURS = "-"


@dataclass
class Line:
    values: dict[str, Any]
    video: Path | None = None

    @property
    def agent_steps(self) -> int:
        return int(self.values.get("agent_steps", 0))

    @property
    def digest(self) -> str:
        """Equal for a row and for its repetition after a kill, which differs only in timing."""
        values = {key: value for key, value in self.values.items() if key != "wall_seconds"}
        return xxhash.xxh3_64_hexdigest(
            json.dumps([values, bool(self.video)], sort_keys=True).encode()
        )


class RecordReader:
    """Gives each row and each video of a run once, in order, while the run adds more."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._offset, self._steps = run, 0, 0
        self._videos_read: set[int] = set()

    def read(self, end: int | None = None, complete: bool = False) -> list[Line]:
        """What is new before byte `end`. A video waits for a later row, unless `complete`."""
        lines = [Line(row) for row in parse_rows(self._whole_rows(end), self._run.metrics)]
        self._steps = lines[-1].agent_steps if lines else self._steps
        videos = []
        for path in sorted(self._run.video(0).parent.glob("step-*")):
            digits = path.stem.removeprefix("step-")
            if path.suffix not in (".mp4", ".webm") or not digits.isdecimal():
                continue
            if (steps := int(digits)) not in self._videos_read and (
                complete or steps < self._steps
            ):
                self._videos_read.add(steps)
                videos.append(Line({"agent_steps": steps}, path))
        return sorted(lines + videos, key=lambda line: line.agent_steps) if videos else lines

    def _whole_rows(self, end: int | None) -> bytes:
        if not self._run.metrics.exists():
            return b""
        with self._run.metrics.open("rb") as file:
            file.seek(self._offset)
            content = file.read(-1 if end is None else end - self._offset)
        content = content[: content.rfind(b"\n") + 1]
        self._offset += len(content)
        return content


class Ledger:
    """wandb.sent: the digest of each line that was handed to the client, in order.

    History only grows, and in that order. So the server's count of lines says how much of this
    list has arrived, however an upload ended. Its format version is wandb.json's.
    """

    def __init__(self, folder: Path, held_lines: int, held_steps: int) -> None:
        self._path, self._held_lines, self._held_steps = (
            folder / "wandb.sent",
            held_lines,
            held_steps,
        )
        written = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        self.digests = written[:held_lines]
        self._unmatched = Counter(self.digests)
        storage.write_text(self._path, "".join(f"{digest}\n" for digest in self.digests))

    @property
    def lines(self) -> int:
        """How many the server has, once all that is entered has arrived."""
        return max(len(self.digests), self._held_lines)

    def enter(self, lines: list[Line]) -> list[Line]:
        """Returns the lines that the server lacks, which must then be sent."""
        start, missing = len(self.digests), []
        for line in lines:
            digest = line.digest
            if self._unmatched[digest]:
                self._unmatched[digest] -= 1
                continue
            # The server may hold lines sent without this file: by `wandb sync`, or from a copy.
            unaccounted = max(0, self._held_lines - len(self.digests))
            if not unaccounted or line.agent_steps > self._held_steps:
                self.digests += [_NOT_OURS] * unaccounted
                missing.append(line)
            self.digests.append(digest)
        if len(self.digests) > start:
            with storage.writing(self._path), self._path.open("a") as file:
                file.writelines(f"{digest}\n" for digest in self.digests[start:])
        return missing
