"""One progress display for a whole study."""

import time
from collections.abc import Collection

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from dqn_pl.runs.metrics import latest_metrics
from dqn_pl.support import terminal
from dqn_pl.sweep.plan import Job, Plan

_SHOWN = 16


def _label(job: Job) -> str:
    return f"{job.config.variant}, {job.trial.game}, seed {job.trial.seed}"


class StudyDisplay:
    def __init__(self) -> None:
        self._console = terminal.console()
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._shown_at = 0.0 if self._console.is_interactive else time.monotonic()

    def __enter__(self) -> None:
        if self._console.is_interactive:
            self._live.start()

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def show(self, plans: Collection[Plan], running: Collection[Job]) -> None:
        if time.monotonic() - self._shown_at < (1 if self._console.is_interactive else 60):
            return
        self._shown_at = time.monotonic()
        latest = {job: latest_metrics(job.run) for job in running}
        shares = {
            job: min(1, row.get("agent_steps", 0) / job.config.total_steps)
            for job, row in latest.items()
        }
        done, total = sum(plan.done for plan in plans), sum(plan.total for plan in plans)
        share = (done + sum(shares.values())) / total
        summary = f"{done} of {total} runs done, {len(running)} running"
        if not self._console.is_interactive:
            self._console.print(f"{share:.0%}: {summary}")
            return
        table = Table.grid(padding=(0, 1))
        table.add_row(ProgressBar(1, share, width=16), f"{share:.0%}", "", summary)
        for job in list(running)[:_SHOWN]:
            score = f"score {terminal.number(latest[job].get('train/score'))}"
            table.add_row(
                ProgressBar(1, shares[job], width=16), f"{shares[job]:.0%}", score, _label(job)
            )
        self._live.update(table, refresh=True)

    def print_outcome(self, job: Job) -> None:
        if outcome := job.outcome():
            state = "diverged" if job.diverged() else "finished"
            result = f"{state}, score {terminal.number(outcome['final_score'])}"
        else:
            result = f"failed: {job.trial.cause}" if job.trial.cause else "pruned"
        self._console.print(f"{_label(job)}: {result}")
