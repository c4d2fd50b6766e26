"""Sends a run's folder to W&B: its config, rows, videos, summary and agent."""

import tempfile
from pathlib import Path
from typing import Any

import wandb

from dqn_pl.config import identity
from dqn_pl.config.keys import as_tree
from dqn_pl.runs import artifact, storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows
from dqn_pl.tracking import history
from dqn_pl.tracking.connection import Connection
from dqn_pl.tracking.destination import Destination, sweep_of


class Upload(Connection):
    """Call `start`, then `send` as often as the record grows, and then `end`."""

    def __init__(self, run: RunFolder, chosen: Destination, mode: str, is_live: bool) -> None:
        self._source, self._config = run, run.read_config()
        config, sweep = self._config, sweep_of(run)
        variant, game = config.variant or config.recipe, config.env.id
        self._labels = {"game": game, "variant": variant}
        if sweep:
            group = sweep.read().name
            self._labels["game_variant"] = f"{game}: {variant}"  # for a view of several games
        else:
            group = identity.group_name(config, run.sources_fingerprint())
        name = f"{variant} {game} seed {config.seed}"
        defaults = Destination(run_id=run.wandb_id, name=name, group=group)
        super().__init__(run.path, chosen, defaults, mode, is_live)
        self._earlier_videos: set[int] = set()
        self._unfinished_line = b""
        self.new_rows = 0

    def start(self) -> None:
        source = self._source
        with storage.reading(source.metrics):
            self._record = self.enter_context(source.metrics.open("a+b"))  # it may not exist yet
        self._record.seek(0)
        earlier_rows = self._read_rows()  # a damaged record must not make a run in W&B
        self.open(_job_type(source), as_tree(self._config) | self._labels)
        if self.run.offline:  # the files of an earlier start hold the earlier rows and videos
            self._steps = history.Steps(source)
            self._earlier_videos = set(history.videos_of(source))
            for row in earlier_rows:
                self._steps.of_row(row)
        else:
            summary = dict(self.run.summary)
            self._steps = history.steps_in(self.run.path, self.next_step, summary, source)
            self._send_rows(earlier_rows)

    def send(self) -> None:
        """The rows that the record has gained."""
        self._send_rows(self._read_rows())

    def _read_rows(self) -> list[history.Row]:
        added = self._unfinished_line + self._record.read()
        self._unfinished_line = added.rpartition(b"\n")[2]
        return parse_rows(added, self._source.metrics)

    def _send_rows(self, rows: list[history.Row]) -> None:
        """Each video goes before the first row of a later step."""
        if not rows:
            return
        videos = sorted(history.videos_of(self._source).items())
        for row in rows:
            while videos and videos[0][0] < row["agent_steps"]:
                self._send_video(*videos.pop(0))
            _, step = self._steps.of_row(row)
            if step >= self.next_step:
                self.log(row, step)
                self.new_rows += 1

    def _send_video(self, agent_steps: int, path: Path) -> None:
        name = history.video_name(agent_steps)
        if name in self._steps.reserved or agent_steps in self._earlier_videos:
            return
        self._steps.reserve(name, self.next_step)
        if not self.run.offline:
            self._steps.save()  # first, so that a kill cannot leave W&B a step that we lack
        video = wandb.Video(str(path), format="webm" if path.suffix == ".webm" else "mp4")
        self.log({"agent_steps": agent_steps, "video": video}, self.next_step)
        self.new_rows += 1

    def end(self, status_without_a_result: int = 1, sends_the_rest: bool = True) -> None:
        source = self._source
        # Read first, so that the summary of a run that is training cannot get ahead of its rows.
        contents, summary = fingerprint(source), _summary(source)
        if sends_the_rest:
            self.send()
            for video in sorted(history.videos_of(source).items()):
                self._send_video(*video)
        status = int(summary["diverged"]) if summary else status_without_a_result
        try:
            if self._config.wandb.log_model and summary and source.best.exists():
                self._send_agent()
        finally:
            self.finish(summary, status)
        if self._mode == "online":
            if self.new_rows:
                self.confirm(summary, status)
            self.chosen.confirmed = contents if sends_the_rest else None
            self.chosen.write(source.path)

    def _send_agent(self) -> None:
        agent = wandb.Artifact(artifact.name_for(self.run.id), type="model")
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, artifact.FILE)
            artifact.copy_agent(self._source, file)
            agent.add_file(str(file))
        self.run.log_artifact(agent)
        if not self.run.offline:  # `finish` would keep quiet about a refusal
            agent.wait(timeout=round(self.run.settings.finish_timeout) or None)


def fingerprint(run: RunFolder) -> str:
    """Changes whenever the run has more for W&B."""
    rows = run.metrics.stat().st_size if run.metrics.exists() else 0
    return identity.fingerprint([rows, _summary(run), _job_type(run)])


def _job_type(run: RunFolder) -> str:
    """A sweep's view shows the type train, which leaves out the candidates of a search."""
    sweep = sweep_of(run)
    trial = sweep.read().trials.get(run.path.resolve().name) if sweep else None
    return "search" if trial and not trial.compared else "train"


def _summary(run: RunFolder) -> dict[str, Any]:
    """Empty for a run that is on its way, as an extended run with an older result is."""
    outcome = run.outcome()
    if outcome is None:
        return {}
    summary: dict[str, Any] = outcome | {"diverged": run.diverged.exists()}
    del summary["format_version"]
    # W&B's table of runs can show text, and not a list of records.
    summary["diagnosis"] = " ".join(finding["message"] for finding in summary.get("findings", []))
    if summary.get("wall_seconds"):
        summary["steps_per_second"] = summary["agent_steps"] / summary["wall_seconds"]
    return summary
