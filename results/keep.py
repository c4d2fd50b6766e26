"""Adds finished runs or sweeps to a study's records. `python -m results.redraw` then shows them.

python -m results.keep quick runs/quick-pong-*
python -m results.keep hour RUN --protocol nips2013 nature2015 --agent agents/qbert.ckpt
python -m results.keep quick --drop "*-seed1?-*"
"""

import argparse
import io
import json
import re
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from dqn_pl import cli
from dqn_pl.agent.protocols import PROTOCOLS
from dqn_pl.config import identity
from dqn_pl.runs.discovery import discover
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.metrics import read_metrics
from dqn_pl.support.errors import InputError, RunError, exit_status
from results import archive

# The folders of an absolute path, which say where a run was made and nothing about its result.
_FOLDERS = re.compile(r"""(?<![\w/:.~])(?:[A-Z]:[/\\]+|/)(?:[^\s/\\"']+[/\\]+)+""")


def _copy(file: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file.name).write_text(_FOLDERS.sub("", file.read_text("utf-8")), "utf-8")


def _slim(row: dict[str, Any]) -> str:
    """Episodes are most of a record, so their rows keep one counter of the four."""
    dropped = ("frames", "updates", "wall_seconds") if "train/score" in row else ()
    return json.dumps({k: v for k, v in row.items() if k not in dropped}, separators=(",", ":"))


def _evaluation(agent: Path, protocol: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        if cli.main(["evaluate", str(agent), "--protocol", protocol, "--json"]):
            raise RunError(f"{agent} could not be scored, so nothing was kept.")
    return printed.getvalue().splitlines()[-1]


def _keep_run(run: RunFolder, kept: Path, protocols: list[str], agent: Path | None) -> None:
    for file in run.marker, run.config, run.summary, run.diverged:
        if file.exists():
            _copy(file, kept)
    rows = "".join(f"{_slim(row)}\n" for row in read_metrics(run.path))
    RunFolder(kept).metrics.write_text(rows, "utf-8")
    for protocol in protocols:
        (kept / archive.SCORES).mkdir(exist_ok=True)
        played = _evaluation(agent or run.last, protocol)
        if (game := json.loads(played)["game"]) != run.read_config().env.id:
            raise InputError(f"{agent} plays {game}, so it is not the agent of {run.path}.")
        (kept / archive.SCORES / f"{protocol}.json").write_text(played, "utf-8")
        print(f"{run.path}: {json.loads(played)['mean']:g} under {protocol}.")


def keep(
    study: str, folders: list[Path], protocols: list[str], agent: Path | None, drop: list[str]
) -> None:
    """A run takes the place of the same experiment and seed, and a sweep that of its namesake."""
    sweeps, lone_runs = discover(folders)
    if not (sweeps or lone_runs or drop):
        raise InputError("Give the folder of a run or a sweep.")
    if agent and (sweeps or len(lone_runs) != 1 or not protocols):
        raise InputError("--agent needs --protocol, and the one run that the agent is from.")
    with tempfile.TemporaryDirectory() as scratch:
        archive.unpack(study, top := Path(scratch))
        for pattern in drop:
            if not (matches := sorted(top.glob(pattern))):
                raise InputError(f"--drop: {study} has no {pattern}.")
            for path in matches:
                shutil.rmtree(path)
        for run in lone_runs:
            if not run.outcome():
                raise InputError(f"{run.path} has not finished.")
            name = identity.run_dir(run.read_config().model_copy(update={"run_dir": None})).name
            shutil.rmtree(top / name, ignore_errors=True)
            _keep_run(run, top / name, protocols, agent)
        for sweep in sweeps:
            manifest = sweep.read()
            shutil.rmtree(kept := top / manifest.name, ignore_errors=True)
            _copy(sweep.manifest, kept)
            for run in map(sweep.run, manifest.trials.values()):
                if run.outcome():
                    _keep_run(run, kept / run.path.relative_to(sweep.path), protocols, None)
        names = ", ".join(sorted(path.name for path in top.iterdir())) or "nothing"
        print(f"{archive.pack(study, top)} holds {names}.")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", help="the name of its file in results/records")
    parser.add_argument("folders", nargs="*", type=Path, help="of finished runs, or of sweeps")
    parser.add_argument(
        "--protocol", nargs="+", default=[], choices=PROTOCOLS, help="also score each last agent so"
    )
    parser.add_argument("--agent", type=Path, help="score this file in the last agent's place")
    parser.add_argument(
        "--drop", nargs="+", default=[], metavar="PATTERN", help="first remove the runs so named"
    )
    args = parser.parse_args()
    return exit_status(lambda: keep(args.study, args.folders, args.protocol, args.agent, args.drop))


if __name__ == "__main__":
    raise SystemExit(main())
