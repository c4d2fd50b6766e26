"""The lines of a W&B run's history, and which of them the server already has."""

import json
from collections import Counter
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows

_NOT_OURS = "-"


class Line(NamedTuple):
    values: dict[str, Any]
    video: Path | None = None

    @property
    def agent_steps(self) -> int:
        return int(self.values.get("agent_steps", 0))

    @property
    def digest(self) -> str:
        """Equal for a row and for its repetition after a kill, which differs only in timing."""
        values = {key: value for key, value in self.values.items() if key != "wall_seconds"}
        text = json.dumps([values, bool(self.video)], sort_keys=True)
        return xxhash.xxh3_64_hexdigest(text.encode())


class RecordReader:
    """Gives each row and each video of a run once, while the run adds more."""

    def __init__(self, run: RunFolder, offset: int = 0) -> None:
        self._run, self._offset = run, offset
        self._videos_read: set[Path] = set()

    def read(self, end: int | None = None) -> list[Line]:
        """What is new before byte `end`."""
        lines = [Line(row) for row in parse_rows(self._whole_rows(end), self._run.metrics)]
        for path in set(self._run.video(0).parent.glob("step-*")) - self._videos_read:
            digits = path.stem.removeprefix("step-")
            if path.suffix in (".mp4", ".webm") and digits.isdecimal():
                lines.append(Line({"agent_steps": int(digits)}, path))
            self._videos_read.add(path)
        return sorted(lines, key=lambda line: line.agent_steps)

    def _whole_rows(self, end: int | None) -> bytes:
        if not self._run.metrics.exists():
            return b""
        with self._run.metrics.open("rb") as file:
            file.seek(self._offset)
            content = file.read(None if end is None else max(0, end - self._offset))
        content = content[: content.rfind(b"\n") + 1]
        self._offset += len(content)
        return content


class Held(NamedTuple):
    """What the server has of a run."""

    lines: int = 0
    summary: dict[str, Any] = {}  # W&B adds the last value of each metric to it
    video_sizes: Container[int] = ()

    def lacks_file_of(self, line: Line) -> bool:
        """A video's file travels apart from its line, so it may have been cut off alone."""
        return line.video is not None and line.video.stat().st_size not in self.video_sizes


class Ledger:
    """wandb.sent: the digest of each line that was handed to the client, in order.

    History only grows, and in that order. So the server's count of lines says how much of this
    list has arrived, however an upload ended. Its format version is wandb.json's.
    """

    def __init__(self, folder: Path, held: Held) -> None:
        self._path, self._held, self._saved = folder / "wandb.sent", held, 0
        written = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        self.digests = written[: held.lines]
        self._unmatched = Counter(self.digests)

    def enter(self, lines: list[Line]) -> list[Line]:
        """Returns the lines that the server lacks. Call `save` before sending them."""
        missing = []
        for line in lines:
            digest = line.digest
            if self._unmatched[digest] and not self._held.lacks_file_of(line):
                self._unmatched[digest] -= 1
                continue
            # The server may hold lines sent without this file: by `wandb sync`, or from a copy.
            unaccounted = max(0, self._held.lines - len(self.digests))
            if not unaccounted or line.agent_steps > self._held.summary.get("agent_steps", 0):
                self.digests += [_NOT_OURS] * unaccounted
                missing.append(line)
            self.digests.append(digest)
        return missing

    def save(self) -> None:
        with storage.writing(self._path), self._path.open("a" if self._saved else "w") as file:
            file.writelines(f"{digest}\n" for digest in self.digests[self._saved :])
        self._saved = len(self.digests)
