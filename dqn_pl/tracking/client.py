"""What we ask of the W&B client. Only the process of `process.py` imports this."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

import wandb
from wandb.apis.public.service_api import ServiceApi
from wandb.sdk import wandb_setup
from wandb.sdk.lib.service.service_connection import WandbApiFailedError

from dqn_pl.tracking.destination import Destination
from dqn_pl.tracking.messages import TOO_SLOW, Setup

_CONNECT_SECONDS = 15.0
FINISH_SECONDS = 20.0
# The client asks this itself when it resumes a run, but keeps the answer from its caller.
_HISTORY_QUERY = """
query RunResumeStatus($project: String, $entity: String, $name: String!) {
  model(name: $project, entityName: $entity) {
    bucket(name: $name, missingOk: true) { historyLineCount historyTail }
  }
}
"""


class UnreachableError(Exception):
    """The server would not say what it holds: it is down, or the key is wrong."""


@dataclass
class Held:
    """What the server has of a run's history."""

    lines: int = 0
    agent_steps: int = 0  # of the last line


def settings() -> wandb.Settings:
    """Unlike `wandb.setup`, this starts no service."""
    return wandb_setup.singleton().settings


def _given(name: str, default: Any) -> Any:
    return getattr(settings(), name) if name in settings().model_fields_set else default


def set_up(our_mode: str) -> Setup:
    """Puts the client in the most private mode that anyone has asked for.

    `our_mode` is `wandb.mode`, or "sync", which goes online unless W&B is disabled.
    """
    client = settings()
    # Asked for by name, because the client lets WANDB_MODE or WANDB_DIR hide `wandb disabled`.
    asked = {our_mode, client.mode, client.read_system_settings().all().get("mode")}
    mode: Literal["disabled", "offline", "online"] = "online"
    if "disabled" in asked:
        mode = "disabled"
    elif asked & {"offline", "dryrun"} and our_mode != "sync":
        mode = "offline"
    client.mode = mode
    client.silent = True  # or `login` would wait for the server, to greet the user by name
    logged_in = mode == "online" and wandb.login(prompt=False, verify=False)
    if mode == "online" and our_mode == "auto" and not logged_in:
        client.mode = mode = "offline"
    chosen = Destination(
        project=client.project,
        entity=client.entity,
        group=client.run_group,
        name=client.run_name,
        tags=list(client.run_tags or ()) or None,
    )
    return Setup(mode, logged_in, chosen, client.finish_timeout or FINISH_SECONDS)


def held_by_server(entity: str | None, project: str, run_id: str) -> Held:
    api = ServiceApi(settings().clone(), timeout=_given("init_timeout", _CONNECT_SECONDS))
    try:
        answer: Any = api.execute_graphql(
            _HISTORY_QUERY, {"entity": entity, "project": project, "name": run_id}
        )
    except WandbApiFailedError as error:
        host, status = settings().base_url, error.response and error.response.http_status
        if status == HTTPStatus.UNAUTHORIZED:
            raise UnreachableError(
                f"{host} refuses your key; run `wandb login --relogin`"
            ) from None
        if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise _refusal(project, error) from None
        cause = error if error.response else "no answer"
        raise UnreachableError(f"cannot reach {host} ({cause})") from None
    run = (answer.get("model") or {}).get("bucket") or {}
    tail = [json.loads(line) for line in json.loads(run.get("historyTail") or "[]")]
    return Held(run.get("historyLineCount") or 0, tail[-1].get("agent_steps", 0) if tail else 0)


def open_run(folder: Path, config: dict[str, Any], **given: Any) -> wandb.Run:
    """`given` holds fields of `wandb.Settings`."""
    ours = {
        "root_dir": _given("root_dir", str(folder.absolute())),
        "init_timeout": _given("init_timeout", _CONNECT_SECONDS),
        "finish_timeout_raises": True,
        "resume": "allow",
        "reinit": "create_new",
        "console": "off",
        "program": "dqn-pl",
        "save_code": False,  # a git diff could hold a config's secrets
        "x_file_stream_retry_wait_max_seconds": 10,  # so that the end of an outage is seen in time
    }
    try:
        return wandb.init(config=config, settings=wandb.Settings(**ours | given))
    except wandb.errors.CommError as error:
        raise _refusal(given["project"], error) from None


def _refusal(project: str, error: Exception) -> Exception:
    return ConnectionError(f"cannot write to the project {project} ({error})")


def finish_run(run: wandb.Run, exit_code: int, has_media: bool) -> None:
    """Raises unless everything has arrived. When the client gives up, only its log says so."""
    log_file = Path(run.settings.log_internal)
    try:
        run.finish(exit_code)
    except TimeoutError:
        raise UnreachableError(TOO_SLOW) from None
    fatal = ("filestream: fatal", *(("file transfer: upload", "runfiles:") if has_media else ()))
    for entry in map(json.loads, log_file.read_bytes().split(b"\n")[:-1]):
        if entry["level"].startswith("ERROR") and entry["msg"].startswith(fatal):
            raise ConnectionError(f"the server refused a part of the upload ({entry['msg']})")
