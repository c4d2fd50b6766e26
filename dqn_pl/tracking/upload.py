"""Sends a run's folder to W&B: its config, rows, videos, summary and agent."""

import tempfile
from pathlib import Path
from typing import Any

import wandb

from dqn_pl.config import identity
from dqn_pl.config.keys import as_tree
from dqn_pl.runs import artifact
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import parse_rows
from dqn_pl.tracking import history
from dqn_pl.tracking.connection import Connection
from dqn_pl.tracking.destination import Destination, sweep_of


class Upload(Connection):
    """Call `start`, then `send` as often as the record grows, and then `end`."""

    def __init__(self, run: RunFolder, chosen: Destination, mode: str, is_live: bool) -> None:
        config, sweep = run.read_config(), sweep_of(run)
        self._source, self._keeps_agent = run, config.wandb.log_model
        variant, game = config.variant or config.recipe, config.env.id
        self._keys = as_tree(config) | {"game": game, "variant": variant}
        self._is_candidate = False
        if sweep:
            manifest = sweep.read()
            group, trial = manifest.name, manifest.trials.get(run.path.resolve().name)
            self._is_candidate = trial is not None and not trial.compared
            self._keys["game_variant"] = f"{game}: {variant}"  # for a view of several games
        else:
            group = identity.group_name(config, run.sources_fingerprint())
        name = f"{variant} {game} seed {config.seed}"
        defaults = Destination(run_id=run.wandb_id, name=name, group=group)
        super().__init__(run.path, chosen, defaults, mode, is_live)
        self._unfinished_line = b""
        self.new_rows = 0

    def start(self) -> None:
        source = self._source
        self._record = self.enter_context(source.metrics.open("a+b"))  # it may not exist yet
        self._record.seek(0)
        earlier_rows = self._read_rows()  # a damaged record must not make a run in W&B
        # A sweep's view shows the job type train, and so leaves out the candidates of a search.
        self.open("search" if self._is_candidate else "train", self._keys)
        self._steps = history.Steps(source)
        if self.is_online:
            self._steps.match(self.run.path, self.next_step, dict(self.run.summary), earlier_rows)
        else:  # the offline files of an earlier start hold the earlier rows
            self.next_step = len(earlier_rows)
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
        videos = history.videos_of(self._source) if rows else []
        for row in rows:
            while videos and videos[0].agent_steps < row["agent_steps"]:
                self._send_video(videos.pop(0))
            _, step = self._steps.of_row(row)
            if step >= self.next_step:
                self.log(row, step)
                self.new_rows += 1

    def _send_video(self, video: history.Video) -> None:
        """Offline it would only be copied, and `sync` finds it where it is."""
        if not self.is_online or video.name in self._steps.reserved:
            return
        self._steps.reserve(video.name, self.next_step)
        self._steps.save()  # first, so that a kill cannot leave W&B a step that we lack
        film = wandb.Video(str(video.path), format="mp4" if video.path.suffix == ".mp4" else "webm")
        self.log({"agent_steps": video.agent_steps, "video": film}, self.next_step)
        self.new_rows += 1

    def end(self, status_without_a_result: int = 1, sends_the_rest: bool = True) -> None:
        summary = _summary(self._source)  # first, or a live run's could get ahead of its rows
        status = int(summary["diverged"]) if summary else status_without_a_result
        if sends_the_rest:
            self.send()
            for video in history.videos_of(self._source):
                self._send_video(video)
        try:
            if self._keeps_agent and summary and self._source.best.exists():
                self._send_agent()
        finally:
            self.finish(summary, status)
        if self.is_online and self.new_rows:
            self.confirm(summary, status)

    def _send_agent(self) -> None:
        agent = wandb.Artifact(artifact.name_for(self.run.id), type="model")
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, artifact.FILE)
            artifact.copy_agent(self._source, file)
            agent.add_file(str(file))
        self.run.log_artifact(agent)
        if self.is_online:  # `finish` would keep quiet about a refusal
            agent.wait(timeout=round(self.run.settings.finish_timeout) or None)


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
