"""One connection to one W&B run: it sends the lines that the server lacks."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import wandb
from filelock import FileLock, Timeout

from dqn_pl.config import identity, redaction
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.errors import RunError
from dqn_pl.tracking import client
from dqn_pl.tracking.destination import Destination, fitting_group, sweep_of
from dqn_pl.tracking.history import Held, Ledger, Line

# A run that is uploaded later may have trained on another machine.
NOT_THIS_MACHINE = {
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
_CONFIRMING_PAUSES = 0, 0.5, 1, 2  # seconds: the server may count a line after it has taken it


class Upload(ExitStack):
    """`chosen` is remembered in the folder, and `defaults` fill what it leaves open."""

    def __init__(
        self, folder: Path, chosen: Destination, defaults: Destination, config: dict[str, Any]
    ) -> None:
        super().__init__()
        self._folder, self._chosen = folder, chosen
        self._where = chosen.over(defaults).over(Destination(project="dqn_pl"))
        self._config = (chosen.sweep_values or {}) | config
        self._api: wandb.Api | None = None  # offline there is none, and no ledger
        self._ledger: Ledger | None = None
        self._videos: list[Line] = []
        self.url = ""

    @classmethod
    def of_run(cls, run: RunFolder, chosen: Destination) -> Self:
        config, sweep = run.read_config(), sweep_of(run)
        variant, game = config.variant or config.recipe, config.env.id
        labels = {"game": game, "variant": variant}
        if sweep:  # its view groups by this when it has several games
            labels["game_variant"] = f"{game}: {variant}"
        group = (
            sweep.read().name if sweep else identity.group_name(config, run.sources_fingerprint())
        )
        name = f"{variant} {game} seed {config.seed}"
        defaults = Destination(run_id=run.wandb_id, name=name, group=group)
        return cls(run.path, chosen, defaults, redaction.public(config) | labels)

    def connect(self) -> None:
        """Goes online, and holds the folder's ledger until the upload is closed."""
        self._api = client.connect()
        with storage.writing(self._folder):
            try:
                self.enter_context(FileLock(self._folder / ".wandb.lock", timeout=1))
            except Timeout:
                raise RunError("Another process is uploading it.") from None

    def _held(self) -> Held:
        assert self._api
        self._api.flush()
        entity = self._where.entity or self._api.default_entity
        run = self._api.run(f"{entity}/{self._where.project}/{self._where.run_id}")
        self._remember(run)
        videos = run.files(pattern="media/videos/%") if "video" in run.summary_metrics else []
        return Held(run.history_line_count or 0, run.summary_metrics, {v.size for v in videos})

    def _remember(self, run: Any) -> None:
        """Defaults are stored only now that the server has the run."""
        Destination(entity=run.entity, project=run.project).over(self._chosen).write(self._folder)
        self.url = run.url

    def is_current(self, lines: list[Line], summary: Mapping[str, Any]) -> bool:
        """Whether the server is known to have all of this. It may not have the run at all."""
        if self._api:
            with suppress(wandb.Error):
                held = self._held()
                # W&B drops a summary's null values.
                has_summary = all(held.summary.get(k) == v for k, v in _uploaded(summary).items())
                return has_summary and not Ledger(self._folder, held).enter(lines)
        return False

    def open(self, job_type: str, more_seconds: float = 0, **more_settings: Any) -> None:
        where = self._where
        try:
            self.run = wandb.init(
                dir=client.setting("root_dir", self._folder.absolute()),
                entity=where.entity,
                project=where.project,
                id=where.run_id,
                name=where.name,
                group=fitting_group(str(where.group)),
                tags=where.tags,
                job_type=job_type,
                config=self._config,
                resume="allow",
                reinit="create_new",
                save_code=False,  # a git diff could hold a config's secrets
                settings=wandb.Settings(
                    sweep_id=where.sweep_id,
                    console="off",
                    program="dqn-pl",
                    init_timeout=client.setting("init_timeout", client.CONNECT_SECONDS),
                    finish_timeout=client.finish_seconds(more_seconds),
                    finish_timeout_raises=True,
                    **more_settings,
                ),
            )
        except wandb.Error as error:
            raise RunError(f"Cannot write to the project {where.project}: {error}") from error
        self.run.define_metric("agent_steps")
        self.run.define_metric("*", step_metric="agent_steps")
        if self._api:
            self._remember(self.run)
            self._ledger = Ledger(self._folder, self._held() if self.run.resumed else Held())

    def send(self, lines: list[Line]) -> int:
        """Returns how many of them were new to the server."""
        if self._ledger and lines:
            lines = self._ledger.enter(lines)
            self._ledger.save()
        for values, path in lines:
            kind: Any = path and path.suffix[1:]
            self.run.log(values | ({"video": wandb.Video(str(path), format=kind)} if path else {}))
        self._videos += [line for line in lines if line.video]
        return len(lines)

    def finish(self, summary: Mapping[str, Any], exit_code: int) -> None:
        """Raises unless everything has arrived. The client keeps quiet about a refusal."""
        self.run.summary.update(_uploaded(summary))
        try:
            self.run.finish(exit_code)
        except TimeoutError:
            raise RunError("The upload did not end in time.") from None
        if self._ledger is None:
            return
        for pause in _CONFIRMING_PAUSES:
            time.sleep(pause)
            held = self._held()
            has_videos = not any(map(held.lacks_file_of, self._videos))
            if held.lines >= len(self._ledger.digests) and has_videos:
                return
        raise RunError("The server does not show all that it was sent.")


def _uploaded(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The same whether the summary comes from training or from its file."""
    return {k: v for k, v in storage.finite(summary).items() if k != "format_version"}
