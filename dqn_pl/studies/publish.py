"""Puts a sweep's comparison into W&B, and says where it is."""

from dqn_pl.report.output import Report
from dqn_pl.runs.study import StudyFolder
from dqn_pl.support import terminal
from dqn_pl.tracking.destination import Destination, begun_trials
from dqn_pl.tracking.messages import Connected, Failed, Setup, how_to_upload
from dqn_pl.tracking.process import ClientProcess

_PATIENCE_SECONDS = 90


def publish(report: Report, sweep: StudyFolder, mode: str) -> bool:
    """Returns whether the saved view is there. `mode` is `wandb.mode`, or "sync"."""
    if mode == "disabled":
        return False
    tables = {"results": report.trials, "table": report.cells}
    job = ClientProcess("compare", mode, sweep.path, tables, report.figures)
    url, failure = None, None
    for message in job.messages(_PATIENCE_SECONDS):
        match message:
            case Setup(mode="offline"):
                terminal.say(f"W&B: offline; {how_to_upload(sweep.path)}")
            case Connected():
                url = message.url
                terminal.say(f"W&B: {url}")
            case Failed():
                failure = failure or message
    if url and mode != "sync" and (behind := _runs_behind(sweep)):
        failure = Failed(f"{terminal.plural(behind, 'run')} could not be uploaded whole")
    if failure:
        terminal.complain(failure.with_remedy(sweep.path))
    return url is not None


def _runs_behind(sweep: StudyFolder) -> int:
    return sum(not Destination.read(run.path).uploaded_hash for run in begun_trials(sweep))
