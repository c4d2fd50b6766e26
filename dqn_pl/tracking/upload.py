"""One connection to one W&B run: it sends the lines that the server lacks."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wandb
from filelock import FileLock, Timeout

from dqn_pl.config import identity, redaction
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import (
    DEFAULT_PROJECT,
    Destination,
    fitting_group,
    sweep_of,
)
from dqn_pl.tracking.history import Ledger, Line

# A run that is uploaded later may have trained on another machine.
NOT_THIS_MACHINE = {
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class BusyError(Exception):
    """Another process is uploading this folder."""


@dataclass
class Subject:
    """A W&B run as we would name it if nobody chose otherwise."""

    folder: Path
    run_id: str
    name: str
    group: str
    job_type: str
    config: dict[str, Any]

    @classmethod
    def of(cls, run: RunFolder) -> "Subject":
        config, sweep = run.read_config(), sweep_of(run)
        variant, game = config.variant or config.recipe, config.env.id
        labels = {"game": game, "variant": variant}
        if sweep:  # its view groups by this when it has several games
            labels["game_variant"] = f"{game}: {variant}"
        return cls(
            run.path,
            run.wandb_id,
            f"{variant} {game} seed {config.seed}",
            sweep.read().name if sweep else identity.group_name(config, run.sources_fingerprint()),
            "train",
            redaction.public(config) | labels,
        )


class Upload(ExitStack):
    """One connection to one W&B run. Online, it holds the folder's ledger until it is closed."""

    def __init__(self, subject: Subject, destination: Destination) -> None:
        super().__init__()
        self._folder, self._destination = subject.folder, destination
        self._config = (destination.sweep_values or {}) | subject.config
        self._names: dict[str, Any] = {
            "entity": destination.entity,
            "project": destination.project or DEFAULT_PROJECT,
            "run_id": destination.run_id or subject.run_id,
            "run_name": destination.name or subject.name,
            "run_group": fitting_group(destination.group or subject.group),
            "run_tags": destination.tags,
            "run_job_type": subject.job_type,
            "sweep_id": destination.sweep_id,
        }
        self._ledger: Ledger | None = None
        self._unconfirmed: set[str] = set()
        self._doubtful_videos: list[tuple[Path, int]] = []
        self._has_media = False
        self.run: wandb.Run

    def connect(self) -> None:
        """Learns what the server holds. Without this call, every line counts as missing."""
        lock = FileLock(self._folder / ".wandb.lock")
        with storage.writing(self._folder):
            try:
                lock.acquire(timeout=1)
            except Timeout:
                raise BusyError("another process is uploading it") from None
        with ExitStack() as stack:  # a failure frees the lock, for a `sync` to take
            stack.callback(lock.release)
            held = client.held_by_server(*(self._names[k] for k in ("entity", "project", "run_id")))
            self._ledger = Ledger(self._folder, held.lines, held.agent_steps)
            self.push(stack.pop_all())
        confirmed = self._destination.uploaded_lines or 0
        if confirmed != held.lines:
            self._destination.uploaded_hash = None
        if confirmed > held.lines:  # it has moved to another project or server
            self._destination.uploaded_lines = confirmed = 0
        self._unconfirmed = set(self._ledger.digests[confirmed:])

    def missing(self, lines: list[Line]) -> list[Line]:
        # A video's file travels apart from its line, so it may have been cut off alone.
        self._doubtful_videos += [
            (line.video, line.agent_steps)
            for line in lines
            if line.video and line.digest in self._unconfirmed
        ]
        return self._ledger.enter(lines) if self._ledger else lines

    def is_current(self, summary: Mapping[str, Any]) -> bool:
        """Whether the last upload was whole, and had this config and summary."""
        return self._destination.uploaded_hash == self._hash(summary)

    def _hash(self, summary: Mapping[str, Any]) -> str:
        return identity.fingerprint([self._names, self._config, _uploaded(summary)])

    @property
    def url(self) -> str:
        names = {key: self._names[key] for key in ("entity", "project", "run_id")}
        return client.settings().model_copy(update=names).run_url

    def open(self, finish_seconds: float, **settings: Any) -> None:
        settings |= self._names | {"finish_timeout": finish_seconds}
        self.run = client.open_run(self._folder, self._config, **settings)
        self.run.define_metric("agent_steps")
        self.run.define_metric("*", step_metric="agent_steps")
        if self._ledger:
            place = {"entity": self.run.entity, "project": self.run.project}
            self._names |= place
            self._destination = self._destination.model_copy(update=place | {"uploaded_hash": None})
            self._destination.write(self._folder)

    def send(self, lines: Iterable[Line]) -> None:
        """Give it what `missing` returned."""
        while self._doubtful_videos:
            self._bound_video(*self._doubtful_videos.pop())
        for line in lines:
            media = {"video": self._bound_video(line.video, line.agent_steps)} if line.video else {}
            self.run.log(line.values | media)

    def _bound_video(self, path: Path, agent_steps: int) -> wandb.Video:
        """Uploads the file, under a name that is the same in every upload."""
        video = wandb.Video(str(path), format="mp4" if path.suffix == ".mp4" else "webm")
        video.bind_to_run(self.run, "video", agent_steps)
        self._has_media = True
        return video

    def finish(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self.run.summary.update(_uploaded(summary))
        client.finish_run(self.run, exit_code, self._has_media)
        if self._ledger:
            self._destination.uploaded_lines = self._ledger.lines
            self._destination.uploaded_hash = self._hash(summary)
            self._destination.write(self._folder)


def _uploaded(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The same whether the summary comes from training or from its file."""
    return {k: v for k, v in storage.finite(summary).items() if k != "format_version"}
